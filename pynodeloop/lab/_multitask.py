"""A file read can starve behind hashes, where a request cannot."""

from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING, Any

from pynodeloop import Promise, fetch, fs, https, threadpool, trace

from .. import _charts
from ._drawing import SINCE_START, add_panel, draw_task, name_lanes
from ._inside import ITERATIONS, Row, clock, hash_on_pool, report
from ._parameters import MOST_ITERATIONS, Counts, choices, count, counts
from ._result import Result, distinct, listed, ms, several, where
from ._trials import OURS, Trial, find_node, run_trials, self_signed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REQUEST, _READ = "request", "file read"
_HEADINGS = {"node": '"node" scheduling', "fair": '"fair" scheduling (default)'}


def multitask(
    *,
    hashes: int = 4,
    threads: Counts = (4, 5, 1),
    scheduling: str | Iterable[str] = ("node", "fair"),
    iterations: int = ITERATIONS,
    node: bool | str | None = False,
) -> Result:
    """Why would reading a small file take as long as a hash?

    An HTTPS request, a file read and some `hashes` are started together, in that order.
    """
    sizes = counts("threads", threads, 1, 64)
    schedulings = choices("scheduling", scheduling, list(_HEADINGS))
    arguments = {
        "hashes": count("hashes", hashes, 0, 64),
        "iterations": count("iterations", iterations, 1, MOST_ITERATIONS),
        "pem": self_signed(),
    }
    settings = [{"scheduling": each, "threads": size} for each in schedulings for size in sizes]
    trials = [Trial({"runtime": OURS, **each}, three_kinds, each | arguments) for each in settings]
    if peer := find_node(node):
        trials += [peer.twin(trial, scheduling=None) for trial in trials[: len(sizes)]]
    rows = run_trials("multitask", trials)
    return Result("multitask", rows, _finding(rows), _draw)


async def three_kinds(
    hashes: int, threads: int, scheduling: threadpool.Scheduling, iterations: int, pem: str
) -> None:
    """The program. A trace has every trip that the read makes to the pool."""
    threadpool.configure(threads, scheduling)
    ends: dict[str, float] = {}

    async def note(task: str, work: Awaitable[object]) -> None:
        await work
        ends[task] = clock() - start

    def request() -> Promise[Any]:
        url = f"https://127.0.0.1:{address.port}/"
        return fetch(url, ca=pem, headers={"Connection": "close"}).then(lambda res: res.text())

    server = https.create_server(lambda req, res: res.end("Hello"), key=pem, cert=pem)
    with server.listen(0, "127.0.0.1"), trace.record() as recording:
        address: Any = server.address()
        await request()  # the first one imports the client
        start = clock()
        tasks: dict[str, Awaitable[object]] = {
            _REQUEST: request(),
            _READ: fs.read_file(__file__),
            **{f"hash {number}": hash_on_pool(iterations) for number in range(1, hashes + 1)},
        }
        await Promise.all([note(task, work) for task, work in tasks.items()])

    jobs = [event for event in recording.events if event.kind == "job"]
    jobs.sort(key=lambda job: job.queued or 0)
    hashing = [job for job in jobs if job.name == "pbkdf2"]
    trips = {f"hash {number}": [job] for number, job in enumerate(hashing, 1)}
    trips |= {_REQUEST: [], _READ: [job for job in jobs if job.name == "read_file"]}
    for task, end in ends.items():
        waited = sum((job.start - (job.queued or 0) for job in trips[task]), 0.0)
        thread = trips[task][-1].thread if trips[task] else None
        report(task=task, thread=thread, waited_ms=waited, ended_ms=end)


def _columns(rows: list[Row]) -> list[list[Row]]:
    return [where(rows, scheduling=each) for each in distinct(rows, "scheduling")]


def _finding(rows: list[Row]) -> str:
    size = rows[0]["threads"]
    told = []
    for column in _columns(where(rows, threads=size)):
        (read,) = where(column, task=_READ)
        behind = sum(row["task"].startswith("hash") for row in column[: column.index(read)])
        place = f'under "{read["scheduling"]}"' if read["scheduling"] else f"in {read['runtime']}"
        told.append(f"{ms(read['ended_ms'])} {place} (after {several(behind, 'hash')})")
    hashes = several(len(distinct(rows, "task")) - 2, "hash")
    return f"Beside {hashes} on {several(size, 'thread')}, the file read ended at {listed(told)}."


def _draw(rows: list[Row]) -> "Figure":
    sizes, columns = distinct(rows, "threads"), _columns(rows)
    hashes = len(distinct(rows, "task")) - 2
    tasks = [_REQUEST, _READ, *(f"hash {number}" for number in range(1, hashes + 1))]
    title = f"A request, a file read and {several(hashes, 'hash')}, all started together"
    figure = _charts.new_figure(title, 1.3 + len(sizes) * (0.6 + 0.24 * len(tasks)))
    panels = [where(column, threads=size) for size in sizes for column in columns]
    for number, chosen in enumerate(panels):
        first = chosen[0]
        name = _HEADINGS.get(first["scheduling"], first["runtime"])
        heading = f"{name}, {several(first['threads'], 'thread')}"
        x_label = SINCE_START * (first["threads"] == sizes[-1])
        axes = add_panel(figure, heading, x_label, "", (len(sizes), len(columns), number + 1))
        for row in chosen:
            draw_task(axes, tasks.index(row["task"]), row)
        name_lanes(axes, tasks)
        axes.get_yticklabels()[1].set_fontweight("bold")
        axes.tick_params(axis="y", labelleft=number % len(columns) == 0)
        axes.set_xlim(0, (1 + 0.11 * len(columns)) * max(row["ended_ms"] for row in rows))
    return figure
