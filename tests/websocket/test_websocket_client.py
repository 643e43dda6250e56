"""The client's opening handshake."""

import ssl

import pytest
from on_the_loop import on_loop, turns
from raw_websocket import CLOSE, TEXT, closed, connecting, record, url_of

import pynodeloop as node
from pynodeloop import https
from pynodeloop.websocket import HandshakeError, WebSocket, WebSocketServer


@on_loop
async def test_the_request_and_the_order_of_events():
    options = {"url": "ws://me:p%40ss@127.0.0.1:{}/é?q=1", "origin": "o", "headers": {"X-A": "b"}}
    async with connecting("a", "b", **options) as (ws, peer):
        events = record(ws)
        ws.on("upgrade", lambda res: events.append(res.headers["set-cookie"]))
        assert ws.ready_state == ws.CONNECTING
        with pytest.raises(RuntimeError, match="not open yet"):
            ws.send("early")
        early = peer.frame(TEXT, b"hi") + peer.frame(CLOSE)
        await peer.accept(early, sec_websocket_protocol="b", set_cookie="c=d")
        peer.half_close()
        await closed(ws)
    assert events == [["c=d"], ("open",), ("message", "hi", False), ("close", 1005, "")]
    assert (ws.protocol, peer.request_line) == ("b", "GET /%C3%A9?q=1 HTTP/1.1")
    due = {"Authorization": "Basic bWU6cEBzcw==", "Origin": "o", "X-A": "b"}
    due |= {"Connection": "Upgrade", "Sec-WebSocket-Protocol": "a, b"}
    assert due.items() <= peer.headers.items()


@pytest.mark.parametrize(
    ("protocols", "changes", "words"),
    [
        ([], {"sec_websocket_accept": "wrong"}, "Accept"),
        ([], {"sec_websocket_accept": None}, "Accept"),
        ([], {"upgrade": "h2c"}, "other than websocket"),
        ([], {"connection": "keep-alive"}, "Connection"),
        ([], {"sec_websocket_extensions": "permessage-deflate"}, "extension"),
        ([], {"sec_websocket_protocol": "a"}, "not offered"),
        (["a"], {"sec_websocket_protocol": "b"}, "not offered"),
        (["a"], {}, "none of the subprotocols"),
    ],
)
@on_loop
async def test_a_wrong_answer(protocols, changes, words):
    async with connecting(*protocols) as (ws, peer):
        events = record(ws)
        await peer.accept(peer.frame(TEXT, b"never"), **changes)
        with pytest.raises(HandshakeError, match=words) as caught:
            await ws
        assert await peer.rest() == b""
        assert events == [("error", caught.value), ("close", 1006, "")]


@on_loop
async def test_the_handshake_has_a_deadline():
    async with connecting(handshake_timeout=50) as (ws, peer):
        await peer.send(b"HTTP/1.1 101 Switching")
        with pytest.raises(TimeoutError, match="50 ms"):
            await ws


async def test_the_deadline_ends_with_the_handshake(node_clock):
    async with (
        WebSocketServer(port=0) as server,
        WebSocket(url_of(server), handshake_timeout=300) as ws,
    ):
        await node_clock.tick(320)
        assert ws.ready_state == ws.OPEN


@on_loop
async def test_closing_while_it_connects():
    async with connecting() as (ws, peer):
        events = record(ws)
        await turns()
        assert ws.close().ready_state == ws.CLOSING
        await ws
        assert events == [("close", 1006, "")]
        assert (await peer.rest()).startswith(b"GET")


@on_loop
async def test_a_pause_before_it_opens():
    async with connecting() as (ws, peer):
        events = record(ws.pause())
        await peer.accept(peer.frame(TEXT, b"a"))
        await ws
        await turns()
        assert events == [("open",)]
        assert await anext(aiter(ws.resume())) == "a"


def test_a_failure_that_nobody_hears_is_uncaught(closed_port):
    ws = WebSocket(f"ws://127.0.0.1:{closed_port}")
    with pytest.raises(ConnectionRefusedError):
        node.run()
    node.run()
    assert ws.ready_state == ws.CLOSED


@on_loop
async def test_the_certificate_is_checked(credentials, ca):
    server = https.create_server(**credentials("elsewhere.test"))
    async with server.listen(0), WebSocketServer(server=server):
        url = url_of(server, "/", "wss")
        for options in ({}, {"ca": ca}):
            with pytest.raises(ssl.SSLCertVerificationError):
                await WebSocket(url, **options)
        async with WebSocket(url, ca=ca, servername="elsewhere.test") as ws:
            assert ws.ready_state == ws.OPEN


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("ftp://127.0.0.1", {}, "scheme"),
        ("nonsense", {}, "URL"),
        ("ws://127.0.0.1/#a", {}, "fragment"),
        ("ws://127.0.0.1", {"protocols": ["a", "a"]}, "protocols"),
        ("ws://127.0.0.1", {"protocols": "a\r\nb"}, "protocols"),
        ("ws://127.0.0.1", {"headers": {"upgrade": "x"}}, "headers"),
        ("ws://127.0.0.1", {"handshake_timeout": -1}, "handshake_timeout"),
    ],
)
def test_wrong_arguments(url, options, words):
    with pytest.raises(ValueError, match=words):
        WebSocket(url, **options)


@on_loop
async def test_headers_may_be_pairs():
    async with connecting(headers=[("X-A", "b"), (b"X-C", b"d")]) as (_, peer):
        await peer.accept()
    assert (peer.headers["X-A"], peer.headers["X-C"]) == ("b", "d")
