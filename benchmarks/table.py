"""The Markdown table: one row for each case."""

from statistics import median, quantiles

from benchmarks.model import OURS
from benchmarks.report import best_of, quantity, ratios, verdicts

COLUMNS = ("case", OURS, "best peer", "ratio", "spread", "target (reached)", "met", "what remains")
LEGEND = (
    "Each figure is a cost, the median of the rounds. The ratio is the peer's cost over ours, the "
    "median of the rounds' own ratios, and the spread is half their interquartile range. A verdict "
    "is narrow when more than a quarter of the rounds say otherwise."
)


def line(cells):
    return f"| {' | '.join(cells)} |"


def head(columns=COLUMNS):
    return f"{line(columns)}\n{line(['---'] * len(columns))}"


def cost(samples, unit):
    if median(samples) == 0 < max(samples):  # a median of none must not hide a round with some
        return f"{quantity(0, unit)}, up to {quantity(max(samples), unit)}"
    return quantity(median(samples), unit)


def spread(values):
    if len(values) < 2 or not median(values):
        return ""
    low, middle, high = quantiles(values, method="inclusive")
    return f"±{(high - low) / 2 / abs(middle):.0%}"


def comparison(case, peer, samples):
    """The peer with its cost, the ratio and the spread."""
    if peer is None:
        return ["", "", spread(samples[OURS])]
    each = ratios(samples[peer.name], samples[OURS])
    ratio = f"{median(each):.2f}x" if each else ""
    return [f"{peer.name}: {cost(samples[peer.name], case.unit)}", ratio, spread(each)]


def judgement(found):
    """The targets, with the missed ones in bold, and whether all are met."""
    targets = "; ".join(each.text if each.is_met else f"**{each.text}**" for each in found)
    if missed := [each for each in found if not each.is_met]:
        return [targets, "**no**" + ", narrowly" * all(each.is_narrow for each in missed)]
    return [targets, "yes" * bool(found) + ", narrowly" * any(each.is_narrow for each in found)]


def rows(case, outcome, every_peer=False):
    title, samples = f"`{case.name}`: {case.title}", outcome.samples
    if OURS not in samples:
        yield [title, "**failed**", "", "", "", "", "**no**", ""]
        return
    best = best_of(case.rivals, samples)
    notes = filter(None, [case.remains, *(f"{name} failed" for name in outcome.failures)])
    figures = cost(samples[OURS], case.unit), *comparison(case, best, samples)
    yield [title, *figures, *judgement(list(verdicts(case, samples))), "; ".join(notes)]
    for peer in case.peers if every_peer else ():
        if peer is not best and peer.name in samples:
            yield ["", "", *comparison(case, peer, samples), "", "", ""]


def is_met(case, outcome):
    return OURS in outcome.samples and all(v.is_met for v in verdicts(case, outcome.samples))


def tally(results):
    met = sum(is_met(case, outcome) for case, outcome in results)
    text = f"{met} of {len(results)} cases meet every target."
    if absent := sorted({name for _, outcome in results for name in outcome.absent}):
        text += f" Not installed, and so left out: {', '.join(absent)}."
    return text
