"""Rules of the ASGI specification that are easy to miss."""

import select

import pytest
from asgi_support import body, hello, serving, start
from on_the_loop import PATIENCE, on_loop
from raw_http import request


@pytest.mark.parametrize("coding", [b"chunked", b"identity", b"gzip, chunked"])
@on_loop
async def test_the_apps_transfer_encoding_is_ignored(coding):
    async def app(scope, receive, send):
        await send(start(200, [(b"Transfer-Encoding", coding)]))
        await send(body(b"hello"))

    async with serving(app) as site:
        response = await site.ask(request())
    assert (response.status, response.body, response.get("content-length")) == (200, b"hello", "5")


@on_loop
async def test_a_part_has_left_when_send_returns_though_the_app_then_blocks():
    async def app(scope, receive, send):
        await send(start())
        await send(body(b"part", more=True))
        has_arrived = select.select([client.socket], [], [], PATIENCE / 3)[0]
        await send(body(b" in time" if has_arrived else b" late"))

    async with serving(app) as site:
        client = site.connect()
        assert (await client.ask(request())).body == b"part in time"


@on_loop
async def test_a_second_end_is_ignored(caplog):
    async def app(scope, receive, send):
        await hello(scope, receive, send)
        await send(body())

    async with serving(app) as site:
        client = site.connect()
        assert [(await client.ask(request())).body for _ in "12"] == [b"hello", b"hello"]
    assert not caplog.records


@pytest.mark.parametrize(("method", "status"), [("M-SEARCH", 200), ("get", 501), ("Delete", 501)])
@on_loop
async def test_a_scopes_method_is_in_capitals(method, status):
    async with serving(hello) as site:
        assert (await site.ask(request(method=method))).status == status


@on_loop
async def test_a_send_cannot_be_the_message_of_another():
    async def app(scope, receive, send):
        with pytest.raises(TypeError, match="must be a dict"):
            send(send(start()))
        await hello(scope, receive, send)

    async with serving(app) as site:
        assert (await site.ask(request())).body == b"hello"
