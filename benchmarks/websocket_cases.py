"""The cases on a WebSocket echo server, which prints its port as the HTTP servers do."""

import random
import time
from contextlib import ExitStack
from functools import cache, partial

from websockets.frames import Frame, Opcode

from benchmarks.launch import node, ours, python
from benchmarks.model import KERNEL, KIB, BenchmarkError, Case, Peer
from benchmarks.report import Faster
from benchmarks.servers import serving

HANDSHAKE = (
    b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


@cache
def make_frames(size, is_text):
    """A client's frame, and the echo that is due."""
    payload = bytes(random.Random(0).choices(b"etaoin shrdlu", k=size))
    frame = Frame(Opcode.TEXT if is_text else Opcode.BINARY, payload)
    return frame.serialize(mask=True), frame.serialize(mask=False)


def open_websocket(server, stack):
    connection = stack.enter_context(server.connect())
    reader = stack.enter_context(connection.makefile("rb"))
    connection.sendall(HANDSHAKE)
    if not (status := reader.readline()).startswith(b"HTTP/1.1 101"):
        raise BenchmarkError(f"the handshake was refused: {status!r}")
    while reader.readline().strip():
        pass
    return connection, reader


def exchange(clients, sent, due, seconds):
    """Sends on every connection, then checks every echo, for that long. Returns how many times."""
    count, end = 0, time.monotonic() + seconds
    while not count or time.monotonic() < end:
        for connection, _ in clients:
            connection.sendall(sent)
        if any(reader.read(len(due)) != due for _, reader in clients):
            raise BenchmarkError("a wrong echo")
        count += len(clients)
    return count


def cpu_per_echo(command, effort, *, size, is_text=False, connections=64, depth=1):
    """Seconds of the server's CPU, with `depth` messages in flight on each connection."""
    sent, due = (frame * depth for frame in make_frames(size, is_text))
    with serving(command) as server, ExitStack() as stack:
        clients = [open_websocket(server, stack) for _ in range(connections)]
        yield from server.cpu_for_each(
            effort, lambda seconds: exchange(clients, sent, due, seconds) * depth
        )


def case(name, title, style="event", **options):
    peers = [
        Peer("websockets on uvloop", python("websockets_echo.py"), Faster(1)),
        Peer("aiohttp on uvloop", python("aiohttp_echo.py")),
        Peer("picows on uvloop", python("picows_echo.py", needs="picows")),
        Peer("ws on Node", node("websocket_echo.js")),
    ]
    measure = partial(cpu_per_echo, **options)
    return Case(name, title, measure, ours("ws_echo.py", style), peers, remains=KERNEL)


WEBSOCKET_CASES = [
    case("websocket_small", "server CPU to echo 64 bytes of text", size=64, is_text=True),
    case("websocket_iterate", "the same, by `async for`", "iterate", size=64, is_text=True),
    case("websocket_burst", "the same, 16 at a time, by event", size=64, is_text=True, depth=16),
    case("websocket_16k", "to echo 16 KiB of binary", size=16 * KIB),
    case("websocket_1m", "the same, of 1 MiB", size=1024 * KIB, connections=4),
    case("websocket_1m_text", "the same, of text", size=1024 * KIB, is_text=True, connections=4),
]
