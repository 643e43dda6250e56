"""The same ASGI apps on our server, on uvicorn with uvloop and httptools, and on Granian."""

from functools import partial

from benchmarks import express_cases, servers, websocket_cases
from benchmarks.launch import libuv, python
from benchmarks.model import FLOOR, Case, Peer
from benchmarks.report import AtMost, Faster

FASTAPI = partial(express_cases.cpu_per_request, path="/", express=False)


def case(name, title, measure, arguments, target, *more_peers, unit="s"):
    def program(server):
        return python("asgi_server.py", server, *arguments.split())

    peers = [Peer(peer, program(peer.lower()), target) for peer in ("uvicorn", "Granian")]
    return Case(f"asgi_{name}", title, measure, program("pynodeloop"), [*peers, *more_peers], unit)


# fmt: off
ASGI_CASES = [
    case("raw", "server CPU for a request to a raw ASGI app", servers.cpu_per_request, "raw",
         Faster(2), Peer(FLOOR, libuv("hello.c"))),
    case("access_log", "the same, with the access log", servers.cpu_per_request, "raw log",
         Faster(2)),
    case("fastapi_hello", "a FastAPI hello", partial(FASTAPI, expected=b'{"hello":"world"}'),
         "fastapi", Faster(1)),
    case("fastapi_post", "a validated JSON POST",
         partial(FASTAPI, expected=express_cases.RECEIPT, posts=True), "fastapi", Faster(1)),
    case("websocket", "a WebSocket echo of 64 bytes",
         partial(websocket_cases.cpu_per_echo, size=64, is_text=True), "echo", Faster(2)),
    case("memory_connection", "an idle keep-alive connection", servers.memory_per_connection,
         "raw", AtMost(2048), unit="B"),
]
# fmt: on
