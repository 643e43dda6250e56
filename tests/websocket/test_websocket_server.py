"""WebSocketServer: its handshake, its options, and its life."""

import asyncio
import contextvars

import pytest
from on_the_loop import on_loop, turns
from raw_http import request
from raw_websocket import TEXT, closed, echo, frame, handshake, raw_client, url_of

import pynodeloop as node
from pynodeloop import express, http, https
from pynodeloop.events import once
from pynodeloop.websocket import HandshakeError, WebSocket, WebSocketServer


async def answer_to(data, prepare=lambda server: None, **options):
    async with WebSocketServer(port=0, **options) as server:
        prepare(server)
        with raw_client(server.address().port) as peer:
            return await peer.ask(data)


async def ask(ws, message):
    ws.send(message)
    return (await once(ws, "message"))[0]


@on_loop
async def test_the_handshake_of_the_rfc():
    offer = handshake(sec_websocket_protocol="a, b", sec_websocket_extensions="permessage-deflate")
    assert dict((await answer_to(offer)).fields) == {
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Accept": "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=",
        "Sec-WebSocket-Protocol": "a",
    }


@pytest.mark.parametrize(
    ("data", "status", "words"),
    [
        (handshake("POST /a HTTP/1.1"), 405, b"GET"),
        (handshake("GET /a HTTP/1.1", upgrade="h2c"), 400, b"Upgrade"),
        (handshake("GET /a HTTP/1.1", sec_websocket_key=None), 400, b"Key"),
        (handshake("GET /a HTTP/1.1", sec_websocket_key="c2hvcnQ="), 400, b"Key"),
        (handshake("GET /a HTTP/1.1", sec_websocket_version="8"), 400, b"13"),
        (handshake("GET /a HTTP/1.1", sec_websocket_protocol="a, a"), 400, b"Protocol"),
        (handshake("GET /a HTTP/1.1", sec_websocket_protocol="a b"), 400, b"Protocol"),
        (handshake("GET /ab HTTP/1.1"), 400, b"Bad Request"),
        (handshake("GET /a?b HTTP/1.1"), 101, b""),
        (handshake("GET /a HTTP/1.0"), 426, b"Upgrade Required"),
        (request("/a"), 426, b"Upgrade Required"),
    ],
)
@on_loop
async def test_requests(data, status, words):
    response = await answer_to(data, path="/a")
    assert response.status == status
    assert words in response.body


@on_loop
async def test_a_listener_can_answer_a_bad_handshake():
    def answer(error, socket):
        socket.end(f"HTTP/1.1 418 {error.status_code}\r\nContent-Length: 0\r\n\r\n").destroy_soon()

    response = await answer_to(handshake(upgrade="x"), lambda s: s.on("wsClientError", answer))
    assert (response.status, response.reason) == (418, "400")


async def verify_later(info):
    await node.sleep(1)
    return info.origin == "good"


async def fail_later(info):
    await node.sleep(1)
    raise KeyError("secret")


@pytest.mark.parametrize(
    ("verify", "origin", "status"),
    [
        (lambda info: info.origin == "good" and not info.secure, "good", 101),
        (lambda info: info.req.headers["origin"] == "good", "bad", 401),
        (verify_later, "good", 101),
        (verify_later, "bad", 401),
        (lambda info, done: node.set_immediate(done, True), None, 101),
        (lambda info, done: (done(False, 403, "no", {"X-Why": "so"}), done(True)), None, 403),
        (lambda info, done: done(False, 403, "no", {"X-Why": "a\r\nb: c"}), None, 500),
        (lambda info: {}["secret"], None, 500),
        (fail_later, None, 500),
    ],
)
@on_loop
async def test_verify_client(verify, origin, status, caplog):
    response = await answer_to(handshake(origin=origin), verify_client=verify)
    assert response.status == status
    assert b"secret" not in response.body
    assert len(caplog.records) == (status == 500)
    assert response.get("x-why") == ("so" if status == 403 else None)


@pytest.mark.parametrize(
    ("choose", "status", "chosen"),
    [
        (lambda offered: offered[-1], 101, "b"),
        (lambda offered, req: False, 101, None),
        (lambda: "c", 500, None),
    ],
)
@on_loop
async def test_handle_protocols(choose, status, chosen):
    response = await answer_to(handshake(sec_websocket_protocol="a,b"), handle_protocols=choose)
    assert (response.status, response.get("sec-websocket-protocol")) == (status, chosen)


@pytest.mark.parametrize(("line", "status"), [("Set-Cookie: a=b", 101), ("A: b\r\nC: d", 500)])
@on_loop
async def test_the_headers_event(line, status):
    response = await answer_to(handshake(), lambda s: s.on("headers", lambda h: h.append(line)))
    assert (response.status, response.get("set-cookie")) == (status, {101: "a=b"}.get(status))


@on_loop
async def test_frames_that_come_before_the_answer_are_kept():
    verdicts = asyncio.Queue()
    options = {"port": 0, "verify_client": lambda info, done: verdicts.put_nowait(done)}
    async with WebSocketServer(**options).on("connection", echo) as server:
        with raw_client(server.address().port) as peer:
            await peer.send(handshake() + frame(TEXT, b"with the head"))
            done = await verdicts.get()
            await peer.send(frame(TEXT, b"while verifying"))
            peer.half_close()
            await turns()
            done(True)
            assert (await peer.head()).status == 101
            assert await peer.rest() == b"\x81\x0dwith the head\x81\x0fwhile verifying"


@pytest.mark.parametrize("event", ["reset", "server closes"])
@on_loop
async def test_a_verdict_that_comes_too_late(event):
    verdicts = asyncio.Queue()
    options = {"port": 0, "verify_client": lambda info, done: verdicts.put_nowait(done)}
    async with WebSocketServer(**options) as server:
        with raw_client(server.address().port) as peer:
            await peer.send(handshake())
            done = await verdicts.get()
            peer.reset() if event == "reset" else server.close()
            await turns()
            done(True)
            assert not server.clients
            assert event == "reset" or (await peer.response()).status == 503


@on_loop
async def test_no_server_routes_by_hand():
    first, second = WebSocketServer(no_server=True), WebSocketServer(no_server=True)
    first.on("connection", lambda ws: ws.send("first"))

    def route(req, socket, head):
        if req.url == "/first":
            first.handle_upgrade(req, socket, head)
        else:
            second.handle_upgrade(req, socket, head, lambda ws, req: ws.send(req.url))
        upgrades.append((req, socket, head))

    upgrades = []
    async with http.create_server().on("upgrade", route).listen(0) as server, first, second:
        for path, greeting in [("/first", "first"), ("/other", "/other")]:
            async with WebSocket(url_of(server, path)) as ws:
                assert await anext(aiter(ws)) == greeting
                with pytest.raises(RuntimeError, match="already"):
                    first.handle_upgrade(*upgrades.pop())


@on_loop
async def test_it_shares_a_port_with_https(credentials, ca):
    server = https.create_server(lambda req, res: res.end("page"), **credentials())
    sockets = WebSocketServer(server=server, verify_client=lambda info: info.secure)
    async with server.listen(0):
        async with (
            sockets.on("connection", echo),
            WebSocket(url_of(server, "/", "wss"), ca=ca) as ws,
        ):
            assert await ask(ws, bytes(300_000)) == bytes(300_000)
        (response,) = await once(https.get(url_of(server, "/", "https"), ca=ca), "response")
        assert [chunk async for chunk in response] == [b"page"]
        assert server.listener_count("upgrade") == 0


@on_loop
async def test_it_shares_a_port_with_express():
    app = express.App()
    app.get("/", lambda req, res: res.send("page"))
    async with app.listen(0) as server, WebSocketServer(server=server).on("connection", echo):
        async with WebSocket(url_of(server)) as ws:
            assert await ask(ws, "hello") == "hello"
        with raw_client(server.address().port) as peer:
            assert (await peer.ask(request("/"))).body == b"page"


@on_loop
async def test_close_waits_for_the_clients():
    order = []
    server = await WebSocketServer(lambda: order.append("listening"), port=0)
    server.on("connection", echo).on("close", lambda: order.append("close"))
    ws = await WebSocket(url_of(server))
    assert len(server.clients) == 1
    server.close(lambda err: order.append(err))
    assert await ask(ws, "still here") == "still here"
    assert order == ["listening"]
    await ws.close()
    await server
    assert not server.clients
    await turns(1)
    assert order == ["listening", "close", None]


@on_loop
async def test_leaving_the_block_sends_going_away():
    async with WebSocketServer(port=0) as server:
        ws = await WebSocket(url_of(server))
    assert await closed(ws) == 1001


@on_loop
async def test_a_port_in_use_is_raised_by_await():
    async with WebSocketServer(port=0) as first:
        with pytest.raises(OSError, match="in use"):
            await WebSocketServer(port=first.address().port)


async def fail_in_a_task(ws):
    async for _ in ws:
        raise KeyError("bug")


def fail(*_):
    raise KeyError("bug")


@pytest.mark.parametrize(
    "listener",
    [fail, fail_in_a_task, lambda ws: ws.on("message", fail), lambda ws: node.set_immediate(fail)],
)
@on_loop
async def test_an_error_in_a_listener_closes_only_its_connection(listener, caplog):
    async with WebSocketServer(port=0).once("connection", listener) as server:
        ws = await WebSocket(url_of(server, "/?token=secret"))
        ws.send("a")
        assert await closed(ws) == 1011
        async with WebSocket(url_of(server.on("connection", echo))) as other:
            assert await ask(other, "b") == "b"
    (record,) = caplog.records
    assert record.exc_info[0] is KeyError
    assert "secret" not in record.getMessage()


@pytest.mark.parametrize("data", [b"", frame(3)])
@pytest.mark.parametrize("listener", [echo, fail_in_a_task])
@on_loop
async def test_a_bad_client_needs_no_error_listener(data, listener, caplog):
    async with WebSocketServer(port=0).on("connection", listener) as server:
        with raw_client(server.address().port) as peer:
            await peer.ask(handshake())
            (ws,) = server.clients
            await peer.send(data)
            peer.half_close()
            assert await closed(ws) == 1006
    assert not caplog.records


@on_loop
async def test_a_client_that_leaves_an_endless_sender_is_not_logged(caplog):
    ended = asyncio.Event()

    async def send_for_ever(ws):
        try:
            while True:
                ws.send(bytes(65_536))
                await ws.drain()
        finally:
            ended.set()

    async with WebSocketServer(port=0).on("connection", send_for_ever) as server:
        with raw_client(server.address().port) as peer:
            await peer.ask(handshake())
        await ended.wait()
    await turns()
    assert not caplog.records


@on_loop
async def test_another_connections_error_in_a_close_listener_is_logged(caplog):
    def save():
        raise ConnectionRefusedError("the database")

    async with WebSocketServer(port=0).on("connection", lambda ws: ws.on("close", save)) as server:
        ws = await WebSocket(url_of(server))
        await ws.close()
    assert [record.exc_info[0] for record in caplog.records] == [ConnectionRefusedError]


@on_loop
async def test_listeners_run_in_the_servers_context():
    name = contextvars.ContextVar("name")
    name.set("server")
    server = WebSocketServer(port=0)
    name.set("client")
    server.on("connection", lambda ws: ws.on("message", lambda: ws.send(name.get())))
    async with server, WebSocket(url_of(server)) as ws:
        assert await ask(ws, "") == "server"


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, TypeError, "exactly one"),
        ({"port": 0, "no_server": True}, TypeError, "exactly one"),
        ({"server": object()}, TypeError, "server must be"),
        ({"port": 0, "path": "chat"}, ValueError, "path"),
        ({"port": 0, "max_payload": -1}, ValueError, "max_payload"),
        ({"port": 0, "close_timeout": "1"}, TypeError, "close_timeout"),
        ({"port": 0, "verify_client": True}, TypeError, "verify_client"),
    ],
)
def test_wrong_options(options, error, words):
    with pytest.raises(error, match=words):
        WebSocketServer(**options)


@on_loop
async def test_our_client_is_told_of_a_refusal():
    refuse = lambda info, done: done(False, 429, "", {"Retry-After": 5})  # noqa: E731
    async with WebSocketServer(port=0, verify_client=refuse) as server:
        with pytest.raises(HandshakeError, match="429") as caught:
            await WebSocket(url_of(server))
    assert (caught.value.status_code, caught.value.headers["retry-after"]) == (429, "5")


@on_loop
async def test_a_list_in_a_refusal_gives_a_line_each():
    refuse = lambda info, done: done(False, 401, "", {"Set-Cookie": ["a=b", "c=d"]})  # noqa: E731
    async with WebSocketServer(port=0, verify_client=refuse) as server:
        with pytest.raises(HandshakeError) as caught:
            await WebSocket(url_of(server))
    assert caught.value.headers["set-cookie"] == ["a=b", "c=d"]
