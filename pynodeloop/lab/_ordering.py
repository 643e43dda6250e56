"""The script runs to its end before any timer."""

from typing import TYPE_CHECKING

from pynodeloop import run, set_timeout

from .. import _charts
from ._drawing import SINCE_START, name_lanes, write_beside
from ._inside import Row, report, stopwatch
from ._parameters import LONGEST_WAIT, count
from ._result import Result, distinct, listed, ms, where
from ._trials import OURS, Trial, find_node, run_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def ordering(*, delay: int = 2000, node: bool | str | None = False) -> Result:
    """Does a timer of 0 ms run at once?

    A script prints Starting, sets timers of `delay` and 0 ms, and prints Stopping.
    """
    trials = [
        Trial({"runtime": OURS}, two_timers, {"delay": count("delay", delay, 2, LONGEST_WAIT)})
    ]
    if peer := find_node(node):
        trials.append(peer.twin(trials[0]))
    rows = run_trials("ordering", trials)
    return Result("ordering", rows, _finding(rows), _draw)


def two_timers(delay: int) -> None:
    """The program."""
    elapsed = stopwatch()

    def say(event: str) -> None:
        report(event=event, time_ms=elapsed())

    say("Starting")
    set_timeout(say, delay, f"{delay} ms timer")
    set_timeout(say, 0, "0 ms timer")
    say("Stopping")
    run()
    say("exit")


def _finding(rows: list[Row]) -> str:
    *events, last = ours = where(rows, runtime=OURS)
    text = (
        f"The order was {listed(distinct(events, 'event'))}, "
        f"and the program ended by itself after {ms(last['time_ms'])}"
    )
    for peer in distinct(rows, "runtime")[1:]:
        same = distinct(where(rows, runtime=peer), "event") == distinct(ours, "event")
        text += f"; {peer} gave {'the same' if same else 'another'} order"
    return f"{text}."


def _draw(rows: list[Row]) -> "Figure":
    figure = _charts.new_figure("When each line of a script with two timers is printed", 3.6)
    axes = _charts.add_axes(figure, SINCE_START, "in order, from the top")
    events, runtimes = distinct(rows, "event"), distinct(rows, "runtime")
    for number, runtime in enumerate(runtimes):
        shift = 0.36 * (number - (len(runtimes) - 1) / 2)
        color = _charts.PURPLE if number else _charts.BLUE
        for row in where(rows, runtime=runtime):
            lane = events.index(row["event"]) + shift
            axes.plot(row["time_ms"], lane, "D" if number else "o", color=color, label=runtime)
            write_beside(axes, row["time_ms"], lane, ms(row["time_ms"]))
    name_lanes(axes, events)
    longest = max(row["time_ms"] for row in rows)
    axes.set_xlim(-0.02 * longest, 1.12 * longest)
    return figure
