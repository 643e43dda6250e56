"""The kernel waits for the network, so requests need no thread."""

from typing import TYPE_CHECKING, Any

from pynodeloop import Promise, fetch, https, set_timeout, threadpool

from .. import _charts
from ._drawing import SINCE_START, add_panel, draw_task, name_lanes
from ._inside import Row, report, stopwatch
from ._parameters import LONGEST_WAIT, Counts, count, counts
from ._result import Result, distinct, listed, ms, several, where
from ._trials import Trial, run_trials, self_signed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def os_async(*, requests: int = 6, delay: int = 300, threads: Counts = (1, 4)) -> Result:
    """Do network requests wait for the pool too?

    HTTPS requests go out together to a local server that answers after `delay` ms.
    """
    sizes = counts("threads", threads, 1, 64)
    arguments = {
        "requests": count("requests", requests, 1, 64),
        "delay": count("delay", delay, 0, LONGEST_WAIT),
        "pem": self_signed(),
    }
    trials = [Trial({"threads": n}, ask_at_once, {**arguments, "threads": n}) for n in sizes]
    rows = run_trials("os_async", trials)
    return Result("os_async", rows, _finding(rows), _draw)


async def ask_at_once(requests: int, delay: int, threads: int, pem: str) -> None:
    """The program."""
    threadpool.configure(threads, "node")
    asked: dict[str, float] = {}

    def answer_slowly(req: Any, res: Any) -> None:
        asked[req.url] = elapsed()
        set_timeout(res.end, delay, "Hello")

    async def ask(path: str) -> float:
        await (await fetch(f"https://127.0.0.1:{address.port}{path}", ca=pem)).text()
        return elapsed()

    with https.create_server(answer_slowly, key=pem, cert=pem).listen(0, "127.0.0.1") as server:
        address: Any = server.address()
        elapsed = stopwatch()
        ends = await Promise.all([ask(f"/{number}") for number in range(1, requests + 1)])
    jobs = threadpool.stats().completed
    for number, end in enumerate(ends, 1):
        report(task=f"request {number}", asked_ms=asked[f"/{number}"], ended_ms=end, pool_jobs=jobs)


def _finding(rows: list[Row]) -> str:
    sizes, ends = distinct(rows, "threads"), [row["ended_ms"] for row in rows]
    pools = listed(several(size, "thread") for size in sizes)
    jobs = sum(where(rows, threads=size)[0]["pool_jobs"] for size in sizes)
    return (
        f"With {pools}, the {several(len(rows) // len(sizes), 'request')} ended between "
        f"{ms(min(ends))} and {ms(max(ends))}, and gave the pool {several(jobs, 'job')}."
    )


def _draw(rows: list[Row]) -> "Figure":
    sizes, tasks = distinct(rows, "threads"), distinct(rows, "task")
    title = "HTTPS requests sent together to a slow server"
    figure = _charts.new_figure(title, 1.9 + 0.25 * len(tasks))
    for number, size in enumerate(sizes, 1):
        heading = f"Pool of {several(size, 'thread')}"
        axes = add_panel(figure, heading, SINCE_START, "", (1, len(sizes), number))
        for lane, row in enumerate(where(rows, threads=size)):
            draw_task(axes, lane, {**row, "waited_ms": 0})
        name_lanes(axes, tasks)
        axes.tick_params(axis="y", labelleft=number == 1)
        axes.set_xlim(0, 1.2 * max(row["ended_ms"] for row in rows))
    return figure
