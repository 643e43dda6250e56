"""The ASGI protocol over HTTP. The wire itself is tested in tests/http, for both servers."""

import asyncio
import concurrent.futures
import contextvars
import gc
import inspect
import logging
import random
import ssl
import weakref

import anyio
import pytest
from asgi_support import body, hello, serving, start
from holdings import count_descriptors
from on_the_loop import on_loop, turns, until
from raw_http import CHUNKED, MIB, post, request

import pynodeloop as node
from pynodeloop import asgi


async def scope_of(message, **options):
    scopes = []

    async def app(scope, receive, send):
        scopes.append(scope)
        await hello(scope, receive, send)

    async with serving(app, **options) as site:
        await site.ask(message)
    return scopes[0]


@on_loop
async def test_the_scope_has_the_headers_as_they_were_sent():
    scope = await scope_of(request("/a%20b?x=%20", "Cookie: a", "COOKIE:  b ", method="PURGE"))
    assert scope.pop("client")[0] == scope.pop("server")[0] == "127.0.0.1"
    assert scope == {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "scheme": "http",
        "method": "PURGE",
        "root_path": "",
        "path": "/a b",
        "raw_path": b"/a%20b",
        "query_string": b"x=%20",
        "headers": [(b"host", b"test"), (b"cookie", b"a"), (b"cookie", b"b")],
        "state": {},
        "extensions": {"http.response.pathsend": {}},
    }


@pytest.mark.parametrize(
    ("target", "path", "query"),
    [
        ("/%C3%a9%2F%ff%zz%4", "/é/\ufffd%zz%4", b""),
        ("/%41", "/A", b""),
        ("//a?b?c", "//a", b"b?c"),
        ("http://test/a?b", "/a", b"b"),
        ("http://test?b/c", "/", b"b/c"),
        ("*", "*", b""),
    ],
)
@on_loop
async def test_a_target_gives_its_path(target, path, query):
    scope = await scope_of(request(target, method="OPTIONS", version="1.0"))
    assert (scope["path"], scope["query_string"], scope["http_version"]) == (path, query, "1.0")


@on_loop
async def test_the_root_path_begins_each_path():
    scope = await scope_of(request("/a"), root_path="/é")
    assert (scope["root_path"], scope["path"], scope["raw_path"]) == ("/é", "/é/a", b"/%C3%A9/a")


@pytest.mark.parametrize(
    ("allowed", "chain", "client", "scheme"),
    [
        (None, ["1.1.1.1, 2.2.2.2"], "2.2.2.2", "https"),
        ("127.0.0.1, 2.0.0.0/8", ["9.9.9.9, 1.1.1.1", "2.2.2.2:80"], "1.1.1.1", "https"),
        (["127.0.0.1"], ["[2001:db8::1]:443"], "2001:db8::1", "https"),
        ("*", ["1.1.1.1, 2.2.2.2"], "1.1.1.1", "https"),
        (None, [""], "127.0.0.1", "https"),
        ("10.0.0.1", ["1.1.1.1"], "127.0.0.1", "http"),
        ("", ["1.1.1.1"], "127.0.0.1", "http"),
    ],
)
@on_loop
async def test_only_trusted_proxies_are_heeded(allowed, chain, client, scheme):
    fields = [f"X-Forwarded-For: {hops}" for hops in chain]
    message = request("/", "X-Forwarded-Proto: https", *fields)
    scope = await scope_of(message, forwarded_allow_ips=allowed)
    assert (scope["client"][0], scope["scheme"]) == (client, scheme)
    assert (await scope_of(message, proxy_headers=False))["client"][0] == "127.0.0.1"


@on_loop
async def test_a_request_shares_nothing_with_the_next():
    variable, seen = contextvars.ContextVar("variable"), []

    async def app(scope, receive, send):
        seen.append((variable.get(), len(scope["state"]), len(scope["extensions"])))
        variable.set("request")
        scope["state"]["mine"] = scope["extensions"]["mine"] = True
        while (await receive())["more_body"]:
            pass
        await hello(scope, receive, send)

    variable.set("start-up")
    async with serving(app) as site:
        client = site.connect()
        for _ in range(2):
            await client.ask(post("/", body=bytes(MIB)))
    assert seen == [("start-up", 0, 1)] * 2


@on_loop
async def test_the_app_runs_in_a_real_task_and_its_calls_are_coroutines():
    async def app(scope, receive, send):
        assert "app" in repr(asyncio.current_task())
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        async with anyio.create_task_group() as group:
            group.start_soon(send, start())
        assert (await asyncio.create_task(receive()))["type"] == "http.request"
        waiting = asyncio.create_task(receive())
        for _ in range(3):
            with anyio.move_on_after(0):
                await receive()
        await asyncio.to_thread(
            lambda loop: asyncio.run_coroutine_threadsafe(send(body(b"done")), loop).result(),
            asyncio.get_running_loop(),
        )
        last.set_result(await waiting)

    last = asyncio.Future()
    async with serving(app) as site:
        assert (await site.ask(request())).body == b"done"
        assert await last == {"type": "http.disconnect"}


@on_loop
async def test_receive_and_send_pass_for_coroutine_functions():
    """asgiref's adapter for WSGI apps warns otherwise."""

    async def app(scope, receive, send):
        for each in receive, send:
            seen.append((inspect.iscoroutinefunction(each), str(inspect.signature(each))))
        await hello(scope, receive, send)

    seen = []
    async with serving(app) as site:
        await site.ask(request())
    assert seen == [(True, "()"), (True, "(message)")]


@on_loop
async def test_misused_calls_raise():
    async def app(scope, receive, send):
        for misuse in send, lambda: receive(1), lambda: receive(one=1), type(send):
            with pytest.raises(TypeError):
                misuse()
        call = send(message=start())
        await call
        with pytest.raises(RuntimeError, match="already awaited"):
            await call
        with pytest.raises(KeyError):
            receive().throw(KeyError)
        with pytest.raises(TypeError, match="must be an exception"):
            receive().throw(1)
        with pytest.raises(RuntimeError, match="thread"):
            await asyncio.to_thread(send(body(b"no")).send, None)
        closed = send(body(b"no"))
        closed.close()
        with pytest.raises(RuntimeError):
            await closed
        await send(body(memoryview(b"yes")))

    async with serving(app) as site:
        assert (await site.ask(request())).body == b"yes"


LENGTH = [(b"content-length", b"3")]
BREACHES = {
    "nothing": ([], "without starting response"),
    "no body": ([start()], "without completing response"),
    "no dict": (["start"], "must be a dict"),
    "no type": ([{}], "the type None"),
    "body first": ([body()], "before 'http.response.start'"),
    "two starts": ([start(), start()], "twice"),
    "status as text": ([start("200")], "status must be an int"),
    "interim status": ([start(100)], "from 200 to 999"),
    "header as text": ([start(200, [("a", "b")])], "header's name must be bytes"),
    "half a header": ([start(200, [(b"a",)])], "pair of name and value"),
    "bad name": ([start(200, [(b"a b", b"c")])], "not an HTTP token"),
    "line break": ([start(200, [(b"a", b"b\r\nc: d")])], "has CR, LF"),
    "bad length": ([start(200, [(b"content-length", b"-1")])], "must be one number"),
    "body as text": ([start(), body("text")], "body must be bytes"),
    "too long": ([start(200, LENGTH), body(b"four")], "longer than its Content-Length"),
    "too short": ([start(200, LENGTH), body(b"to")], "shorter than its Content-Length"),
    "no file": ([start(), {"type": "http.response.pathsend", "path": "/none"}], "No such file"),
}


def sending(messages):
    async def app(scope, receive, send):
        for message in messages:
            await send(message)

    return app


@pytest.mark.parametrize(("messages", "complaint"), BREACHES.values(), ids=BREACHES)
@on_loop
async def test_a_breach_is_named_and_answered_with_500(caplog, messages, complaint):
    async with serving(sending(messages)) as site:
        client = site.connect()
        for _ in range(2):
            response = await client.ask(request())
            assert response.status == 500
    assert complaint in caplog.text


@pytest.mark.parametrize("last", [[], [body(b"more")], [body()]], ids=["none", "long", "short"])
@on_loop
async def test_a_breach_after_the_head_cuts_the_connection(caplog, last):
    async with serving(sending([start(200, LENGTH), body(b"a", True), *last])) as site:
        with pytest.raises(EOFError, match=r"^b'a'$"):
            await site.ask(request() * 2)
    assert len(caplog.records) == 1


@on_loop
async def test_nothing_follows_the_end_of_a_response(caplog):
    async with serving(sending([start(), body(b"one"), body(b"two")])) as site:
        client = site.connect()
        assert [(await client.ask(request())).body for _ in "12"] == [b"one", b"one"]
    assert "after its response had ended" in caplog.text


@pytest.mark.parametrize("error", [SystemExit(2), asyncio.CancelledError(), ConnectionResetError()])
@on_loop
async def test_no_error_of_the_app_ends_the_server(caplog, error):
    async def app(scope, receive, send):
        node.set_immediate(lambda: 1 / 0)
        raise error

    async with serving(app) as site:
        assert (await site.ask(request())).status == 500
        await turns()
    assert [record.exc_info[0] for record in caplog.records] == [type(error), ZeroDivisionError]


@on_loop
async def test_a_head_does_not_wait_for_a_late_body():
    async def app(scope, receive, send):
        await send(start(200, [[b"a", b"1"], [b"a", b"2"]]))
        await proceed.wait()
        await send(body(b"late"))

    proceed = asyncio.Event()
    async with serving(app, headers=[("X-Mine", "yes")], date_header=False) as site:
        client = site.connect()
        await client.send(request())
        head = await client.head()
        proceed.set()
        assert await client.chunk() == b"late"
    assert (head.all("a"), head.get("x-mine"), head.get("date")) == (["1", "2"], "yes", None)
    assert head.get("server") == "pynodeloop"


@pytest.mark.parametrize(
    "message",
    [
        post("/", body=b"body")[:-1],
        post("/", CHUNKED, body=b"4\r\nbody\r\n"),
        post("/", CHUNKED, body=b"4\r\nbody\r\nzz\r\n"),
    ],
    ids=["length", "no last chunk", "bad chunk"],
)
@on_loop
async def test_a_body_cut_short_never_looks_complete(message):
    async def app(scope, receive, send):
        while (event := await receive()).get("more_body"):
            pass
        last.set_result(event)

    last = asyncio.Future()
    async with serving(app) as site:
        client = site.connect()
        await client.send(message)
        client.half_close()
        assert await last == {"type": "http.disconnect"}


@on_loop
async def test_a_body_is_not_asked_for_until_the_app_wants_it():
    async with serving(hello) as site:
        response = await site.ask(post("/", "Expect: 100-continue", "Content-Length: 9"))
    assert (response.status, response.get("connection")) == (200, "close")


@on_loop
async def test_more_for_a_client_that_has_left_raises_and_the_end_does_not(caplog):
    async def app(scope, receive, send):
        site.client.reset()
        assert (await receive())["type"] == "http.request"
        assert (await receive())["type"] == "http.disconnect"
        await send(start())
        with pytest.raises(asgi.ClientDisconnected) as caught:
            await send(body(b"more", True))
        await send(body(b"last"))
        outcome.set_result(caught.value)

    outcome = asyncio.Future()
    async with serving(app) as site:
        site.client = site.connect()
        await site.client.send(request())
        assert isinstance(await outcome, OSError)
    assert not caplog.records


@pytest.mark.parametrize("size", [0, 10, 3 * MIB + 1])
@on_loop
async def test_pathsend_sends_a_file(tmp_path, size):
    content = random.Random(size).randbytes(size)
    (tmp_path / "file").write_bytes(content)
    messages = [start(), {"type": "http.response.pathsend", "path": str(tmp_path / "file")}]
    async with serving(sending(messages)) as site:
        client = site.connect()
        for _ in range(2):
            assert (await client.ask(request())).body == content


@on_loop
async def test_an_abandoned_download_closes_its_file(tmp_path, caplog):
    with open(tmp_path / "file", "wb") as file:
        file.truncate(256 * MIB)
    messages = [start(), {"type": "http.response.pathsend", "path": file.name}]
    async with serving(sending(messages)) as site:
        await site.ask(request(method="HEAD"))  # libuv opens a spare at its first stream
        before = count_descriptors()
        for _ in range(10):
            client = site.connect()
            await client.send(request())
            await client.head()
            client.reset()
        await until(lambda: count_descriptors() <= before)
    assert not caplog.records


@on_loop
async def test_an_exchange_is_freed_even_in_a_cycle():
    class Marker:
        pass

    async def app(scope, receive, send):
        marker = Marker()
        markers.add(marker)
        scope["cycle"] = marker, receive, send, send(start())
        await asyncio.sleep(0)
        await hello(scope, receive, send)

    markers = weakref.WeakSet()
    async with serving(app) as site:
        assert (await site.ask(request())).body == b"hello"
        await turns()
        gc.collect()
        assert not markers


@pytest.mark.limit("pynodeloop serve: connections, or running requests")
@on_loop
async def test_requests_past_the_limit_get_503(caplog):
    async def app(scope, receive, send):
        await hello(scope, receive, send)
        await proceed.wait()

    proceed = asyncio.Event()
    async with serving(app, limit_concurrency=2) as site:
        client = site.connect()
        assert [(await client.ask(request())).status for _ in "123"] == [200, 200, 503]
        proceed.set()
        assert (await site.ask(request())).status == 200
    assert "Exceeded concurrency limit." in caplog.text


@on_loop
async def test_an_old_connection_is_closed_after_a_response():
    async with serving(hello, limit_connection_max_age=0.01) as site:
        client = site.connect()
        assert (await client.ask(request())).get("connection") == "keep-alive"
        await asyncio.sleep(0.02)
        assert (await client.ask(request())).get("connection") == "close"


@on_loop
async def test_tls_with_a_client_certificate(tmp_path, credentials, authority):
    pair = credentials()
    (tmp_path / "both.pem").write_bytes(pair["key"] + pair["cert"])
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    context = ssl.create_default_context(cafile=tmp_path / "ca.pem")

    async def app(scope, receive, send):
        await sending([start(), body(scope["scheme"].encode())])(scope, receive, send)

    async def get():
        reader, writer = await asyncio.open_connection("127.0.0.1", site.port, ssl=context)
        try:
            writer.write(request(version="1.0"))
            return await reader.read()
        except OSError:
            return b""
        finally:
            writer.transport.abort()

    files = {"ssl_certfile": tmp_path / "both.pem", "ssl_ca_certs": tmp_path / "ca.pem"}
    async with serving(app, ssl_cert_reqs=2, **files) as site:
        assert await get() == b""
        context.load_cert_chain(tmp_path / "both.pem")
        assert (await get()).endswith(b"\r\n\r\nhttps")


@on_loop
async def test_the_access_log_is_written_in_the_requests_context(caplog):
    variable = contextvars.ContextVar("variable")

    async def app(scope, receive, send):
        variable.set(scope["path"])
        await send(start(404))
        await turns(len(scope["query_string"]))
        await send(body())

    def note(record):
        record.mine = variable.get()
        return True

    caplog.set_level(logging.INFO, "uvicorn.access")
    caplog.handler.addFilter(note)
    try:
        async with serving(app) as site:
            await site.ask(request("/soon", 'X-Forwarded-For: a" b'))
            await site.ask(request('/late?"a"', "X-Forwarded-For: 1.1.1.1"))
    finally:
        caplog.handler.removeFilter(note)
    assert [(record.mine, record.getMessage()) for record in caplog.records] == [
        ("/soon", r'a\x22\x20b:0 - "GET /soon HTTP/1.1" 404'),
        ("/late", '1.1.1.1:0 - "GET /late?%22a%22 HTTP/1.1" 404'),
    ]


@pytest.mark.parametrize("run", [node.run, asyncio.run], ids=["own loop", "as a guest"])
def test_a_server_runs_on_any_thread_and_loop(run):
    async def app(scope, receive, send):
        await send(start())
        size = 0
        while (event := await receive())["more_body"]:
            size += len(event["body"])
            await asyncio.sleep(0)
        await send(body(b"%d" % (size + len(event["body"]))))

    async def ask():
        async with serving(app) as site:
            return (await site.ask(post("/", body=bytes(MIB)))).body

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(run, ask()).result() == b"%d" % MIB


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@on_loop
async def test_the_scope_has_the_address_that_was_dialled(host):
    async def app(scope, receive, send):
        await send(start())
        await send(body(repr(scope["server"]).encode()))

    async with serving(app, host=host) as site:
        assert (await site.ask(request())).body.decode() == repr(("127.0.0.1", site.port))


@pytest.mark.parametrize("message", [request(), b"?\r\n\r\n", request("/", "Expect: more")])
@on_loop
async def test_the_servers_own_answers_have_the_default_headers(message):
    async with serving(sending([]), headers=[("X-Frame", "no")], date_header=False) as site:
        response = await site.ask(message)
    assert response.status >= 400
    assert (response.get("x-frame"), response.get("date")) == ("no", None)


@on_loop
async def test_a_default_date_replaces_the_servers():
    async with serving(hello, headers=[("Date", "today")]) as site:
        assert (await site.ask(request())).get("date") == "today"


@on_loop
async def test_cancelled_sends_do_not_pile_up_for_a_client_that_does_not_read():
    async def app(scope, receive, send):
        await send(start())
        for _ in range(200):
            with anyio.move_on_after(0.001):
                await send(body(bytes(MIB), True))
        gave_up.set()
        await send(body(b"end"))

    gave_up = asyncio.Event()
    async with serving(app) as site:
        client = site.connect()
        await client.send(request())
        await gave_up.wait()
        content = (await client.response()).body
    assert len(content) < 32 * MIB
    assert content[len(content) // MIB * MIB :] == b"end"


@on_loop
async def test_sends_from_several_tasks_keep_their_order():
    parts = [bytes([number]) * 2 * MIB for number in range(8)]

    async def app(scope, receive, send):
        messages = [start(), *(body(part, True) for part in parts), body()]
        await asyncio.gather(*map(send, messages))

    async with serving(app) as site:
        assert (await site.ask(request())).body == b"".join(parts)


@on_loop
async def test_a_receive_that_is_closed_leaves_nothing():
    async def app(scope, receive, send):
        await receive()
        call = receive()
        future = weakref.ref(call.send(None))
        call.close()
        await send(start())
        await send(body(repr(future()).encode()))

    async with serving(app) as site:
        assert (await site.ask(request())).body == b"None"


@pytest.mark.parametrize("raw_path", [b"/a\nb c", None, "text"])
@on_loop
async def test_a_scope_that_middleware_rewrote_is_logged_on_one_line(caplog, raw_path):
    async def app(scope, receive, send):
        scope["raw_path"] = raw_path
        await hello(scope, receive, send)

    with caplog.at_level(logging.INFO, "uvicorn.access"):
        async with serving(app) as site:
            await site.ask(request("/a%0Ab%20c"))
    assert '"GET /a%0Ab%20c HTTP/1.1" 200' in caplog.text
