"""The vocabulary that the rest of the harness shares."""

from collections.abc import Callable, Iterator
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
    warm_up: float  # seconds, before each measurement of a program that times itself
    duration: float  # seconds
    load: float  # seconds, in each turn of a server
    connections: int = 10_000


FULL = Effort(rounds=3, warm_up=0.3, duration=0.3, load=0.5)
LONG = Effort(rounds=5, warm_up=3, duration=2, load=3)
QUICK = Effort(rounds=1, warm_up=0, duration=0.01, load=0.5, connections=500)


@dataclass(frozen=True)
class Peer:
    name: str
    program: Program
    target: object = None  # one of report.py's


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    # A cost: less is better. A generator keeps its server up, and yields a cost for each round.
    measure: Callable[[list[str], Effort], float | Iterator[float]]
    ours: Program
    peers: list[Peer]
    unit: str = "s"  # or "B", or "count"
    floor: str = FLOOR  # the peer whose cost nobody can avoid
    is_slow: bool = False  # so that it has one round, unless more are asked for
