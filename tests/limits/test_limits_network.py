"""WebSockets, the HTTP client, net and tls."""

import asyncio
import contextlib
import gzip
import socket
import struct
from pathlib import Path

import pytest
from asgi_support import hello, serving
from client_tools import SILENCE, Mock, body_of, reply
from holdings import find_socket
from limits_tools import check_deadline, check_pause, unread_of
from on_the_loop import turns, until
from raw_websocket import BINARY, CLOSE, PING, connecting, frame, pair, raw_client

import pynodeloop as node
from pynodeloop import http, https, net, tls
from pynodeloop.events import once

pytestmark = pytest.mark.node
DAY = 86_400_000
SIDES = pytest.mark.parametrize("side", ["server", "client"])


@pytest.mark.limit("websocket: a message")
@SIDES
async def test_a_message(default, side):
    async with pair(side) as (ws, peer):
        ws.on("error", lambda: None)
        arrived = once(ws, "message")
        await peer.send(peer.frame(BINARY, length=default))
        await peer.send(bytes(default))
        assert len((await arrived)[0]) == default
        await peer.send(peer.frame(BINARY, b"x", fin=False) + peer.frame(0, length=default))
        assert await peer.read_frame() == (CLOSE, (1009).to_bytes(2))


@pytest.mark.limit("websocket: the client's opening handshake")
async def test_an_opening_handshake(node_clock, default):
    async with connecting() as (ws, _):
        errors = []
        ws.on("error", errors.append)
        await check_deadline(node_clock, default, lambda: errors)
        assert isinstance(errors[0], TimeoutError)


@pytest.mark.limit("websocket: the closing handshake")
@SIDES
async def test_a_closing_handshake(node_clock, default, side):
    async with pair(side) as (ws, _):
        ws.close()
        await check_deadline(node_clock, default, lambda: ws.ready_state == ws.CLOSED)


@pytest.mark.limit("websocket: messages that nothing has taken")
@pytest.mark.parametrize("by_size", [False, True])
async def test_messages_that_nothing_has_taken(default, by_size):
    size, count = default
    inside = frame(BINARY, bytes(size - 1)) if by_size else frame(BINARY, b"x") * (count - 1)
    async with pair("server") as (_, peer):
        await check_pause(peer, inside, frame(BINARY, b"x"))


@pytest.mark.limit("websocket: output that waits for a server's client")
async def test_output_that_waits(default):
    async with pair("server") as (ws, peer):
        ws.on("message", lambda: None)
        while ws.buffered_amount < default - 2000:
            ws.send(bytes(1000))
            await turns(2)
        await peer.send(frame(BINARY))
        await until(lambda: unread_of(peer) == 0)
        await turns()
        for _ in range(2**14):  # so that the kernel cannot take it after all
            ws.send(bytes(1000))
        await check_pause(peer, b"", frame(BINARY))


@pytest.mark.limit("websocket: output that you send without drain")
async def test_output_without_drain_is_kept():
    async with pair("server") as (ws, peer):
        for _ in range(32):
            ws.send(bytes(2**20))
        assert [len((await peer.read_frame())[1]) for _ in range(32)] == [2**20] * 32


@pytest.mark.limit("websocket: a ping or a pong; a close's reason")
async def test_control_frames(default):
    payload, reason = default
    async with pair("server") as (ws, peer):
        for send, size in [(ws.ping, payload), (ws.pong, payload)]:
            with pytest.raises(ValueError, match=str(size)):
                send(bytes(size + 1))
        with pytest.raises(ValueError, match=str(reason)):
            ws.close(1000, "a" * (reason + 1))
        ws.ping(bytes(payload))
        ws.close(1000, "a" * reason)
        assert await peer.read_frame() == (PING, bytes(payload))
        assert await peer.read_frame() == (CLOSE, b"\x03\xe8" + b"a" * reason)


@pytest.mark.limit("HTTP client: silence, under fetch")
async def test_silence_under_fetch(node_clock, default):
    async with Mock(SILENCE) as server:
        fetching = asyncio.ensure_future(node.fetch(server.url))
        await check_deadline(node_clock, default, fetching.done)
        assert isinstance(fetching.exception(), TimeoutError)


@pytest.mark.limit("HTTP client: silence, under request and get")
async def test_silence_under_get(node_clock, default):
    async with Mock(SILENCE) as server:
        patient, errors = http.get(server.url), []
        for request in (patient, http.get(server.url, timeout=1000)):
            request.on("error", errors.append)
        await check_deadline(node_clock, 1000, lambda: errors)
        await node_clock.tick(default or DAY)
        assert list(map(type, errors)) == [TimeoutError]
        patient.destroy()


@pytest.mark.limit("HTTP client: a response's head, and its trailers")
@pytest.mark.parametrize("in_trailers", [False, True])
async def test_a_responses_head(default, in_trailers):
    def response(size):
        if in_trailers:
            start = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n"
            return start + b"A: %b\r\n\r\n" % (b"a" * (size - 7))
        return reply(b"", "A: " + "a" * (size - len(reply(b"", "A: "))))

    async with Mock(response(default), response(default + 1)) as server:
        assert await body_of(http.get(server.url)) == b""
        with pytest.raises(ValueError, match="larger than") as caught:
            await body_of(http.get(server.url))
        assert caught.value.code == "HPE_HEADER_OVERFLOW"


@pytest.mark.limit("HTTP client: a response's content codings")
async def test_content_codings(default):
    def response(count):
        data = b"inside"
        for _ in range(count):
            data = gzip.compress(data)
        return reply(data, "Content-Encoding: " + ", ".join(["gzip"] * count))

    async with Mock(response(default), response(default + 1)) as server:
        assert await (await node.fetch(server.url)).text() == "inside"
        with pytest.raises(ValueError, match="codings") as caught:
            await (await node.fetch(server.url)).text()
        assert caught.value.code == "ERR_FETCH_TOO_MANY_CODINGS"


@pytest.mark.limit("agents: idle sockets in a pool")
async def test_idle_sockets(default):
    async with http.create_server(lambda req, res: res.end()).listen(0) as server:
        url = f"http://127.0.0.1:{server.address().port}"
        with http.Agent(idle_timeout=DAY) as agent:
            await asyncio.gather(*(body_of(http.get(url, agent=agent)) for _ in range(default + 1)))
            assert list(map(len, agent.free_sockets.values())) == [default]


@pytest.mark.limit("agents: a socket's idle time")
async def test_a_sockets_idle_time(node_clock, default):
    async with Mock(reply()) as server, http.Agent() as agent:
        await body_of(http.get(server.url, agent=agent))
        await check_deadline(node_clock, default, lambda: not agent.free_sockets)


@pytest.mark.limit("agents: TLS sessions kept for resuming")
async def test_tls_sessions(default, credentials, ca):
    def answer(req, res):
        res.end(str(req.socket.is_session_reused()))

    async def is_resumed(number):
        return await body_of(https.get(url, agent=agent, servername=f"{number}.site.test"))

    async with https.create_server(answer, **credentials("*.site.test")).listen(0) as server:
        url = f"https://127.0.0.1:{server.address().port}"
        with https.Agent(ca=ca, keep_alive=False) as agent:
            for number in range(default + 1):
                assert await is_resumed(number) == b"False"
            assert [await is_resumed(1), await is_resumed(0)] == [b"True", b"False"]


@contextlib.asynccontextmanager
async def listening(row, **options):
    if row.startswith("net"):
        async with net.create_server().listen(0, "127.0.0.1", **options) as server:
            yield server.address().port
            server.close_all_connections()
    else:
        async with serving(hello, **options) as site:
            yield site.port


def queue_of(port):
    """How many connections wait, and how many may, as Linux tells for a listener."""

    def listens_there(each):
        is_listener = each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        return is_listener and each.getsockname()[1:2] == (port,)

    with find_socket(listens_there) as listener:
        info = listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 32)
    return struct.unpack_from("II", info, 24)


@pytest.mark.limit(
    "net: connections that wait to be accepted",
    "pynodeloop serve: connections that wait to be accepted",
)
async def test_the_backlog(row, default):
    most = int(Path("/proc/sys/net/core/somaxconn").read_text())
    async with listening(row) as port:
        assert queue_of(port) == (0, min(default, most))
    async with listening(row, backlog=3) as port:
        with contextlib.ExitStack() as stack:
            for _ in range(4):  # Linux lets one more in
                stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            while queue_of(port)[0] < 4:
                pass
            with pytest.raises(TimeoutError):
                socket.create_connection(("127.0.0.1", port), timeout=0.05)


@pytest.mark.limit("net: a socket's silence", "tls: the handshake of a client")
async def test_a_sockets_silence(row, node_clock, default):
    connect = net.connect if row.startswith("net") else tls.connect
    with socket.create_server(("127.0.0.1", 0)) as mute:
        place, timeouts = (mute.getsockname()[1], "127.0.0.1"), []
        clients = connect(*place), connect(*place, timeout=1000)
        for client in clients:
            client.on("timeout", lambda client=client: timeouts.append(client))
        await check_deadline(node_clock, 1000, lambda: timeouts)
        await node_clock.tick(default or DAY)
        assert timeouts == [clients[1]]
        for client in clients:
            assert not client.destroyed
            client.destroy()


@pytest.mark.limit("net: an attempt to connect to one address")
async def test_an_attempt_to_connect(node_clock, default):
    def lookup(host, family, callback, **_):
        node.next_tick(callback, None, [("127.0.0.2", 4), ("127.0.0.1", 4)])

    async with net.create_server(lambda peer: peer.resume()).listen(0, "127.0.0.1") as server:
        port = server.address().port
        with (
            socket.create_server(("127.0.0.2", port), backlog=0),
            socket.create_connection(("127.0.0.2", port)),  # fills the queue
        ):
            client = net.connect(port, "site.test", lookup=lookup)
            await check_deadline(node_clock, default, lambda: server.connections)
            client.destroy()


@pytest.mark.limit("net: a Unix socket's path")
async def test_a_unix_sockets_path(default, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with net.create_server(lambda peer: peer.end()).listen(path="a" * default):
        await once(net.connect(path="a" * default).resume(), "close")
        with pytest.raises(OSError, match="too long"):
            await once(net.connect(path="a" * (default + 1)), "connect")
    with pytest.raises(OSError, match="too long"):
        await net.create_server().listen(path="a" * (default + 1))


@pytest.mark.limit("net: a host's name")
async def test_a_hosts_name(default):
    asked = []
    net.connect(1, "a" * default, lookup=lambda host, *_, **__: asked.append(host)).destroy()
    assert asked == ["a" * default]
    with pytest.raises(ValueError, match="host"):
        net.connect(1, "a" * (default + 1), lookup=print)


@pytest.mark.limit("tls: the handshake of a tls server")
async def test_a_servers_handshake(node_clock, credentials, default):
    async with tls.create_server(**credentials()).listen(0, "127.0.0.1") as server:
        errors = []
        server.on("tlsClientError", lambda error: errors.append(error.code))
        with raw_client(server.address().port):
            await check_deadline(node_clock, default, lambda: server.connections == 0)
        assert errors == ["ERR_TLS_HANDSHAKE_TIMEOUT"]


@pytest.mark.limit("tls: an ALPN protocol's name")
async def test_an_alpn_name(default, credentials, ca):
    names = ["a" * default]
    server = tls.create_server(lambda peer: peer.end(), alpn_protocols=names, **credentials())
    async with server.listen(0):
        client = tls.connect(server.address().port, ca=ca, alpn_protocols=names)
        await once(client, "secureConnect")
        assert [client.resume().alpn_protocol] == names
    with pytest.raises(ValueError, match="alpn_protocols"):
        tls.create_server(alpn_protocols=["a" * (default + 1)], **credentials())
