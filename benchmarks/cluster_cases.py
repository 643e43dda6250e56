"""A cluster of two workers. A response names its worker's process in `X-Worker`."""

import re
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import wrk
from benchmarks.launch import node, ours
from benchmarks.model import Baseline, Case, Peer
from benchmarks.report import AtMost, Faster
from benchmarks.servers import Server, ask, serving

CONNECTIONS = 64
ROUNDS = "20000"  # of a Python loop, which take about a millisecond


class Cluster(Server):
    def cpu_time(self):
        """Of the primary and its workers."""
        workers = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        return sum(Server(int(pid), self.port).cpu_time() for pid in [self.pid, *workers])


@contextmanager
def clustered(command):
    """Workers end by themselves once their primary has been killed."""
    with serving(command, pinned=False) as server:
        yield Cluster(server.pid, server.port)


def unevenness(command, effort):
    with clustered(command) as server, ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(CONNECTIONS)]
        held = Counter(re.search(rb"X-Worker: (\d+)", ask(each))[1] for each in connections)
        return max(held.values()) - CONNECTIONS // 2


def cpu_per_connection(command, effort):
    with clustered(command) as server:
        with server.connect() as connection:
            ask(connection)
        yield from server.cpu_under_wrk(effort, lua='wrk.headers["Connection"] = "close"')


def time_per_request(command, effort):
    """In long turns, as the kernel takes a while to part workers that woke on one core."""
    with clustered(command) as server, wrk.paused(server.url) as load:
        load(0)
        while True:
            server.settle()
            started, count = time.perf_counter(), load(10 * effort.load)
            server.settle()
            yield (time.perf_counter() - started) / count


ROUND_ROBIN = node("clustered.js", "2")
DIRECT = Peer("Node's, with SCHED_NONE", node("clustered.js", "2", "none"))

CLUSTER_CASES = [
    Case(
        "cluster_balance",
        "of 64 connections to two workers, how many the fuller has over half",
        unevenness,
        ours("clustered.py", "2", "0"),
        [Peer("Node's cluster", ROUND_ROBIN, AtMost(2)), DIRECT],
        unit="count",
    ),
    Case(
        "cluster_connection",
        "CPU of all processes for a request on a new connection",
        cpu_per_connection,
        ours("clustered.py", "2", "0"),
        [Peer("Node's cluster", ROUND_ROBIN, Faster(2)), DIRECT],
    ),
    Case(
        "cluster_scaling",
        "time for a request that computes in Python, with two workers",
        time_per_request,
        ours("clustered.py", "2", ROUNDS),
        [Baseline("one worker", ours("clustered.py", "1", ROUNDS), Faster(1.8))],
        rounds=5,
    ),
]
