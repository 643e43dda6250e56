"""The vocabulary that the rest of the harness shares."""

from collections.abc import Callable
from dataclasses import dataclass

OURS = "pynodeloop"
FLOOR = "bare libuv"

# Gives a command line. It is a function so that nothing is found or compiled until it is needed.
Program = Callable[[], list[str]]


class BenchmarkError(Exception):
    """A program failed or gave a wrong result, so its figure would mean nothing."""


@dataclass(frozen=True)
class Effort:
    rounds: int
    warm_up: float  # seconds, before each measurement
    duration: float  # seconds
    connections: int


FULL = Effort(rounds=5, warm_up=1, duration=2, connections=10_000)
QUICK = Effort(rounds=1, warm_up=0, duration=0.01, connections=500)


@dataclass(frozen=True)
class Peer:
    name: str
    program: Program
    target: object = None  # one of report.py's


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    measure: Callable[[list[str], Effort], float]  # a cost: less is better
    ours: Program
    peers: list[Peer]
    unit: str = "s"  # or "B", or "count"
