"""Callbacks that are all ready run in the order of the loop's phases."""

import socket
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pynodeloop as node
from pynodeloop import fs, net, threadpool, trace

from .. import _charts
from ._drawing import add_panel, name_lanes
from ._inside import Row, report
from ._parameters import LONGEST_WAIT, choices, count
from ._result import Result, distinct, listed, where
from ._trials import Trial, run_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_READ = "file read"


def phases(*, block: int = 500, scheduling: str | Iterable[str] = ("fair", "node")) -> Result:
    """When everything is ready at once, what runs first?

    A script closes a socket, sets a timer, reads a file, blocks for `block` ms, and then queues an
    immediate, a promise and a tick.
    """
    arguments = {"block": count("block", block, 2, LONGEST_WAIT)}
    trials = [
        Trial({"scheduling": each}, all_ready, {**arguments, "scheduling": each})
        for each in choices("scheduling", scheduling, ("fair", "node"))
    ]
    rows = run_trials("phases", trials)
    return Result("phases", rows, _finding(rows), _draw)


def all_ready(block: int, scheduling: threadpool.Scheduling) -> None:
    """The program. A trace tells which phase ran each callback."""
    threadpool.configure(scheduling=scheduling)
    loop = node.get_loop()
    said: list[tuple[str, int, float]] = []

    def say(what: str) -> None:
        said.append((what, loop.turns - turns_before, recording.duration))

    def on_read(error: BaseException | None) -> None:
        if error:
            raise error
        say(_READ)

    with socket.socket() as client:
        connection = _accept(client)
        turns_before = loop.turns
        with trace.record() as recording:
            connection.on("close", lambda: say("socket close")).destroy()
            node.set_timeout(say, 0, "timer")
            fs.read_file(__file__, on_read)
            time.sleep(block / 1000)
            say("main script")
            node.set_immediate(say, "immediate")
            node.Promise.resolve("promise").then(say)
            node.next_tick(say, "tick")
            node.run()
    spans = [event for event in recording.events if event.kind == "phase"]
    for order, (what, turn, moment) in enumerate(said, 1):
        phase = next((span.name for span in spans if span.start <= moment <= span.end), "script")
        report(order=order, callback=what, turn=turn, phase=phase)


def _accept(client: socket.socket) -> Any:
    server = net.create_server().listen(0, "127.0.0.1")
    address: Any = server.address()
    client.connect(("127.0.0.1", address.port))
    accepted = []
    server.on("connection", lambda connection: accepted.append(connection.unref()))
    server.on("connection", lambda: server.close())
    node.run()
    return accepted[0]


def _finding(rows: list[Row]) -> str:
    first, *others = distinct(rows, "scheduling")
    order = listed(distinct(where(rows, scheduling=first), "callback"))
    text = f'Under "{first}" scheduling the order was {order}'
    for other in others:
        (read,) = where(rows, scheduling=other, callback=_READ)
        before = where(rows, scheduling=other, order=read["order"] - 1)[0]["callback"]
        text += f'; under "{other}" the file read came after the {before}, in turn {read["turn"]}'
    return f"{text}."


def _place(row: Row) -> str:
    return f"turn {row['turn']}\n{row['phase']}" if row["turn"] else "before\nthe loop"


def _draw(rows: list[Row]) -> "Figure":
    schedulings = distinct(rows, "scheduling")
    title = "The order of callbacks that are all ready at once"
    figure = _charts.new_figure(title, 1 + 2.7 * len(schedulings))
    for number, scheduling in enumerate(schedulings, 1):
        chosen = where(rows, scheduling=scheduling)
        x_label = "the loop's turn, and its phase" * (number == len(schedulings))
        place = len(schedulings), 1, number
        axes = add_panel(figure, f'"{scheduling}" scheduling', x_label, "", place)
        places = list(dict.fromkeys(map(_place, chosen)))
        columns = [places.index(_place(row)) for row in chosen]
        axes.plot(columns, range(len(chosen)), color=_charts.GREY)
        for lane, (column, row) in enumerate(zip(columns, chosen, strict=True)):
            color, label = _kind(row)
            axes.plot(column, lane, "o", ms=14, color=color, label=label)
            axes.text(column, lane, row["order"], color="white", ha="center", va="center_baseline")
        axes.set_xticks(range(len(places)), places)
        name_lanes(axes, distinct(chosen, "callback"))
    return figure


def _kind(row: Row) -> tuple[str, str]:
    if row["phase"] == "script":
        return _charts.GREEN, "the script itself"
    if row["phase"] == "ticks":
        return _charts.RED, "straight after the script"
    if row["callback"] == _READ:
        return _charts.PURPLE, "once the pool has finished"
    return _charts.BLUE, "in its phase"
