"""Hashes end in waves, as many at a time as the pool has threads."""

import functools
from typing import TYPE_CHECKING

from pynodeloop import Promise, threadpool

from .. import _charts
from ._drawing import SINCE_START, add_panel, draw_task
from ._inside import ITERATIONS, Row, hash_on_pool, report
from ._parameters import MOST_ITERATIONS, Counts, count, counts, usable_cores
from ._result import Result, distinct, ms, several, where
from ._trials import OURS, Trial, find_node, run_trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def thread_pool(
    *,
    hashes: Counts = (2, 5),
    threads: Counts = (1, 2, 3, 4, 5),
    cores: int = 2,
    iterations: int = ITERATIONS,
    node: bool | str | None = False,
) -> Result:
    """How many hashes can run at once?

    Each number of `hashes` is started together, on a pool of each number of `threads`.
    """
    cores, iterations = usable_cores(cores), count("iterations", iterations, 1, MOST_ITERATIONS)
    sizes = sorted(counts("threads", threads, 1, 64))
    settings = [
        {"hashes": number, "threads": size}
        for number in sorted(counts("hashes", hashes, 1, 64))
        for size in sizes
    ]
    trials = [
        Trial({"runtime": OURS, **each}, hash_at_once, {**each, "iterations": iterations}, cores)
        for each in settings
    ]
    if peer := find_node(node):
        trials += [peer.twin(trial) for trial in trials]
    rows = run_trials("thread_pool", trials)
    return Result("thread_pool", rows, _finding(rows, cores), functools.partial(_draw, cores=cores))


async def hash_at_once(hashes: int, threads: int, iterations: int) -> None:
    """The program."""
    threadpool.configure(threads)
    await Promise.all([hash_on_pool(iterations) for _ in range(hashes)])
    jobs = sorted(threadpool.stats().recent, key=lambda job: job.queued)
    start = jobs[0].queued
    for number, job in enumerate(jobs, 1):
        times = {"waited_ms": job.started - start, "ended_ms": job.ended - start}
        report(task=f"hash {number}", thread=job.thread, **times)


def _finding(rows: list[Row], cores: int) -> str:
    """It tells of the most hashes, on the largest pool that is too small for them."""
    hashes, sizes = max(distinct(rows, "hashes")), distinct(rows, "threads")
    size = max((size for size in sizes if size < hashes), default=sizes[0])
    rows = where(rows, hashes=hashes, threads=size)
    ours = where(rows, runtime=OURS)
    first_end = min(row["ended_ms"] for row in ours)
    waves = {
        "began at once": [row["ended_ms"] for row in ours if row["waited_ms"] < first_end],
        "waited for a thread": [row["ended_ms"] for row in ours if row["waited_ms"] >= first_end],
    }
    told = [
        f"{len(ends)} {how} and ended by {ms(max(ends))}" for how, ends in waves.items() if ends
    ]
    text = (
        f"Of {several(hashes, 'hash')} on {several(size, 'thread')} and {several(cores, 'core')}, "
        + ", while ".join(told)
    )
    for peer in distinct(rows, "runtime")[1:]:
        last = max(row["ended_ms"] for row in where(rows, runtime=peer))
        text += f"; {peer} needed {ms(last)} for all"
    return f"{text}."


def _draw(rows: list[Row], cores: int) -> "Figure":
    batches, sizes = distinct(rows, "hashes"), distinct(rows, "threads")
    panels = [(runtime, hashes) for runtime in distinct(rows, "runtime") for hashes in batches]
    lines = len(panels) // len(batches)
    title = f"Hashes started together on {several(cores, 'core')}: one bar for each hash"
    height = 1.1 + lines * (0.7 + len(sizes) * min(0.12 * (max(batches) + 1), 1.5))
    figure = _charts.new_figure(title, max(height, 2.8))
    for number, (runtime, hashes) in enumerate(panels, 1):
        heading = several(hashes, "hash") + f" in {runtime}" * (lines > 1)
        axes = add_panel(figure, heading, SINCE_START, "", (lines, len(batches), number))
        pitch = max(batches) + 1
        for group, size in enumerate(sizes):
            chosen = where(rows, runtime=runtime, hashes=hashes, threads=size)
            for lane, row in enumerate(chosen):
                draw_task(axes, group * pitch + lane - (hashes - 1) / 2, row, timed=False)
            axes.axhline((group + 0.5) * pitch, color=_charts.GREY, linewidth=0.8)
        names = [f"pool of\n{several(size, 'thread')}" for size in sizes]
        axes.set_yticks([group * pitch for group in range(len(sizes))], names)
        axes.set_ylim((len(sizes) - 0.5) * pitch, -0.5 * pitch)
        axes.set_xlim(0, 1.03 * max(row["ended_ms"] for row in rows))
        axes.grid(visible=False, axis="y")
        axes.tick_params(axis="y", length=0, labelleft=hashes == batches[0])
    return figure
