"""The cases on the load generator, which loads our hello server, as wrk and ab do."""

import functools
import math
import os
import re
import resource
import socket

from benchmarks import servers, wrk
from benchmarks.launch import COMMAND, ours, output_of
from benchmarks.model import KERNEL, BenchmarkError, Case, Peer
from benchmarks.report import Faster

CONNECTIONS = f"-c{wrk.CONNECTIONS}"
BENCH = [COMMAND, "bench", CONNECTIONS]
AB = ["ab", "-q", CONNECTIONS]
WRK = ["wrk", "-t1", CONNECTIONS]


def load(command):
    """Returns the CPU seconds of the tool and its children, and the number of its responses."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = output_of(command, cpu=max(os.sched_getaffinity(0)))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    count = re.search(r"Complete requests: +(\d+)|(\d+) requests in", output)
    if not count or re.search(r"Failed requests: +[1-9]|Non-2xx|Socket errors", output):
        raise BenchmarkError(f"wrong responses under load: {output}")
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, int(count[1] or count[2])


@functools.cache
def wrk_start_up():
    """wrk takes no count of requests, so it is given a server that never answers."""
    with socket.create_server(("127.0.0.1", 0), backlog=2 * wrk.CONNECTIONS) as silent:
        return load([*WRK, "-d1s", f"http://127.0.0.1:{silent.getsockname()[1]}/"])


def cpu_per_request(command, effort):
    """Seconds of the tool's CPU, without those of its start-up."""
    seconds = math.ceil(effort.load)
    with servers.serving(ours("hello.py", "plain")()) as server:
        while True:
            if command[0] == "wrk":
                (start_up, few), limits = wrk_start_up(), [f"-d{seconds}s"]
            else:
                start_up, few = load([*command, f"-n{wrk.CONNECTIONS}", server.url])
                # After -t, which alone would end ab's run at 50,000 requests.
                limits = [f"-t{seconds}", f"-n{seconds * 1_000_000}"]
            cpu, count = load([*command, *limits, server.url])
            yield (cpu - start_up) / (count - few)


def case(name, title, flags, wrk_flags):
    peers = [
        Peer("wrk", lambda: [*WRK, *wrk_flags], Faster(0.9)),
        Peer("ab", lambda: [*AB, *flags], Faster(1)),
    ]
    return Case(name, title, cpu_per_request, lambda: [*BENCH, *flags], peers, remains=KERNEL)


LOAD_CASES = [
    case("bench_kept", "CPU of `pynodeloop bench` for a request, 64 kept connections", ["-k"], []),
    case("bench_new", "the same, with a connection for each", [], ["-HConnection: close"]),
]
