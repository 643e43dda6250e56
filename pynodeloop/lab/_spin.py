"""One handler spins while others are asked for: on the loop, in a cluster, and in a worker."""

import asyncio
import functools
from typing import TYPE_CHECKING, Any

import pynodeloop as node
from pynodeloop import cluster as node_cluster
from pynodeloop import express, worker_threads

from .. import _charts
from ._drawing import SINCE_START, add_panel, write_beside
from ._inside import Row, clock, report, report_progress
from ._parameters import LONGEST_WAIT, Counts, count, counts
from ._result import Result, distinct, listed, ms, several, where
from ._trials import Trial, run_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SLOW, _FAST = "/", "/fast"
_BEFORE, _DURING, _AFTER = 3, 12, 3  # requests for /fast, evenly spaced around the spin


def blocking(*, spin: int = 5000) -> Result:
    """What does one busy handler do to the others?

    In an Express app, / spins for `spin` ms, while /fast is asked for again and again.
    """
    return _compare("blocking", spin, {"one process": (1, False)})


def cluster(*, spin: int = 5000, workers: Counts = (4, 1)) -> Result:
    """Do more processes cure a busy handler?

    The app of `blocking` runs in a cluster of each number of `workers`.
    """
    sizes = counts("workers", workers, 1, 32)
    return _compare("cluster", spin, {several(n, "cluster worker"): (n, False) for n in sizes})


def workers(*, spin: int = 5000) -> Result:
    """Can one process compute and still answer?

    The spin of `blocking` runs on the loop, and then in a `Worker`.
    """
    servers = {"the spin on the loop": (1, False), "the spin in a Worker": (1, True)}
    return _compare("workers", spin, servers)


def _compare(name: str, spin: int, servers: dict[str, tuple[int, bool]]) -> Result:
    spin = count("spin", spin, 10, LONGEST_WAIT)
    trials = [
        Trial({"server": server}, visit, {"spin": spin, "processes": processes, "moved": moved})
        for server, (processes, moved) in servers.items()
    ]
    rows = run_trials(name, trials)
    return Result(name, rows, _finding(rows), functools.partial(_draw, spin=spin))


def _spin(duration: int) -> list[float]:
    start = clock()
    while clock() - start < duration:
        pass
    return [start, clock()]


def _spin_for_parent(duration: int) -> None:
    port: Any = worker_threads.parent_port
    port.post_message(_spin(duration))


def _serve(spin: int, moved: bool) -> None:
    """Each route answers with when its work began and ended."""

    def in_worker(req: Any, res: Any) -> None:
        worker_threads.Worker(functools.partial(_spin_for_parent, spin)).on("message", res.json)

    app = express.App()
    app.get(_SLOW, in_worker if moved else lambda req, res: res.json(_spin(spin)))
    app.get(_FAST, lambda req, res: res.json(_spin(0)))
    app.listen(0, "127.0.0.1")


def visit(spin: int, processes: int, moved: bool) -> None:
    """The program. Every request has a connection of its own, as different visitors would."""
    asked: list[node.Promise[Row]] = []

    async def ask(path: str, start: float) -> Row:
        sent = clock()
        response = await node.fetch(group.url + path, headers={"Connection": "close"})
        began, ended = await response.json()
        times = {"sent_ms": sent, "began_ms": began, "done_ms": ended, "answered_ms": clock()}
        return {"path": path, **{key: time - start for key, time in times.items()}}

    async def send(path: str, start: float) -> None:
        asked.append(node.spawn(ask(path, start)))
        report_progress(len(asked) / (_BEFORE + _DURING + _AFTER + 1))
        await node.sleep(spin / (_DURING + 0.5))

    async def send_all() -> None:
        await ask(_FAST, 0)  # to warm up
        start = clock()
        for path in [*[_FAST] * _BEFORE, _SLOW]:
            await send(path, start)
        is_over = asyncio.Event()
        asked[-1].then(lambda: is_over.set(), lambda: is_over.set())
        while not is_over.is_set():
            await send(_FAST, start)
        for _ in range(_AFTER):
            await send(_FAST, start)
        for row in await node.Promise.all(asked):
            report(**row)

    group = node_cluster.start(functools.partial(_serve, spin, moved), processes)
    node.spawn(send_all()).finally_(group.stop)


def _finding(rows: list[Row]) -> str:
    told = []
    for server in distinct(rows, "server"):
        fast = where(rows, server=server, path=_FAST)
        (slow,) = where(rows, server=server, path=_SLOW)
        served = sum(slow["began_ms"] < row["began_ms"] < slow["done_ms"] for row in fast)
        longest = max(row["answered_ms"] - row["sent_ms"] for row in fast)
        told.append(f"up to {ms(longest)} with {server} ({served} served during the spin)")
    return f"Requests for /fast took {listed(told)}."


def _draw(rows: list[Row], spin: int) -> "Figure":
    servers = distinct(rows, "server")
    figure = _charts.new_figure(f"Requests for /fast, while one for / spins for {spin:,} ms", 4.8)
    for number, server in enumerate(servers, 1):
        y_label = "requests, in the order sent" * (number == 1)
        place = 1, len(servers), number
        axes = add_panel(figure, f"With {server}", SINCE_START, y_label, place)
        chosen = where(rows, server=server)
        for lane, row in enumerate(chosen):
            sent, answered = row["sent_ms"], row["answered_ms"]
            if row["path"] == _SLOW:
                axes.barh(
                    lane,
                    answered - sent,
                    0.7,
                    sent,
                    color=_charts.BLUE,
                    label="the slow request, for /",
                )
            else:
                axes.barh(
                    lane, answered - sent, 0.7, sent, color=_charts.ORANGE, label="/fast waiting"
                )
                axes.plot(answered, lane, "o", ms=5, color=_charts.GREEN, label="/fast answered")
            write_beside(axes, answered, lane, ms(answered - sent))
        axes.set_yticks([])
        axes.set_ylim(len(chosen), -1)
        longest = max(row["answered_ms"] for row in rows)
        axes.set_xlim(-0.02 * longest, (1 + 0.08 * len(servers)) * longest)
    return figure
