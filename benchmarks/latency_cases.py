"""Latency at a steady rate: half of what the slowest server of the case can do.

A server answers as the hello server does. `/fill` makes it keep four hashes in its thread pool, and
`/empty` stops that. The load is open-loop, so a request's time counts from when it was due.
"""

import os
import time
from contextlib import contextmanager, suppress
from statistics import quantiles

from benchmarks import wrk
from benchmarks.launch import node, ours, python
from benchmarks.model import BenchmarkError, Case, Peer
from benchmarks.report import Faster
from benchmarks.servers import ask, serving
from pynodeloop import bench

LEAD_IN = 100  # milliseconds of each turn, in which the connections are made, that do not count
SERVER = ours("hashing_server.py")
PEERS = [
    Peer("Node", node("hashing_server.js"), Faster(1)),
    Peer("uvicorn", python("asgi_server.py", "uvicorn", "hashing"), Faster(1)),
    Peer("Granian", python("asgi_server.py", "granian", "hashing"), Faster(1)),
]


@contextmanager
def on_last_core():
    """The generator's process inherits it."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


class Latency:
    """A measure. It finds its rate the first time that it is used."""

    def __init__(self, *, hashes):
        self._hashes, self._rate = hashes, None

    def __call__(self, command, effort):
        self._rate = self._rate or min(self._capacities(effort)) / 2
        with serving(command) as server:
            with wrk.paused(server.url, size=server.response_size()) as load:
                load(3 * effort.warm_up)
            while True:
                yield self._turn(server, 6000 * effort.load)

    @contextmanager
    def _pool(self, server):
        with server.connect() as connection:
            ask(connection, "/fill" if self._hashes else "/")
            yield
            ask(connection, "/empty")
        server.settle()

    def _capacities(self, effort):
        for program in [SERVER, *(peer.program for peer in PEERS)]:
            # One that fails is named once its own turn comes.
            with (
                suppress(BenchmarkError),
                serving(program()) as server,
                wrk.paused(server.url) as load,
            ):
                load(2 * effort.compiler_warm_up if program.runtime == "node" else 0)
                with self._pool(server):
                    started, count = time.perf_counter(), load(4 * effort.load)
                    yield count / (time.perf_counter() - started)

    def _turn(self, server, milliseconds):
        plan = {"rate": self._rate, "duration": LEAD_IN + milliseconds}
        with self._pool(server), on_last_core():
            result = bench.run(server.url, keep_alive=True, concurrency=wrk.CONNECTIONS, **plan)
        if result.failed or result.non_2xx:
            raise BenchmarkError(f"wrong responses under load: {result}")
        times = [each.latency / 1000 for each in result.samples() if each.start >= LEAD_IN]
        cuts = quantiles(times, n=100, method="inclusive")
        return {"p50": cuts[49], "p99": cuts[98]}


def cases(name, title, *, hashes):
    measure = Latency(hashes=hashes)
    return [
        Case(f"{name}_{figure}", words, measure, SERVER, PEERS, figure=figure, rounds=5)
        for figure, words in [("p50", title), ("p99", "the same, at the 99th percentile")]
    ]


LATENCY_CASES = [
    *cases("latency", "median latency, at half the slowest peer's capacity", hashes=False),
    *cases("latency_hashing", "the median, while four hashes fill the pool", hashes=True),
]
