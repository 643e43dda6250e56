"""Start-up, shutdown, and options that are wrong."""

import asyncio

import pytest
from asgi_support import body, hello, serving, start
from on_the_loop import on_loop
from raw_http import request

from pynodeloop import asgi


def with_lifespan(app, events, startup="complete", shutdown="complete"):
    async def wrapped(scope, receive, send):
        if scope["type"] != "lifespan":
            return await app(scope, receive, send)
        scope["state"]["pool"] = b"pool"
        for outcome in startup, shutdown:
            events.append((await receive())["type"])
            await send({"type": f"{events[-1]}.{outcome}", "message": "no database"})
        return None

    return wrapped


@on_loop
async def test_shutdown_waits_for_work_after_a_response():
    async def app(scope, receive, send):
        await send(start())
        await send(body(scope["state"]["pool"]))
        await asyncio.sleep(0.05)
        events.append("background")

    events = []
    async with serving(with_lifespan(app, events), lifespan="on") as site:
        assert (await site.ask(request())).body == b"pool"
    assert events == ["lifespan.startup", "background", "lifespan.shutdown"]


@on_loop
async def test_work_that_outlasts_the_grace_is_cancelled_before_the_shutdown():
    async def app(scope, receive, send):
        await send(start())
        try:
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    events = []
    options = {"lifespan": "on", "timeout_graceful_shutdown": 0.05}
    async with serving(with_lifespan(app, events), **options) as site:
        client = site.connect()
        await client.send(request())
        await client.head()
        await site.server.close()
        assert await client.rest() == b""
    assert events == ["lifespan.startup", "cancelled", "lifespan.shutdown"]


@on_loop
async def test_a_lame_duck_accepts_and_keeps_nothing_alive():
    async with serving(hello, timeout_lame_duck=30) as site:
        closing = asyncio.create_task(site.server.close())
        while (await site.ask(request())).get("connection") != "close":
            pass
        assert (await site.ask(request())).body == b"hello"
        await site.server.close(force=True)
        await closing


@pytest.mark.parametrize("stage", ["startup", "shutdown"])
@on_loop
async def test_a_failed_stage_raises(caplog, stage):
    with pytest.raises(asgi.LifespanError, match=stage):
        async with serving(with_lifespan(hello, [], **{stage: "failed"}), lifespan="auto"):
            assert stage == "shutdown"
    assert "no database" in caplog.text


@on_loop
async def test_an_app_may_lack_the_protocol_unless_it_is_required():
    async with serving(hello, lifespan="auto") as site:
        assert (await site.ask(request())).body == b"hello"
    with pytest.raises(asgi.LifespanError):
        await asgi.Server(hello, port=0, lifespan="on").start()


@on_loop
async def test_a_port_in_use_ends_the_lifespan():
    events = []
    async with serving(hello) as site:
        with pytest.raises(OSError, match="in use"):
            await asgi.Server(with_lifespan(hello, events), port=site.port).start()
    assert events == ["lifespan.startup", "lifespan.shutdown"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"http2": True}, "no option 'http2'"),
        ({"interface": "wsgi"}, "interface"),
        ({"limit_concurrency": -1}, "limit_concurrency"),
        ({"timeout_keep_alive": "5"}, "timeout_keep_alive"),
        ({"headers": [("a", "b\nc")]}, "header"),
        ({"headers": [("Content-Length", "1")]}, "content-length"),
        ({"forwarded_allow_ips": "10.0.0.1/8"}, "host bits"),
        ({"ssl_keyfile": "key.pem"}, "ssl_certfile"),
        ({"ssl_certfile": "/none.pem"}, "none.pem"),
        ({"factory": True}, "without arguments"),
    ],
)
def test_a_bad_option_is_named(options, complaint):
    with pytest.raises((TypeError, asgi.SetupError), match=complaint):
        asgi.Server(hello, **options)
