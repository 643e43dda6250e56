"""What tracing costs a server, and how long a large trace takes to use."""

from benchmarks import servers
from benchmarks.launch import ours, output_of, python
from benchmarks.model import QUICK, Baseline, Case
from benchmarks.report import AtMost, WithinFactor


def hello(name, title, factor):
    peer = Baseline("itself, untraced", ours("hello.py", "plain"), WithinFactor(factor))
    return Case(
        f"trace_{name}", title, servers.cpu_per_request, ours("traced_hello.py", name), [peer]
    )


def time_for_a_million(command, effort, *, size=1_000_000):
    return float(output_of([*command, str(2000 if effort is QUICK else size)]))


def large(name, title, seconds):
    peer = Baseline("reading the events alone", python("large_trace.py", "read"), AtMost(seconds))
    program = python("large_trace.py", name)
    return Case(f"trace_{name}", title, time_for_a_million, program, [peer], rounds=1)


TRACE_CASES = [
    hello("off", "server CPU for a request, once tracing has been on and is off again", 1.01),
    hello("watch", "the same, under `trace.watch()`", 1.02),
    hello("record", "the same, under `trace.record()`", 1.10),
    large("save", "a trace of a million events, saved", 2),
    large("frame", "the same, made a frame", 2),
    large("plot", "the same, plotted and drawn", 5),
]
