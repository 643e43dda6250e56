"""The HTTP server and `pynodeloop serve`."""

import asyncio
import contextlib
import socket

import pytest
from asgi_support import hello, serving
from http_sites import AsgiSite, NodeSite
from limits_tools import check_deadline, check_pause
from on_the_loop import turns, until
from raw_http import CHUNKED, Client, post, request
from raw_websocket import BINARY, CLOSE, PING, PONG, frame, handshake, raw_client

from pynodeloop import asgi, https

pytestmark = pytest.mark.node
DAY = 86_400_000


@pytest.fixture
async def start(row):
    """Starts the row's kind of server, with options of that kind."""

    async def start(**options):
        if row.startswith("HTTP server"):
            await (site := NodeSite()).start(**options)
            site.http = site.server
            stack.callback(lambda: site.server.close().close_all_connections())
        else:
            site = AsgiSite()
            site.server = await asgi.Server(site.answer, port=0, lifespan="off", **options).start()
            site.http = site.server._http
            stack.push_async_callback(site.server.close, force=True)
        stack.callback(site.proceed.set)
        address = "127.0.0.1", site.server.address().port
        site.connect = lambda: stack.enter_context(contextlib.closing(Client(address)))
        return site

    async with contextlib.AsyncExitStack() as stack:
        yield start


@pytest.mark.limit(
    "HTTP server: the wait for a whole head, with any TLS handshake",
    "pynodeloop serve: the wait for a whole head",
)
async def test_the_wait_for_a_head(start, node_clock, default):
    site = await start()
    slow, silent = site.connect(), site.connect()
    await slow.send(request()[:-1])
    await check_deadline(node_clock, default, slow.has_input)
    assert ((await slow.response()).status, await silent.rest()) == (408, b"")


@pytest.mark.limit("HTTP server: the wait for a whole head, with any TLS handshake")
async def test_the_wait_for_a_handshake(node_clock, credentials, default):
    async with https.create_server(**credentials()).listen(0, "127.0.0.1") as server:
        with raw_client(server.address().port) as client:
            await client.send(b"\x16\x03\x01")
            await check_deadline(node_clock, default, lambda: server.connections == 0)


@pytest.mark.limit(
    "HTTP server: the time from the head to the end of the body",
    "pynodeloop serve: the time from the head to the end of the body",
)
async def test_the_wait_for_a_body(start, node_clock, default):
    client = (await start()).connect()
    await client.send(post("/echo", body=b"body")[:-1])
    if default is None:
        await node_clock.tick(DAY)
        assert (await client.ask(b"y")).body == b"body"
        client = (await start(timeout_request=2)).connect()
        await client.send(post("/echo", body=b"body")[:-1])
    await check_deadline(node_clock, default or 2000, client.has_input)
    assert (await client.response()).status == 408


@pytest.mark.limit(
    "HTTP server: the wait between requests", "pynodeloop serve: the wait between requests"
)
async def test_the_wait_between_requests(start, node_clock, default):
    client = (await start()).connect()
    await client.ask(request())
    await check_deadline(node_clock, default, client.has_input)
    assert await client.rest() == b""


@pytest.mark.limit(
    "HTTP server: the wait for a client to read any of its output, after an upgrade too",
    "pynodeloop serve: the wait for a client to read any of its output",
)
async def test_a_slow_reader_is_served_and_a_stalled_one_is_cut_off(start, node_clock, default):
    site = await start()
    client = site.connect()
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    await client.send(request("/blocks?count=1000000"))
    for _ in range(3):
        await client.skip(2**19)
        await turns()
        await node_clock.tick(default - 1)
        assert site.http.connections == 1
    assert isinstance(await site.ended.get(), OSError)
    with pytest.raises(ConnectionResetError):
        await client.rest()


@pytest.mark.limit(
    "HTTP server: the wait for a client to read any of its output, after an upgrade too"
)
async def test_the_wait_for_a_reader_ends_with_the_output_and_outlasts_an_upgrade(
    start, node_clock, default
):
    site, sockets = await start(), []
    site.http.on("upgrade", lambda req, peer: sockets.append(peer.on("error", lambda: None)))
    client = site.connect()
    await client.send(handshake())
    await until(lambda: sockets)
    sockets[0].write(bytes(2**24))
    await client.skip(2**24)
    await node_clock.tick(default * 3)
    assert not sockets[0].destroyed
    sockets[0].write(bytes(2**26))
    while not sockets[0].destroyed:
        await node_clock.tick(default)
    assert sockets[0].errored.code == "ETIMEDOUT"


@pytest.mark.limit("HTTP server: silence in both directions, except between requests")
async def test_silence(start, node_clock):
    client = (await start(timeout=1000)).connect()
    await client.ask(request())
    await node_clock.tick(2000)
    await client.send(request("/wait"))
    await check_deadline(node_clock, 1000, client.has_input)
    assert await client.rest() == b""


@pytest.mark.limit("HTTP server: a head, and trailers", "pynodeloop serve: a head")
async def test_the_size_of_a_head(start, default):
    def trailers(size):
        return post("/echo", CHUNKED, body=b"0\r\nA: %b\r\n\r\n" % (b"a" * (size - 7)))

    site, padding = await start(), "a" * (default - len(request("/hello", "A: ")))
    for message, status in [
        (request("/hello", f"A: {padding}"), 200),
        (request("/hello", f"A: {padding}a"), 431),
        (request("/" + "a" * default), 414),
        (trailers(default), 200),
        (trailers(default + 1), 431),
    ]:
        assert (await site.connect().ask(message)).status == status


@pytest.mark.limit("HTTP server: pipelined input that waits its turn")
async def test_pipelined_input(start, default):
    client = (await start()).connect()
    await check_pause(client, request("/wait") + b"x" * (default - 1), b"x")


@pytest.mark.limit("HTTP server: the wait for the client to close after a last response")
async def test_the_wait_for_a_close(start, node_clock, default):
    site = await start()
    assert (await site.connect().ask(b"?\r\n")).status == 400
    await check_deadline(node_clock, default, lambda: site.http.connections == 0)


@pytest.mark.limit("pynodeloop serve: a body that the app has yet to receive")
async def test_a_body_that_waits_for_the_app(start, default):
    """What is read after the pause waits as pipelined input does, and up to the same size."""
    site = await start()
    client = site.connect()
    await client.send(post("/digest", "Content-Length: 1000000") + bytes(default - 1))
    await turns()
    await client.send(b"x")
    await turns()
    await check_pause(client, bytes(default - 1), b"x")


@pytest.mark.limit("pynodeloop serve: a connection's age")
async def test_a_connections_age(start, node_clock):
    """Up to a tenth is taken off."""
    client = (await start(limit_connection_max_age=10)).connect()
    await client.ask(request())
    for step, persistence in [(8999, "keep-alive"), (1002, "close")]:
        await node_clock.tick(step)
        assert (await client.ask(request())).get("connection") == persistence


@pytest.mark.limit("pynodeloop serve: requests at a shutdown")
@pytest.mark.parametrize("reload", [False, True])
async def test_requests_at_a_shutdown(start, node_clock, monkeypatch, default, reload):
    monkeypatch.delenv("PYNODELOOP_SHUTDOWN_TIMEOUT", raising=False)
    site = await start(reload=reload)
    await site.connect().send(request("/wait"))
    await site.begun.get()
    closing = asyncio.ensure_future(site.server.close())
    await check_deadline(node_clock, default[reload], closing.done)


@pytest.mark.limit("pynodeloop serve: the wait for those that were cancelled")
async def test_a_request_that_outlasts_its_cancellation(node_clock, default):
    async def app(scope, receive, send):
        await hello(scope, receive, send)
        with contextlib.suppress(asyncio.CancelledError):
            await released.wait()
        await released.wait()

    released = asyncio.Event()
    async with serving(app) as site:
        await site.ask(request())
        closing = asyncio.ensure_future(site.server.close(force=True))
        await check_deadline(node_clock, default, closing.done)
        released.set()


@pytest.mark.limit("pynodeloop serve: the lifespan's start-up")
async def test_a_slow_start_up(node_clock):
    async def app(scope, receive, send):
        await asyncio.sleep(DAY / 1000)
        for _ in range(2):
            await send({"type": (await receive())["type"] + ".complete"})

    async with serving(app, lifespan="on"):
        assert node_clock.elapsed == DAY


@pytest.mark.limit("pynodeloop serve: one address in X-Forwarded-For")
async def test_a_forwarded_address(default):
    async def app(scope, receive, send):
        clients.append(scope["client"][0])
        await hello(scope, receive, send)

    clients = []
    async with serving(app) as site:
        for size in (default, default + 1):
            await site.ask(request("/", "X-Forwarded-For: " + "a" * size))
    assert clients == ["a" * default, "127.0.0.1"]


@contextlib.asynccontextmanager
async def websocket_to(then, **options):
    """A raw peer of an app that accepts, and awaits `then(receive, send)`."""

    async def app(scope, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        await then(receive, send)

    async with serving(app, **options) as site:
        with raw_client(site.port) as peer:
            assert (await peer.ask(handshake())).status == 101
            peer.server = site.server._http
            yield peer
        await site.server.close(force=True)


async def tell_sizes(receive, send):
    while data := (await receive()).get("bytes"):
        await send({"type": "websocket.send", "bytes": b"%d" % len(data)})


@pytest.mark.limit("pynodeloop serve: a WebSocket message")
async def test_a_websocket_message(default):
    async with websocket_to(tell_sizes) as peer:
        await peer.send(frame(BINARY, length=default) + bytes(default))
        assert await peer.read_frame() == (BINARY, b"%d" % default)
        await peer.send(frame(BINARY, length=default + 1))
        assert await peer.read_frame() == (CLOSE, (1009).to_bytes(2))


@pytest.mark.limit("pynodeloop serve: WebSocket messages that the app has yet to receive")
@pytest.mark.parametrize("by_size", [False, True])
async def test_websocket_messages_that_wait_for_the_app(default, by_size):
    count, size = default
    inside = frame(BINARY, bytes(size - 1)) if by_size else frame(BINARY, b"x") * (count - 1)
    async with websocket_to(lambda *_: asyncio.Event().wait()) as peer:
        await check_pause(peer, inside, frame(BINARY, b"x"))


@pytest.mark.limit("pynodeloop serve: the time between pings; silence after one")
async def test_pings(node_clock, default):
    interval, patience = default
    async with websocket_to(tell_sizes) as peer:
        await check_deadline(node_clock, interval, peer.has_input)
        assert await peer.read_frame() == (PING, b"")
        await peer.send(frame(PONG))
        assert await peer.read_frame() == (PING, b"")
        await check_deadline(node_clock, patience, peer.has_input)
        assert (await peer.read_frame())[1][:2] == (1011).to_bytes(2)


@pytest.mark.limit("pynodeloop serve: a WebSocket's closing handshake")
async def test_a_closing_handshake(node_clock, default):
    async with websocket_to(lambda _, send: send({"type": "websocket.close"})) as peer:
        assert (await peer.read_frame())[0] == CLOSE
        await check_deadline(node_clock, default, lambda: peer.server.connections == 0)
