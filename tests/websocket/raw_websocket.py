"""A WebSocket peer that can break every rule, and what the tests of this directory share."""

import asyncio
import base64
import contextlib
import hashlib
import socket

from raw_http import Client

import pynodeloop as node
from pynodeloop.events import once
from pynodeloop.websocket import WebSocket, WebSocketServer

MORE, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
KEY = "dGhlIHNhbXBsZSBub25jZQ=="  # the example of RFC 6455 1.3
MASK = b"\x01\x82\x33\xf4"

# The frames, as (opcode, payload, options); the close code; the error's code.
VIOLATIONS = [
    ([(TEXT, b"a", {"bits": 0x40})], 1002, "UNEXPECTED_RSV_1"),
    ([(TEXT, b"a", {"bits": 0x20})], 1002, "UNEXPECTED_RSV_2_3"),
    ([(PING, b"a", {"bits": 0x10})], 1002, "UNEXPECTED_RSV_2_3"),
    ([(3, b"", {})], 1002, "INVALID_OPCODE"),
    ([(11, b"", {})], 1002, "INVALID_OPCODE"),
    ([(MORE, b"a", {})], 1002, "INVALID_OPCODE"),
    ([(TEXT, b"a", {"fin": False}), (TEXT, b"b", {})], 1002, "INVALID_OPCODE"),
    ([(PING, b"a", {"fin": False})], 1002, "EXPECTED_FIN"),
    ([(PING, b"a" * 126, {})], 1002, "INVALID_CONTROL_PAYLOAD_LENGTH"),
    ([(CLOSE, b"\x03", {})], 1002, "INVALID_CONTROL_PAYLOAD_LENGTH"),
    *(
        ([(CLOSE, code.to_bytes(2), {})], 1002, "INVALID_CLOSE_CODE")
        for code in (999, 1004, 1005, 1006, 1015, 2999, 5000)
    ),
    ([(CLOSE, b"\x03\xe8\xff", {})], 1007, "INVALID_UTF8"),
    ([(TEXT, b"\xed\xa0\x80", {})], 1007, "INVALID_UTF8"),
    ([(TEXT, b"\xc3", {"fin": False}), (MORE, b"", {})], 1007, "INVALID_UTF8"),
    ([(TEXT, b"a", {"width": 2})], 1002, "INVALID_PAYLOAD_LENGTH"),
    # No payload follows these heads, so the limit is kept without one.
    ([(BINARY, b"", {"length": 1001})], 1009, "UNSUPPORTED_MESSAGE_LENGTH"),
    ([(BINARY, b"", {"length": 2**64 - 1})], 1009, "UNSUPPORTED_MESSAGE_LENGTH"),
    (
        [(BINARY, b"a" * 600, {"fin": False}), (MORE, b"", {"length": 401})],
        1009,
        "UNSUPPORTED_MESSAGE_LENGTH",
    ),
]


def xor(data, key):
    stream = (key * (len(data) // 4 + 1))[: len(data)]
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))


def frame(opcode, payload=b"", *, fin=True, masked=True, bits=0, length=None, width=None):
    length = len(payload) if length is None else length
    width = width or (0 if length < 126 else 2 if length < 65536 else 8)
    head = bytes([fin << 7 | bits | opcode, masked << 7 | {0: length, 2: 126, 8: 127}[width]])
    head += length.to_bytes(width) if width else b""
    return head + (MASK + xor(payload, MASK) if masked else payload)


def handshake(start="GET / HTTP/1.1", **changes):
    fields = {"host": "localhost", "connection": "Upgrade", "upgrade": "websocket"}
    fields |= {"sec_websocket_key": KEY, "sec_websocket_version": "13", **changes}
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in fields.items() if value]
    return "\r\n".join([start, *lines, "", ""]).encode()


def url_of(server, path="/", scheme="ws"):
    return f"{scheme}://127.0.0.1:{server.address().port}{path}"


def echo(ws):
    ws.on("message", lambda data: ws.send(data))


def record(ws):
    events = []
    for name in ("open", "message", "ping", "pong", "error", "close"):
        ws.on(name, lambda *args, name=name: events.append((name, *args)))
    return events


async def closed(ws):
    """Unlike `events.once`, it outlasts an "error" event."""
    if ws.ready_state != ws.CLOSED:
        await node.Promise(lambda resolve: ws.once("close", resolve))
    return ws.close_code


class Peer(Client):
    masked = True

    def frame(self, *args, **options):
        return frame(*args, **{"masked": self.masked, **options})

    async def read_frame(self):
        first, second = await self.read(2)
        assert bool(second & 0x80) != self.masked
        width = {126: 2, 127: 8}.get(second & 0x7F)
        length = int.from_bytes(await self.read(width)) if width else second & 0x7F
        self.key = None if self.masked else await self.read(4)
        payload = await self.read(length)
        self.fin = bool(first & 0x80)
        return first & 0x7F, xor(payload, self.key) if self.key else payload


class ServerPeer(Peer):
    masked = False

    def __init__(self, connection):
        self.socket, self.buffer = connection, bytearray()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    async def accept(self, then=b"", **changes):
        self.request_line, self.headers = await self.line(), dict(await self.fields())
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        blank = dict.fromkeys(["host", "sec_websocket_key", "sec_websocket_version"])
        fields = {**blank, "sec_websocket_accept": proof, **changes}
        await self.send(handshake("HTTP/1.1 101 Switching Protocols", **fields) + then)


@contextlib.contextmanager
def raw_client(port):
    with contextlib.closing(Peer(("127.0.0.1", port))) as peer:
        yield peer


@contextlib.asynccontextmanager
async def connecting(*protocols, url="ws://127.0.0.1:{}/", **options):
    """Our client, and the raw server that has yet to answer it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        ws = WebSocket(url.format(listener.getsockname()[1]), protocols, **options)
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
    with connection:
        try:
            yield ws, ServerPeer(connection)
        finally:
            await ws.terminate()


@contextlib.asynccontextmanager
async def pair(side, **options):
    """An open WebSocket of ours, as "client" or "server", and its raw peer."""
    if side == "client":
        async with connecting(**options) as (ws, peer):
            await peer.accept()
            yield await ws, peer
        return
    async with WebSocketServer(port=0, **options) as server:
        with raw_client(server.address().port) as peer:
            accepted = once(server, "connection")
            assert (await peer.ask(handshake())).status == 101
            ws, _ = await accepted
            yield ws, peer
            await ws.terminate()
