"""The vocabulary that the rest of the harness shares."""

from collections.abc import Callable
from dataclasses import dataclass, field

OURS = "pynodeloop"
FLOOR = "bare libuv"
KIB = 1024
MIB = 1024 * KIB

# For `Case.remains`.
KERNEL = "the kernel"
OPENSSL = "OpenSSL"
V8 = "V8 compiles the user's code"


class BenchmarkError(Exception):
    """A program failed or gave a wrong result, so its figure would mean nothing."""


class NotInstalled(BenchmarkError):
    pass


@dataclass(frozen=True)
class Effort:
    """Times are in seconds."""

    rounds: int
    budget: float  # for the rounds of a case, beyond which it has only the fewest
    warm_up: float
    compiler_warm_up: float  # takes the place of `warm_up` for Node and Bun
    duration: float  # of a turn of a program that times itself
    load: float  # of a server's turn


FULL = Effort(rounds=9, budget=2.5, warm_up=0.04, compiler_warm_up=0.5, duration=0.04, load=0.06)
LONG = Effort(rounds=21, budget=30, warm_up=0.5, compiler_warm_up=3, duration=0.2, load=0.3)
QUICK = Effort(rounds=1, budget=0, warm_up=0, compiler_warm_up=0, duration=0.01, load=0.05)


@dataclass(frozen=True)
class Program:
    """Calling it gives a command line, so that nothing is found or compiled until it is needed."""

    runtime: str  # "python", "node", "bun" or "c"
    command: Callable[[], list[str]]

    def __call__(self):
        return self.command()


@dataclass(frozen=True)
class Peer:
    name: str
    program: Program
    target: object = None  # one of report.py's

    @property
    def runtime(self):
        return runtime_of(self.program)


class Baseline(Peer):
    """A floor or a yardstick: nobody could choose it instead."""


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    measure: Callable  # gives costs: less is better
    ours: Program
    peers: list[Peer]
    unit: str = "s"  # or "B", or "count"
    floor: str = FLOOR  # the baseline whose cost nobody can avoid
    rounds: int | None = field(default=None, kw_only=True)  # whatever they take
    remains: str = field(default="", kw_only=True)
    figure: str | None = field(default=None, kw_only=True)  # of a measure that gives several

    @property
    def rivals(self):
        return [peer for peer in self.peers if not isinstance(peer, Baseline)]


def runtime_of(program):
    """A plain function may stand for a `Program`."""
    return getattr(program, "runtime", None)
