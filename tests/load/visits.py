"""The kinds of visit in a soak. Each checks every answer, and returns how many came."""

import asyncio
import contextlib
import socket
import struct

import websockets
from raw_http import CHUNKED, CLOSE, Client, post, request
from raw_websocket import BINARY, frame, handshake

RELOAD_CODES = (1001, 1012)


class StreamClient(Client):
    """On asyncio's streams, which bring TLS."""

    def __init__(self, reader, writer):
        self.reader, self.writer, self.buffer = reader, writer, bytearray()

    async def send(self, data):
        self.writer.write(data)
        await self.writer.drain()

    async def receive(self):
        self.buffer += (data := await self.reader.read(2**18))
        return bool(data)


@contextlib.asynccontextmanager
async def connected(port, tls):
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
    try:
        yield StreamClient(reader, writer)
    finally:
        writer.transport.abort()


def any_request(random):
    """Returns it, and the body of its answer. No two have the same target or header names."""
    unique = random.getrandbits(64)
    target, field = f"/echo/{unique}?{unique}", f"X-{unique}: {unique}"
    body = random.randbytes(random.choice([1, 100, 3000, 3000, 100_000]))
    chunks = b"%x\r\n%b\r\n0\r\nSum: 1\r\n\r\n" % (len(body), body)
    return random.choice(
        [
            (request(target, field), target.encode()),
            (request(f"/parts?{unique}"), b"/parts?%d" % unique * 3),
            (post(target, body=body), body + target.encode()),
            (post(target, CHUNKED, body=chunks), body + target.encode()),
        ]
    )


async def check_answers(client, bodies, site):
    """Returns how many came before the server said that it would close, as a reload makes it."""
    for count, body in enumerate(bodies, 1):
        response = await client.response()
        assert (response.status, response.body) == (200, body)
        if response.get("connection") == "close":
            assert site.is_reloaded
            return count, False
    return len(bodies), True


async def converse(client, site, random, most=8):
    for count in range(1, most + 1):
        message, body = any_request(random)
        await client.send(message)
        if (await check_answers(client, [body], site))[1] is False:
            return count
    return most


async def keep_alive(site, port, tls, random):
    async with connected(port, tls) as client:
        return await converse(client, site, random)


async def pipeline(site, port, tls, random):
    targets = [f"/echo/{random.getrandbits(64)}" for _ in range(32)]
    async with connected(port, tls) as client:
        await client.send(b"".join(map(request, targets)))
        return (await check_answers(client, list(map(str.encode, targets)), site))[0]


async def ask_once(site, port, tls, random):
    async with connected(port, tls) as client:
        message = random.choice([request("/echo", CLOSE), request("/echo", version="1.0")])
        assert (await client.ask(message)).body == b"/echo"
        assert await client.rest() == b""
    return 1


async def be_refused(site, port, tls, random):
    message, status = random.choice(
        [(b"?\r\n\r\n", 400), (request("/", "Long: " + "a" * 70_000), 431)]
    )
    async with connected(port, tls) as client:
        assert (await client.ask(message)).status == status
    return 1


def open_websocket(port, tls):
    url = f"{'wss' if tls else 'ws'}://127.0.0.1:{port}/echo"
    return websockets.connect(url, ssl=tls, proxy=None, open_timeout=None, ping_interval=None)


async def echo_once(ws, random):
    data = random.randbytes(random.choice([0, 50, 50, 2000, 70_000]))
    message = random.choice([data, data.hex() + "é"])
    await ws.send(random.choice([message, [message[:9], message[9:]]]))
    assert await ws.recv() == message


async def chat(site, port, tls, random):
    count = 0
    try:
        async with open_websocket(port, tls) as ws:
            while count < 8:
                await echo_once(ws, random)
                count += 1
            await (await ws.ping())
        assert ws.close_code in (1000, *RELOAD_CODES * site.is_reloaded)
    except websockets.ConnectionClosed as end:
        if not (site.is_reloaded and end.rcvd and end.rcvd.code in RELOAD_CODES):
            raise
    except websockets.InvalidStatus as refusal:
        if not (site.is_reloaded and refusal.response.status_code == 503):
            raise
    return count


async def abort(site, port, tls, random):
    """Leaves, with or without a reset, in each state that a connection can be in."""
    message, is_answered = random.choice(
        [
            (b"", False),
            (b"\x16\x03\x01\x02\x00\x01", False),  # the start of a TLS handshake
            (request()[:9], False),
            (post("/echo", body=bytes(1000))[:-1], False),
            (request("/quiet"), False),
            (request("/large"), True),
            (request("/echo") * 3, True),
            (handshake(), False),
            (handshake() + frame(BINARY, bytes(1000), length=500_000), True),
        ]
    )
    async with connected(port, tls if message[:1].isalpha() else None) as client:
        if random.random() < 0.5:
            linger = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            client.writer.get_extra_info("socket").setsockopt(*linger)
        await client.send(message)
        if is_answered:
            assert (await client.head()).status in (200, 101, *[503] * site.is_reloaded)
    return 0


MIX = [keep_alive, keep_alive, pipeline, pipeline, ask_once, be_refused, chat, abort, abort, abort]
