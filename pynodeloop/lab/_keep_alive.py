"""The loop lives while a timer, a server or a pool job is pending."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import pynodeloop as node
from pynodeloop import http, threadpool

from .. import _charts
from ._drawing import SINCE_START, add_panel, draw_span, name_lanes, write_beside
from ._inside import Row, report, stopwatch
from ._parameters import LONGEST_WAIT, count
from ._result import Result, distinct, listed, ms, where
from ._trials import Trial, run_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KINDS = ["timer", "server", "pool job"]
_LOOP = "the loop"
_AN_HOUR = 3_600_000


def keep_alive(*, step: int = 300) -> Result:
    """What keeps a program from ending?

    A timer, a listening server and a pool job are ended one every `step` ms, with each last once.
    """
    step = count("step", step, 1, LONGEST_WAIT)
    orders = [_KINDS[first:] + _KINDS[:first] for first in (1, 2, 0)]
    trials = [
        Trial({"last": each[-1]}, end_in_turn, {"order": each, "step": step}) for each in orders
    ]
    rows = run_trials("keep_alive", trials)
    return Result("keep_alive", rows, _finding(rows), _draw)


def end_in_turn(order: list[str], step: int) -> None:
    """The program."""
    elapsed = stopwatch()
    released = threading.Event()
    threadpool.submit(released.wait)
    endings: dict[str, Callable[[], object]] = {
        "timer": node.set_timeout(print, _AN_HOUR).close,
        "server": http.create_server(lambda req, res: res.end()).listen(0, "127.0.0.1").close,
        "pool job": released.set,
    }

    def end_one() -> None:
        if order:
            report(what=order[0], ended_ms=elapsed())
            endings[order.pop(0)]()

    node.set_interval(end_one, step).unref()  # so it has no say in how long the loop lives
    node.run()
    report(what=_LOOP, ended_ms=elapsed())


def _finding(rows: list[Row]) -> str:
    lasts = [where(rows, last=last)[-2:] for last in distinct(rows, "last")]
    lag = max(loop["ended_ms"] - held["ended_ms"] for held, loop in lasts)
    kinds = listed(f"a {held['what']}" for held, _ in lasts)
    return (
        f"{kinds.capitalize()} each kept the loop alive alone, "
        f"and it ended within {ms(lag)} of the last."
    )


def _draw(rows: list[Row]) -> "Figure":
    figure = _charts.new_figure("How long the loop lives, as its work is ended piece by piece", 5.6)
    lasts, lanes = distinct(rows, "last"), [*_KINDS, _LOOP]
    pending = {"color": _charts.SKY, "label": "pending"}
    running = {"color": _charts.BLUE, "label": "the loop is running"}
    for number, last in enumerate(lasts, 1):
        x_label = SINCE_START * (number == len(lasts))
        axes = add_panel(figure, f"The {last} is ended last", x_label, "", (len(lasts), 1, number))
        for row in where(rows, last=last):
            lane = lanes.index(row["what"])
            draw_span(axes, lane, 0, row["ended_ms"], running if row["what"] == _LOOP else pending)
            write_beside(axes, row["ended_ms"], lane, ms(row["ended_ms"]))
        name_lanes(axes, lanes)
        axes.set_xlim(0, 1.1 * max(row["ended_ms"] for row in rows))
    return figure
