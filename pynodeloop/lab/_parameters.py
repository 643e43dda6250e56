"""Checks of an experiment's parameters, made before anything is started."""

import numbers
import os
from collections.abc import Iterable, Sequence

from ._inside import ON_LINUX

Counts = int | Iterable[int]

LONGEST_WAIT = 60_000
MOST_ITERATIONS = 100_000_000


def count(name: str, value: object, least: int, most: int) -> int:
    """Return a whole number that is within its limits."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be from {least:,} to {most:,}, not {value}")
    return int(value)


def counts(name: str, values: Counts, least: int, most: int) -> list[int]:
    """Return the different numbers of one or several, in their order."""
    listed = [values] if isinstance(values, str) or not isinstance(values, Iterable) else [*values]
    if not listed:
        raise ValueError(f"{name} must not be empty")
    return list(dict.fromkeys(count(name, value, least, most) for value in listed))


def choices(name: str, values: str | Iterable[str], known: Sequence[str]) -> list[str]:
    """Return the different words of one or several, in their order."""
    listed = [values] if isinstance(values, str) else list(values)
    if not listed or any(value not in known for value in listed):
        raise ValueError(f"{name} must be one or more of {', '.join(known)}, not {values!r}")
    return list(dict.fromkeys(listed))


def usable_cores(cores: int) -> int:
    """Return as many of the wanted cores as this process has."""
    wanted = count("cores", cores, 1, 1024)
    return min(wanted, len(os.sched_getaffinity(0))) if ON_LINUX else os.cpu_count() or 1
