"""A result as a chart: latency and throughput over time, and the percentiles."""

import itertools
import math
from typing import TYPE_CHECKING, Any

from .. import _charts
from ._measurements import Measurements
from ._summary import format_time

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_TITLE = 72
_TOP_ROW: Any = 2, 2, (1, 2)
_MOST_BARS = 64
_REQUESTS_IN_A_BAR = 5  # with fewer, the bars show chance rather than throughput
_SHARES = (50, 90, 99, 99.9, 99.99, 99.999)

_OK = {"label": "2xx response", "color": _charts.BLUE}
_NON_2XX = {"label": "other response", "color": _charts.ORANGE}
_FAILED = {"label": "error or timeout", "color": _charts.RED}
_STYLES = {"2xx": _OK, "non-2xx": _NON_2XX, "timeout": _FAILED, "error": _FAILED}


def headline(result: Measurements) -> str:
    """Return the finding in a line."""
    found = f"{result.requests_per_second:,.{0 if result.requests_per_second >= 100 else 1}f}"
    text = f"{found} responses a second"
    if not math.isnan(result.p50):
        text += (
            f", half within {format_time(result.p50)} ms, 99% within {format_time(result.p99)} ms"
        )
    return text + (f"; {result.failed:,} failed" if result.failed else "")


def draw(result: Measurements) -> "Figure":
    """Return the chart."""
    request = f"{result.plan.method} {result.plan.url}"
    if len(request) > _LONGEST_TITLE:
        request = f"{request[:_LONGEST_TITLE]}…"
    figure = _charts.new_figure(f"{request}\n{headline(result)}", height=6.5)
    unit, scale = ("s", 1000) if result.elapsed >= 2000 else ("ms", 1)
    top = _charts.add_axes(figure, f"start of the request ({unit})", "latency (ms)", _TOP_ROW)
    _draw_requests(top, result, scale)
    left = _charts.add_axes(figure, f"time ({unit})", "requests ended per second", (2, 2, 3))
    _draw_throughput(left, result, scale)
    right = _charts.add_axes(figure, "share of the requests", "latency at most (ms)", (2, 2, 4))
    _draw_percentiles(right, result)
    for axes in top, left:
        axes.set_xlim(-0.01 * result.elapsed / scale, 1.01 * result.elapsed / scale)
    for axes in top, right:
        axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])  # or the quickest would hide in the axis
    for axes, title in (top, "Each request"), (left, "Throughput"), (right, "Percentiles"):
        axes.set_title(title, loc="left", fontsize=10)
    _charts.add_legend(figure)
    return figure


def _draw_requests(axes: Any, result: Measurements, scale: float) -> None:
    samples = result.samples()
    size, alpha = (
        (6, 0.8) if len(samples) <= 200 else (3, 0.6) if len(samples) <= 5000 else (1, 0.3)
    )
    for style in _OK, _NON_2XX, _FAILED:
        if chosen := [sample for sample in samples if _STYLES[sample.outcome] is style]:
            starts = [sample.start / scale for sample in chosen]
            latencies = [sample.latency for sample in chosen]
            axes.plot(starts, latencies, "o", ms=size, mew=0, alpha=alpha, color=style["color"])
    if len(samples) < result.requests:  # the sample may well have missed the slowest
        slowest = [interval for interval in result.timeline() if interval.slowest is not None]
        times = [(interval.start + interval.length / 2) / scale for interval in slowest]
        worst = [interval.slowest for interval in slowest]
        axes.plot(times, worst, color=_charts.PURPLE, lw=1, label="slowest at the time")


def _draw_throughput(axes: Any, result: Measurements, scale: float) -> None:
    timeline = result.timeline()
    bars = min(max(result.requests // _REQUESTS_IN_A_BAR, 1), _MOST_BARS, len(timeline))
    cuts = [len(timeline) * number // bars for number in range(bars + 1)]
    groups = [timeline[start:end] for start, end in itertools.pairwise(cuts)]
    edges = [*(group[0].start for group in groups), result.elapsed]
    below = [0.0] * bars
    for field, style in ("ok", _OK), ("non_2xx", _NON_2XX), ("failed", _FAILED):
        above = [
            base + sum(getattr(interval, field) for interval in group) / (end - start) * 1000
            for base, group, (start, end) in zip(
                below, groups, itertools.pairwise(edges), strict=True
            )
        ]
        if above != below:
            axes.stairs(above, [edge / scale for edge in edges], baseline=below, fill=True, **style)
        below = above


def _draw_percentiles(axes: Any, result: Measurements) -> None:
    """Each further nine gets the same width, up to where one request is left."""
    nines = math.log10(max(result.requests, 10))
    places = [nines * step / 200 for step in range(201)]
    latencies = [result.percentile(100 - 100 / 10**place) for place in places[:-1]]
    axes.plot(places, [*latencies, result.max], color=_charts.GREEN, label="percentile")
    ticks = {-math.log10(1 - share / 100): f"{share}%" for share in _SHARES}
    ticks = {place: label for place, label in ticks.items() if place <= nines + 1e-6}
    axes.set_xticks(list(ticks), list(ticks.values()), fontsize=9)
