"""A timeline as a chart."""

from typing import TYPE_CHECKING, Any

from .. import _charts
from ._events import Events
from ._lanes import MEANINGS, Bar, Lane, State, lanes_of, shares, summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLORS: dict[State, str] = {
    "working": _charts.BLUE,
    "idle": _charts.GREY,
    "queued": _charts.ORANGE,
    "open": _charts.GREEN,
}
_HEIGHT = 0.7  # of a lane
_MOST_BARS = 300  # in one lane; beyond this they are too thin to tell apart
_COLUMNS = 400
_LOWEST = 0.04  # of a lane, so that a small share still shows
_TRACK_COLOR = "#f3f4f6"
_LETTERS_ACROSS = 115
_THINNEST = 1 / 600  # of the whole, so that no bar vanishes


def _draw_bars(axes: Any, bars: list[Bar], row: int, state: State, span: int) -> None:
    def spans(chosen: list[Bar]) -> list[tuple[float, float]]:
        return [(start / 1e6, max(end - start, span * _THINNEST) / 1e6) for start, end, _ in chosen]

    rows = row - _HEIGHT / 2, _HEIGHT
    axes.broken_barh(spans(bars), rows, color=_COLORS[state], linewidth=0, label=MEANINGS[state])
    if state != "idle":
        _outline(axes, bars, row, span)


def _outline(axes: Any, bars: list[Bar], row: int, span: int) -> None:
    """Part the wide bars from their neighbours."""
    starts = [start / 1e6 for start, end, name in bars if name and end - start > span / 100]
    axes.vlines(starts, row - _HEIGHT / 2, row + _HEIGHT / 2, color="white", linewidth=1)


def _draw_shares(axes: Any, bars: list[Bar], row: int, state: State, events: Events) -> None:
    """Fill the lane to the height of the share of the time that the bars cover."""
    step = (events.end - events.start) / _COLUMNS
    edges = [(events.start + column * step) / 1e6 for column in range(_COLUMNS + 1)]
    covered = shares(bars, events.start, events.end, _COLUMNS)
    if state == "idle":
        covered = [float(share > 0) for share in covered]
    floor = row + _HEIGHT / 2
    tops = [floor - _HEIGHT * (share and max(share, _LOWEST)) for share in covered]
    axes.axhspan(floor - _HEIGHT, floor, color=_TRACK_COLOR, linewidth=0, zorder=0)
    label = MEANINGS[state] + " (height: share of the time)" * (state == "working")
    axes.stairs(tops, edges, baseline=floor, fill=True, color=_COLORS[state], label=label)


def _write_names(axes: Any, lane: Lane, row: int, events: Events) -> None:
    letter = (events.end - events.start) / _LETTERS_ACROSS
    free_from = events.start
    wide = [bar for bar in lane.callbacks or lane.bars if bar[2] and bar[1] - bar[0] > 4 * letter]
    for start, end, name in sorted(wide):
        room = int((end - start) / letter)
        if start >= free_from:
            free_from = end
            name = name.rpartition(".<locals>.")[2]
            axes.text(
                (start + end) / 2e6,
                row,
                name if len(name) <= room else name[: room - 1] + "…",
                color="black" if lane.state == "queued" else "white",
                ha="center",
                va="center",
                fontsize=8,
                parse_math=False,
            )
    _outline(axes, lane.callbacks and wide, row, events.end - events.start)


def timeline(events: Events, title: str) -> "Figure":
    """A lane for the loop and for each pool thread, and below them the queue and the requests."""
    _charts.require("matplotlib")
    lanes = lanes_of(events)
    figure = _charts.new_figure(title, height=1.9 + 0.36 * len(lanes))
    axes = _charts.add_axes(figure, "time since the recording began (ms)")
    axes.set_title(summary(events), loc="left", fontsize=9)
    is_crowded = any(len(lane.bars) > _MOST_BARS for lane in lanes)
    for row, lane in enumerate(lanes):
        layers: list[tuple[State, list[Bar]]] = [("idle", lane.rests), (lane.state, lane.bars)]
        for state, bars in layers:
            if bars and is_crowded:
                _draw_shares(axes, bars, row, state, events)
            elif bars:
                _draw_bars(axes, bars, row, state, events.end - events.start)
        _write_names(axes, lane, row, events)
    axes.set_yticks(range(len(lanes)), [lane.name for lane in lanes])
    axes.set_ylim(len(lanes) - 0.5, -0.5)
    axes.set_xlim(events.start / 1e6, max(events.end, events.start + 1) / 1e6)
    axes.grid(visible=False, axis="y")
    _charts.add_legend(figure)
    return figure
