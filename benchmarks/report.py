"""Targets, and the table that holds the figures against them.

A target has `describe(unit)`, and `verdict(ours, peer, floor)` over the medians; `floor` is None
in a case without one.
"""

from dataclasses import dataclass
from statistics import median

from benchmarks.model import OURS

FLOOR_MARGIN = 1.15
COLUMNS = ("case", OURS, "peer", "its cost", "ratio", "target", "met")
LEGEND = (
    "Each figure is a cost: the median of the rounds ± half their range. "
    "The ratio is the peer's cost over ours."
)
SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(2**20, "MiB"), (2**10, "KiB"), (1, "B")],
    "count": [(1, "")],
}


@dataclass(frozen=True)
class Faster:
    """This many times as fast as the peer; where bare libuv is not, as fast as bare libuv."""

    times: float

    def describe(self, unit):
        return f"{self.times:g}x"

    def verdict(self, ours, peer, floor):
        goal = peer / self.times
        if floor is not None and goal < floor and goal < ours <= floor * FLOOR_MARGIN:
            return "at the floor"
        return yes_or_no(ours <= goal)


@dataclass(frozen=True)
class SmallerShare:
    """What we add to the floor is this many times less than what the peer adds."""

    times: float

    def describe(self, unit):
        return f"1/{self.times:g} of its own share"

    def verdict(self, ours, peer, floor):
        shares = f"{quantity(ours - floor, 's')} to {quantity(peer - floor, 's')}"
        return f"{yes_or_no((ours - floor) * self.times <= peer - floor)}: {shares}"


@dataclass(frozen=True)
class WithinFactor:
    factor: float

    def describe(self, unit):
        return f"at most {self.factor:g} times its cost"

    def verdict(self, ours, peer, floor):
        return yes_or_no(ours <= peer * self.factor)


@dataclass(frozen=True)
class WithinMargin:
    margin: float

    def describe(self, unit):
        return f"within {quantity(self.margin, unit)} of it"

    def verdict(self, ours, peer, floor):
        return yes_or_no(ours <= peer + self.margin)


@dataclass(frozen=True)
class AtMost:
    limit: float

    def describe(self, unit):
        return f"at most {quantity(self.limit, unit)}" if self.limit else "0"

    def verdict(self, ours, peer, floor):
        return yes_or_no(ours <= self.limit)


def yes_or_no(met):
    return "yes" if met else "**no**"


def quantity(value, unit):
    scales = SCALES[unit]
    size, name = next((scale for scale in scales if abs(value) >= scale[0]), scales[-1])
    return f"{float(f'{value / size:.3g}'):g} {name}".rstrip()  # three digits, no exponent


def summary(samples, unit):
    middle = median(samples)
    if middle == 0 < max(samples):  # a median of none must not hide a round with some
        return f"{quantity(0, unit)}, up to {quantity(max(samples), unit)}"
    if len(samples) == 1 or middle == 0:
        return quantity(middle, unit)
    return f"{quantity(middle, unit)} ± {(max(samples) - min(samples)) / 2 / abs(middle):.0%}"


def rows(case, samples):
    """One row for each peer; the first also names the case and gives our figure."""
    ours = median(samples[OURS])
    floor = median(samples[case.floor]) if case.floor in samples else None
    lead = [f"`{case.name}`: {case.title}", summary(samples[OURS], case.unit)]
    for peer in case.peers:
        theirs = median(samples[peer.name])
        ratio = f"{theirs / ours:.2f}x" if ours > 0 else ""
        target = peer.target
        goal = [target.describe(case.unit), target.verdict(ours, theirs, floor)] if target else []
        yield [*lead, peer.name, summary(samples[peer.name], case.unit), ratio, *(goal or ["", ""])]
        lead = ["", ""]


def table(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


HEAD = table([COLUMNS, ["---"] * len(COLUMNS)])
