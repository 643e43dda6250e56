"""The same ASGI apps on our server, on uvicorn with uvloop and httptools, and on Granian."""

from dataclasses import replace
from functools import partial

from benchmarks import express_cases, servers, websocket_cases, workloads
from benchmarks.launch import libuv, python
from benchmarks.model import FLOOR, Baseline, Case, Peer
from benchmarks.report import AtMost, Faster, SmallerShare

ALONE = "FastAPI with no server"


def case(name, title, measure, arguments, target, *more_peers, unit="s", remains=""):
    def program(server):
        return python("asgi_server.py", server, *arguments.split())

    peers = [Peer(peer, program(peer.lower()), target) for peer in ("uvicorn", "Granian")]
    peers += more_peers
    return Case(f"asgi_{name}", title, measure, program("pynodeloop"), peers, unit, remains=remains)


def fastapi_case(name, title, body, expected):
    def measure(command, effort):
        if "alone" in command:
            return workloads.per_operation(command, effort, batch=500, clock="cpu")
        request = {"path": "/", "expected": expected, "posts": bool(body), "express": False}
        return express_cases.cpu_per_request(command, effort, **request)

    alone = Baseline(ALONE, python("asgi_server.py", "alone", "fastapi", body))
    served = case(f"fastapi_{name}", title, measure, "fastapi", SmallerShare(2), alone)
    return replace(served, floor=ALONE, remains="FastAPI, and the kernel with cold caches")


# fmt: off
ASGI_CASES = [
    case("raw", "server CPU for a request to a raw ASGI app", servers.cpu_per_request, "raw",
         Faster(2), Baseline(FLOOR, libuv("hello.c")),
         remains="the kernel, asyncio's Task and ASGI's dicts"),
    case("access_log", "the same, with the access log", servers.cpu_per_request, "raw log",
         Faster(2)),
    fastapi_case("hello", "a FastAPI hello", "", b'{"hello":"world"}'),
    fastapi_case("post", "a validated JSON POST", express_cases.ORDER, express_cases.RECEIPT),
    case("websocket", "a WebSocket echo of 64 bytes",
         partial(websocket_cases.cpu_per_echo, size=64, is_text=True), "echo", Faster(2),
         remains="the kernel, asyncio's Future and the session's Python"),
    case("memory_connection", "an idle keep-alive connection", servers.memory_per_connection,
         "raw", AtMost(2048), unit="B"),
]
# fmt: on
