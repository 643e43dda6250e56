"""Throughput levels off once each core has a worker."""

import functools
import statistics
from typing import TYPE_CHECKING, Any

from pynodeloop import bench, cluster, express, threadpool

from .. import _charts
from ._drawing import add_panel, draw_lines
from ._inside import ITERATIONS, Row, clock, hash_on_pool, report, report_progress
from ._parameters import MOST_ITERATIONS, Counts, count, counts, usable_cores
from ._result import Result, distinct, figure_of, listed, ms, several, where
from ._trials import Trial, run_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REQUESTS_FOR_A_CLIENT = 2.5  # so 4 clients make the classic 10


def scaling(
    *,
    workers: Counts | None = None,
    concurrency: Counts = (4, 6),
    cores: int = 2,
    iterations: int = ITERATIONS,
) -> Result:
    """Are more workers always faster?

    A cluster whose route hashes is loaded at each `concurrency`. Every worker has a pool of one
    thread. By default there is 1 worker, and then 1, 2 and 3 for each core.
    """
    cores = usable_cores(cores)
    workers = (1, cores, 2 * cores, 3 * cores) if workers is None else workers
    arguments = {
        "loads": sorted(counts("concurrency", concurrency, 1, 100)),
        "iterations": count("iterations", iterations, 1, MOST_ITERATIONS),
    }
    trials = [
        Trial({"workers": number}, load_cluster, {**arguments, "workers": number}, cores)
        for number in sorted(counts("workers", workers, 1, 192))
    ]
    rows = run_trials("scaling", trials)
    return Result("scaling", rows, _finding(rows, cores), functools.partial(_draw, cores=cores))


def _serve(iterations: int) -> None:
    def answer(req: Any, res: Any) -> object:
        return hash_on_pool(iterations).then(lambda: res.send("Hi there"))

    threadpool.configure(1)
    app = express.App()
    app.get("/", answer)
    app.listen(0, "127.0.0.1")


def hash_times(since: float) -> list[float]:
    """In a worker, give the length of each hash that ended after that moment."""
    return [job.ended - job.started for job in threadpool.stats().recent if job.ended > since]


def load_cluster(workers: int, loads: list[int], iterations: int) -> None:
    """The program."""
    with cluster.start(functools.partial(_serve, iterations), workers) as group:
        for number, clients in enumerate(loads, 1):
            start = clock()
            requests = round(clients * _REQUESTS_FOR_A_CLIENT)
            result = bench.run(group.url, concurrency=clients, requests=requests, timeout=600_000)
            if result.failed or result.non_2xx:
                raise RuntimeError(f"requests failed:\n{result}")
            asked = group.ask(f"{__name__}:hash_times", start, timeout=60_000)
            hashes = [time for times in asked for time in times]
            report(
                concurrency=clients,
                requests=result.responses,
                workers_used=sum(map(bool, asked)),
                per_second=result.requests_per_second,
                latency_ms=result.mean,
                hash_ms=statistics.mean(hashes),
            )
            report_progress(number / len(loads))


def _finding(rows: list[Row], cores: int) -> str:
    clients = max(distinct(rows, "concurrency"))
    rows = where(rows, concurrency=clients)
    matched = min(rows, key=lambda row: abs(row["workers"] - cores))
    told = [row for row in rows if row in (rows[0], matched, rows[-1])]
    rates = listed(
        f"{figure_of(r['per_second'])} with {several(r['workers'], 'worker')}" for r in told
    )
    return (
        f"On {several(cores, 'core')}, requests a second were {rates}, "
        f"and a hash took {listed(ms(row['hash_ms']) for row in told)}."
    )


def _draw(rows: list[Row], cores: int) -> "Figure":
    loads = distinct(rows, "concurrency")
    title = f"A route that hashes, in ever larger clusters on {several(cores, 'core')}"
    figure = _charts.new_figure(title, 4.4)
    rate = add_panel(figure, "Throughput", "workers", "requests a second", (1, 2, 1))
    time = add_panel(figure, "Time to compute one hash", "workers", "mean time (ms)", (1, 2, 2))
    for axes, column in (rate, "per_second"), (time, "hash_ms"):
        for clients in loads:
            chosen = where(rows, concurrency=clients)
            draw_lines(
                axes, chosen, "workers", column, label=f"{several(clients, 'request')} at a time"
            )
        axes.axvline(cores, color="grey", linestyle=":", label="one worker for each core")
        axes.set_ylim(0, 1.15 * max(row[column] for row in rows))
    return figure
