"""The cases on the hello server: its speed, and what it holds and uses while idle."""

from functools import partial

from benchmarks import servers
from benchmarks.launch import bun, libuv, node, ours, python
from benchmarks.model import FLOOR, KIB, MIB, Baseline, Case, Peer
from benchmarks.report import AT_THE_FLOOR, AtMost, Faster

UVICORN = Peer("uvicorn", python("uvicorn_hello.py"))


def server(name, title, measure, target=None, *peers, handler="plain", **options):
    scripts = [
        Peer("Node", node("hello.js", handler), target),
        Peer("Bun", bun("hello.js", handler)),
    ]
    return Case(name, title, measure, ours("hello.py", handler), [*scripts, *peers], **options)


def floor(target=None):
    return Baseline(FLOOR, libuv("hello.c"), target)


# fmt: off
HELLO_CASES = [
    server("http_hello", "server CPU for a request, 64 connections",
           servers.cpu_per_request, Faster(2), floor(AT_THE_FLOOR),
           remains="the kernel; the rest is parsing, two streams and the handler"),
    server("http_pipelined", "the same, 16 pipelined",
           partial(servers.cpu_per_request, depth=16), Faster(5), floor()),
    server("http_async", "the same, one at a time, with an async handler",
           servers.cpu_per_request, None, floor(), UVICORN, handler="async",
           remains="the kernel, and asyncio's Task"),
]

FOOTPRINT_CASES = [
    server("memory_connection", "an idle keep-alive connection, of 10,000",
           servers.memory_per_connection, AtMost(2 * KIB), UVICORN, unit="B"),
    server("memory_server", "a hello server's resident memory, after load",
           servers.memory_after_load, AtMost(25 * MIB), UVICORN, unit="B"),
    server("idle_cpu", "an idle server's CPU, each second", servers.idle_cpu, AtMost(0), UVICORN,
           rounds=1),
]
# fmt: on
