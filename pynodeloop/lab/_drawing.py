"""The marks that several experiments' charts share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _charts
from ._inside import Row
from ._result import ms

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SINCE_START = "time since the start (ms)"

ON_THREAD = {"color": _charts.BLUE, "label": "working"}
QUEUED = {"color": _charts.ORANGE, "label": "waiting for a pool thread"}
NETWORK = {"color": _charts.GREEN, "label": "network: no thread"}
IN_NODE = {"color": _charts.PURPLE, "label": "Node: waiting or working"}


def add_panel(
    figure: "Figure", title: str, x_label: str, y_label: str, place: tuple[int, int, int]
) -> Any:
    """Add a panel that has a heading of its own."""
    axes = _charts.add_axes(figure, x_label, y_label, place)
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    return axes


def name_lanes(axes: Any, names: Sequence[str]) -> None:
    """Name horizontal lanes, from the top down."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(visible=False, axis="y")


def draw_span(axes: Any, lane: float, start: float, end: float, style: Row) -> None:
    """Draw a bar, with an outline so that the shortest still shows."""
    axes.barh(lane, end - start, 0.62, start, edgecolor=style["color"], linewidth=1, **style)


def write_beside(axes: Any, x: float, y: float, text: str) -> None:
    """Write to the right of a point."""
    axes.annotate(text, (x, y), (7, 0), textcoords="offset points", va="center", fontsize=8)


def draw_task(axes: Any, lane: float, task: Row, *, timed: bool = True) -> None:
    """Draw a task from the start to its end, with its wait for a thread set apart."""
    waited, ended = task["waited_ms"], task["ended_ms"]
    if waited is None:
        draw_span(axes, lane, 0, ended, IN_NODE)
    else:
        if waited > 0:
            axes.barh(lane, waited, 0.62, **QUEUED)
        draw_span(axes, lane, waited, ended, NETWORK if "request" in task["task"] else ON_THREAD)
    if timed:
        write_beside(axes, ended, lane, ms(ended))


def draw_lines(axes: Any, rows: list[Row], x: str, y: str, marker: str = "o", **style: Any) -> None:
    """Draw one column against another, with a tick for each value that was tried."""
    places = [row[x] for row in rows]
    axes.plot(places, [row[y] for row in rows], marker=marker, clip_on=False, **style)
    axes.set_xticks(places)
