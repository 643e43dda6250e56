"""Targets, and how a case's figures stand against them.

A target has `is_met(ours, peer, floor)` for the costs of one round, where `floor` is None in a case
without one, and `describe(peer, unit, ours, theirs, floor)` for the costs of all rounds.
"""

from dataclasses import dataclass, replace
from itertools import repeat
from statistics import median

from benchmarks.model import OURS

FLOOR_MARGIN = 1.15
SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(2**20, "MiB"), (2**10, "KiB"), (1, "B")],
    "count": [(1, "")],
}


@dataclass(frozen=True)
class Faster:
    """This many times as fast as the peer; where the floor is not, as fast as the floor."""

    times: float

    def is_met(self, ours, peer, floor):
        goal = peer / self.times
        is_beyond_floor = self.times > 1 and floor is not None and goal < floor
        return ours <= goal or (is_beyond_floor and ours <= min(peer, floor * FLOOR_MARGIN))

    def describe(self, peer, unit, ours, theirs, floor):
        text = f"{self.times:g}x {peer}"
        if not (each := ratios(theirs, ours)):
            return text
        rounds = list(map(self.is_met, ours, theirs, floor))
        is_at_floor = median(each) < self.times and 2 * sum(rounds) > len(rounds)
        return f"{text} ({median(each):.2f}x{', at the floor' * is_at_floor})"


@dataclass(frozen=True)
class SmallerShare:
    """What we add to the floor is this many times less than what the peer adds."""

    times: float

    def is_met(self, ours, peer, floor):
        return floor is not None and (ours - floor) * self.times <= peer - floor

    def describe(self, peer, unit, ours, theirs, floor):
        shares = [quantity(excess(costs, floor), unit) for costs in (ours, theirs)]
        return f"1/{self.times:g} of {peer}'s share ({' to '.join(shares)})"


@dataclass(frozen=True)
class WithinFactor:
    factor: float

    def is_met(self, ours, peer, floor):
        return ours <= peer * self.factor

    def describe(self, peer, unit, ours, theirs, floor):
        return f"≤ {self.factor:g} times {peer} ({median(ratios(ours, theirs)):.2f})"


@dataclass(frozen=True)
class WithinMargin:
    margin: float

    def is_met(self, ours, peer, floor):
        return ours <= peer + self.margin

    def describe(self, peer, unit, ours, theirs, floor):
        over = quantity(excess(ours, theirs), unit)
        return f"≤ {quantity(self.margin, unit)} over {peer} ({over})"


@dataclass(frozen=True)
class AtMost:
    limit: float

    def is_met(self, ours, peer, floor):
        return ours <= self.limit

    def describe(self, peer, unit, ours, theirs, floor):
        return f"≤ {quantity(self.limit, unit)}" if self.limit else "none"


AT_THE_FLOOR = WithinFactor(FLOOR_MARGIN)


@dataclass(frozen=True)
class Verdict:
    text: str
    is_met: bool
    is_narrow: bool = False  # more than a quarter of the rounds say otherwise


def quantity(value, unit):
    scales = SCALES[unit]
    size, name = next((scale for scale in scales if abs(value) >= scale[0]), scales[-1])
    return f"{float(f'{value / size:.3g}'):g} {name}".rstrip()  # three digits, no exponent


def ratios(above, below):
    """Round by round, as the two were measured at nearly the same moment."""
    return [a / b for a, b in zip(above, below, strict=False) if b > 0]


def excess(costs, floor):
    return median(cost - (least or 0) for cost, least in zip(costs, floor, strict=False))


def best_of(peers, samples):
    """The one against which our ratio is the least, or None if none has a figure."""

    def standing(peer):
        theirs = samples[peer.name]
        return median(ratios(theirs, samples[OURS]) or theirs)

    return min((peer for peer in peers if peer.name in samples), key=standing, default=None)


def goals(case, samples):
    """The peers whose targets decide the case. Of those that share a target, the best stands."""
    peers = [peer for peer in case.peers if peer.target]
    if not peers:
        peers = [replace(p, target=Faster(2)) for p in case.rivals if p.runtime != "bun"]
    groups = {peer.target: [p for p in peers if p.target == peer.target] for peer in peers}
    chosen = [best_of(group, samples) or group[0] for group in groups.values()]
    if python := best_of([peer for peer in case.rivals if peer.runtime == "python"], samples):
        is_implied = any(
            isinstance(peer.target, Faster) and peer.target.times >= 1
            for peer in chosen
            if python.name in [other.name for other in groups[peer.target]]
        )
        if not is_implied:
            chosen.append(replace(python, target=Faster(1)))
    return chosen


def verdicts(case, samples):
    """A target is met if it is in most rounds; a limit on a count, or of none, only if in all."""
    for peer in goals(case, samples):
        is_limit = isinstance(peer.target, AtMost)
        if peer.name not in samples and not is_limit:
            yield Verdict(f"against {peer.name}, which gave no figure", is_met=False)
            continue
        costs = samples[OURS], samples[OURS if is_limit else peer.name]
        floor = samples.get(case.floor, repeat(None))
        rounds = list(map(peer.target.is_met, *costs, floor))
        share = sum(rounds) / len(rounds)
        text = peer.target.describe(peer.name, case.unit, *costs, floor)
        if is_limit and (case.unit == "count" or not peer.target.limit):
            yield Verdict(text, share == 1)
        else:
            yield Verdict(text, share > 0.5, 0.25 < share < 0.75)
