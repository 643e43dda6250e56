"""WebSockets as ASGI's messages, against the client of the websockets package."""

import asyncio

import pytest
from asgi_support import hello, serving
from holdings import resident_bytes
from on_the_loop import on_loop, turns
from raw_http import MIB, request
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

ACCEPT = {"type": "websocket.accept"}
UPGRADE = (
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
)


def dial(site, path="/", **options):
    return connect(f"ws://127.0.0.1:{site.port}{path}", proxy=None, **options)


class Echo:
    def __init__(self, *first):
        self.first, self.ended = first or [ACCEPT], asyncio.Future()

    async def __call__(self, scope, receive, send):
        self.scope, self.send = scope, send
        assert await receive() == {"type": "websocket.connect"}
        for message in self.first:
            await send(message)
        while (event := await receive())["type"] == "websocket.receive":
            await send(event | {"type": "websocket.send"})
        self.ended.set_result((event["code"], event["reason"]))


@on_loop
async def test_messages_go_both_ways_until_the_client_closes():
    app = Echo(ACCEPT | {"subprotocol": "b", "headers": [(b"x-mine", b"yes")]})
    async with serving(app) as site, dial(site, "/a?b", subprotocols=["a", "b"]) as client:
        assert (client.subprotocol, client.response.headers["x-mine"]) == ("b", "yes")
        for message in ["é", b"\xff", "", bytes(MIB)]:
            await client.send(message)
            assert await client.recv() == message
        await client.close(4000, "bye")
        assert await app.ended == (4000, "bye")
        with pytest.raises(BrokenPipeError):
            await app.send({"type": "websocket.send", "text": "late"})
    wanted = {"type": "websocket", "scheme": "ws", "path": "/a", "subprotocols": ["a", "b"]}
    assert {name: app.scope[name] for name in wanted} == wanted


DENIAL = [
    {"type": "websocket.http.response.start", "status": 401, "headers": [(b"a", b"b")]},
    {"type": "websocket.http.response.body", "body": b"who", "more_body": True},
    {"type": "websocket.http.response.body", "body": b"?"},
]


@pytest.mark.parametrize(
    ("messages", "status", "text"),
    [
        ([{"type": "websocket.close"}], 403, b"Forbidden"),
        (DENIAL, 401, b"who?"),
        ([{"type": "websocket.send", "text": "early"}], 500, b"Internal Server Error"),
        ([ACCEPT | {"headers": [(b"a", b"b\r\nc: d")]}], 500, b"Internal Server Error"),
        ([ACCEPT | {"subprotocol": "other"}], 500, b"Internal Server Error"),
    ],
)
@on_loop
async def test_a_handshake_may_be_refused(caplog, messages, status, text):
    async with serving(Echo(*messages)) as site:
        with pytest.raises(InvalidStatus) as caught:
            await dial(site)
    assert (caught.value.response.status_code, caught.value.response.body) == (status, text)
    assert bool(caplog.records) == (status == 500)


@pytest.mark.parametrize(
    ("last", "code"),
    [({"type": "websocket.close", "code": 4001}, 4001), ({"type": "websocket.send"}, 1011)],
)
@on_loop
async def test_the_app_closes_or_fails(last, code):
    async with serving(Echo(ACCEPT, last)) as site, dial(site) as client:
        await client.wait_closed()
    assert client.close_code == code


@on_loop
async def test_a_message_past_the_limit_closes():
    app = Echo()
    async with serving(app, ws_max_size=10) as site, dial(site) as client:
        await client.send("a" * 11)
        with pytest.raises(ConnectionClosed):
            await client.recv()
    assert client.close_code == (await app.ended)[0] == 1009


@pytest.mark.parametrize(
    ("reason", "sent"), [("a" * 123, "a" * 123), ("a" * 124, "a" * 123), ("é" * 62, "é" * 61)]
)
@on_loop
async def test_a_long_reason_is_cut_and_keeps_its_code(reason, sent):
    app = Echo(ACCEPT, {"type": "websocket.close", "code": 1008, "reason": reason})
    async with serving(app) as site, dial(site) as client:
        await client.wait_closed()
    assert (client.close_code, client.close_reason) == (1008, sent)
    assert app.scope["asgi"] == {"version": "3.0", "spec_version": "2.5"}


@on_loop
async def test_a_reason_of_the_wrong_type_is_named(caplog):
    app = Echo(ACCEPT, {"type": "websocket.close", "reason": b"bye"})
    async with serving(app) as site, dial(site) as client:
        await client.wait_closed()
    assert client.close_code == 1011
    assert "reason must be a str, not bytes" in caplog.text


@on_loop
async def test_a_subprotocol_is_not_sent_twice(caplog):
    app = Echo(ACCEPT | {"subprotocol": "a", "headers": [(b"sec-websocket-protocol", b"a")]})
    async with serving(app) as site:
        with pytest.raises(InvalidStatus, match="500"):
            await dial(site, subprotocols=["a"])
    assert "as a header too" in caplog.text


@on_loop
async def test_shutdown_tells_both_ends():
    app = Echo()
    async with serving(app) as site, dial(site) as client:
        await site.server.close()
        await client.wait_closed()
    assert client.close_code == (await app.ended)[0] == 1012


@on_loop
async def test_a_client_that_answers_no_ping_is_closed():
    async with serving(Echo(), ws_ping_interval=0.01, ws_ping_timeout=0.01) as site:
        client = site.connect()
        assert (await client.ask(request("/", *UPGRADE))).status == 101
        assert await client.read(2) == b"\x89\x00"
        assert await client.read(6) == b"\x88\x15\x03\xf3no"


@on_loop
@pytest.mark.measures_memory
async def test_a_client_waits_for_an_app_that_does_not_receive():
    async def app(scope, receive, send):
        await send(ACCEPT)
        await proceed.wait()

    proceed = asyncio.Event()
    async with serving(app) as site:
        client = site.connect()
        assert (await client.ask(request("/", *UPGRADE))).status == 101
        before = resident_bytes()
        frame = b"\x82\xfe\x10\x00" + bytes(4 + 4096)
        assert await client.send_until_paused(frame * 16, 256 * MIB) < 16 * MIB
        assert resident_bytes() - before < 16 * MIB
        proceed.set()


@pytest.mark.parametrize("leave", ["close", "reset"])
@on_loop
async def test_a_client_may_leave_before_it_is_accepted(caplog, leave):
    async def app(scope, receive, send):
        await receive()
        getattr(client, leave)()
        ended.set_result(await receive())
        await send(ACCEPT)

    ended = asyncio.Future()
    async with serving(app) as site:
        client = site.connect()
        await client.send(request("/", *UPGRADE))
        assert (await ended)["code"] == 1006
        await turns()
    assert not caplog.records


@on_loop
async def test_a_bad_handshake_never_reaches_the_app():
    async with serving(hello) as site:
        assert (await site.ask(request("/", *UPGRADE[:3]))).status == 400
    async with serving(hello, ws="none") as site:
        assert (await site.ask(request("/", *UPGRADE))).body == b"hello"


@on_loop
async def test_a_header_as_text_is_named_and_the_refusal_has_the_default_headers(caplog):
    async with serving(Echo({**ACCEPT, "headers": [("a", "b")]}), headers=[("X-A", "1")]) as site:
        response = await site.ask(request("/", *UPGRADE))
    assert (response.status, response.get("x-a")) == (500, "1")
    assert "must be a pair of bytes" in caplog.text


@on_loop
async def test_an_app_that_only_sends_learns_that_its_client_has_left():
    async def app(scope, receive, send):
        await send(ACCEPT)
        client.reset()
        try:
            for _ in range(1_000_000):
                await send({"type": "websocket.send", "text": "news"})
        except OSError as error:
            ended.set_result(error)

    ended = asyncio.Future()
    async with serving(app) as site:
        client = site.connect()
        await client.send(request("/", *UPGRADE))
        assert "the client has left" in str(await ended)
