"""IncomingMessage and ServerResponse."""

import asyncio
import http as standard_http
import types

import pytest
from on_the_loop import turns
from raw_http import CHUNKED, CLOSE, MIB, post, request

from pynodeloop import events, http, stream


@pytest.fixture
def exchange(serve, connect):
    """Sends a request, and returns the client, req and res, for the test to act as the handler."""

    async def exchange(message=None):
        server = serve()
        client = connect(server)
        await client.send(message or request())
        return client, *await events.once(server, "request")

    return exchange


async def test_the_request_line_and_the_socket(exchange):
    client, req, res = await exchange(request("/a%20b?c=d", method="PURGE", version="1.0"))
    assert (req.method, req.url, req.http_version) == ("PURGE", "/a%20b?c=d", "1.0")
    assert (req.socket.remote_address, req.socket.remote_port) == client.socket.getsockname()
    assert res.socket is req.socket
    assert res.req is req
    assert req.method in http.METHODS
    req.url, req.user = "/rewritten", "ada"
    assert (req.url, req.user) == ("/rewritten", "ada")


async def test_repeated_headers_follow_nodes_rules(exchange):
    names = ["Accept", "Cookie", "Set-Cookie", "User-Agent"]
    fields = [f"{name}:  {value} " for value in "abc" for name in names]
    _, req, _ = await exchange(request("/", *fields, "X-Latin: caf\xe9", "X-Empty:"))
    assert req.headers == {
        "host": "test",
        "accept": "a, b, c",
        "cookie": "a; b; c",
        "set-cookie": ["a", "b", "c"],
        "user-agent": "a",
        "x-latin": "caf\xe9",
        "x-empty": "",
    }
    assert req.headers is req.headers
    assert req.headers_distinct["user-agent"] == ["a", "b", "c"]
    assert req.raw_headers[:6] == ["Host", "test", "Accept", "a", "Cookie", "a"]


async def test_many_different_header_names(exchange):
    _, req, _ = await exchange(request("/", *(f"X-{n}: {n}" for n in range(1000))))
    assert req.headers == {"host": "test"} | {f"x-{n}": str(n) for n in range(1000)}


@pytest.mark.parametrize(
    ("target", "host"),
    [("http://a:81/b", "a:81"), ("http://a?b", "a"), ("http://a", "a"), ("/http://a", "test")],
)
async def test_an_absolute_target_overrides_host(exchange, target, host):
    _, req, _ = await exchange(request(target))
    assert (req.url, req.headers["host"], req.raw_headers[1]) == (target, host, "test")


async def test_a_body_and_its_trailers(exchange):
    client, req, _ = await exchange(post("/", CHUNKED, body=b"1\r\n\xc3\r\n"))
    assert (req.complete, req.trailers) == (False, {})
    await client.send(b"1\r\n\xa9\r\n0\r\nSum: 1\r\nsum: 2\r\n\r\n")
    assert [text async for text in req.set_encoding("utf8")] == ["\xe9"]
    assert (req.complete, req.trailers) == (True, {"sum": "1, 2"})
    assert req.trailers_distinct == {"sum": ["1", "2"]}
    assert req.raw_trailers == ["Sum", "1", "sum", "2"]


async def test_a_request_piped_into_its_response(serve, connect):
    client = connect(serve(lambda req, res: req.pipe(res)))
    body = bytes(range(256)) * 32768
    _, response = await asyncio.gather(client.send(post("/", body=body)), client.response())
    assert response.body == body


@pytest.mark.parametrize("fields", [[], [CLOSE]])
async def test_a_body_can_be_read_after_the_response(exchange, fields):
    client, req, res = await exchange(post("/", "Content-Length: 4", *fields))
    chunks = aiter(req)
    res.end()
    await client.response()
    await client.send(b"body")
    assert [chunk async for chunk in chunks] == [b"body"]


async def test_a_dropped_body_does_not_look_empty(exchange):
    client, req, res = await exchange(post("/", body=b"body"))
    res.end()
    await client.response()
    await turns()
    with pytest.raises(Exception, match="closed before"):
        await anext(aiter(req))


async def test_a_paused_body_that_nobody_wants_is_dropped(serve, connect):
    client = connect(serve(lambda req, res: (req.pause(), res.end(req.url))))
    assert (await client.ask(post("/first", body=bytes(8 * MIB)))).body == b"/first"
    assert (await client.ask(request("/next"))).body == b"/next"


async def test_leaving_async_for_early_still_lets_it_answer(serve, connect):
    async def refuse(req, res):
        async for _ in req:
            break
        res.write_head(413).end()

    client = connect(serve(refuse))
    for _ in range(2):
        assert (await client.ask(post("/", body=bytes(4 * MIB)))).status == 413


def record(req, res):
    seen = []
    for name, emitter in [("req", req), ("res", res)]:
        for event in ("aborted", "end", "finish", "error", "close"):
            emitter.on(event, lambda *_, text=f"{name} {event}": seen.append(text))
    return seen


async def test_the_events_of_an_exchange(exchange):
    _, req, res = await exchange()
    seen = record(req, res)
    res.end()
    await turns()
    assert seen == ["res finish", "res close", "req end", "req close"]


async def test_the_events_of_an_aborted_exchange(exchange):
    client, req, res = await exchange(post("/", "Content-Length: 9"))
    seen = record(req, res)
    client.reset()
    await events.once(res, "close")
    assert seen == ["req aborted", "req error", "req close", "res close"]
    assert (req.aborted, req.errored.code, res.writable_finished) == (True, "ECONNRESET", False)
    assert res.write_head(200).write("late") is False
    res.end("later")


@pytest.mark.parametrize("sends_head", [False, True])
async def test_a_silent_response_hears_that_its_client_left(exchange, sends_head):
    client, _, res = await exchange()
    if sends_head:
        res.flush_headers()
        await client.head()
    client.close()
    await events.once(res, "close")
    assert not res.writable_finished


async def test_headers_can_be_changed_until_they_are_sent(exchange):
    client, _, res = await exchange()
    res.set_header("X-One", "a").set_header("x-ONE", 1).set_header("X-Gone", "b")
    res.append_header("Set-Cookie", "a=1").append_header("Set-Cookie", ["b=2", b"c=3"])
    res.set_headers({"X-Two": -2.5}).remove_header("x-gone")
    assert (res.get_header("X-One"), res.has_header("X-Gone")) == (1, False)
    assert res.get_header_names() == list(res.get_headers()) == ["x-one", "set-cookie", "x-two"]
    res.status_code, res.status_message = standard_http.HTTPStatus.CREATED, "Made"
    assert not res.headers_sent
    res.write("a")
    assert res.headers_sent
    for change in (res.set_header, res.append_header, lambda *_: res.write_head(200)):
        with pytest.raises(RuntimeError, match="already been sent"):
            change("X-Late", "a")
    response = await client.head()
    assert (response.status, response.reason) == (201, "Made")
    assert response.fields[0] == ("x-ONE", "1")
    assert (response.all("set-cookie"), response.get("x-two")) == (["a=1", "b=2", "c=3"], "-2.5")


@pytest.mark.parametrize(
    "headers",
    [
        {"A": [1, 2]},
        types.MappingProxyType({"A": (1, 2)}),
        [("A", 1), ("A", 2)],
        ["A", 1, "A", 2],
    ],
)
@pytest.mark.parametrize("replaces", [False, True])
async def test_write_head_takes_headers_in_any_form(exchange, headers, replaces):
    client, _, res = await exchange()
    if replaces:
        res.set_header("a", "old")
    res.write_head(299, headers).end()
    response = await client.response()
    assert (response.status, response.reason, response.all("a")) == (299, "", ["1", "2"])


async def test_nothing_can_be_injected_into_a_head(exchange):
    client, _, res = await exchange()
    bad_values = ["a\r\nB: c", "a\n", "a\r", "a\0", b"a\n", ["a", "b\n"], "\u010a"]
    bad = [("A", value) for value in bad_values] + [
        (name, "a") for name in ("A\n", "A:", "", "A B")
    ]
    for name, value in bad:
        for call in (res.set_header, res.append_header):
            with pytest.raises(ValueError, match="header"):
                call(name, value)
        for call in (res.add_trailers, res.write_early_hints, lambda h: res.write_head(200, h)):
            with pytest.raises(ValueError, match="header"):
                call({name: value})
    with pytest.raises(ValueError, match="status_message"):
        res.write_head(200, "OK\r\nB: c")
    values = ["a"]
    res.set_header("A", values).status_message = None
    values.append("b\r\nB: c")
    with pytest.raises(ValueError, match="header"):
        res.end()
    res.remove_header("A")
    res.end()
    names = [name for name, _ in (await client.response()).fields]
    assert names == ["Date", "Connection", "Keep-Alive", "Content-Length"]


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ((99,), ValueError, "status_code"),
        ((2**70,), ValueError, "status_code"),
        (("200",), TypeError, "status_code"),
        ((200, 5), TypeError, "headers"),
        ((200, ["A"]), ValueError, "no value"),
        ((200, {"A": None}), TypeError, "value"),
        ((200, {1: "a"}), TypeError, "name"),
        ((200, {"Content-Length": -1}), ValueError, "Content-Length"),
        ((200, {"Content-Length": [1, 2]}), ValueError, "Content-Length"),
        ((200, {"Transfer-Encoding": "gzip"}), ValueError, "Transfer-Encoding"),
    ],
)
async def test_a_bad_head_raises_and_names_the_cause(exchange, arguments, error, text):
    _, _, res = await exchange()
    with pytest.raises(error, match=text):
        res.write_head(*arguments)
    assert not res.headers_sent


async def test_a_body_must_match_its_length(exchange):
    client, _, res = await exchange()
    res.set_header("Content-Length", 4).write("ab")
    for call, chunk in [(res.write, "cde"), (res.end, "c"), (res.end, None)]:
        with pytest.raises(ValueError, match="Content-Length is 4"):
            call(chunk)
    res.end("\xe9")
    assert (await client.response()).body == "ab\xe9".encode()
    with pytest.raises(RuntimeError, match="write after end"):
        res.write("more")


@pytest.mark.parametrize(
    ("method", "status", "length"), [("HEAD", 200, "9"), ("GET", 304, "9"), ("GET", 204, None)]
)
async def test_a_length_without_its_body(exchange, method, status, length):
    client, _, res = await exchange(request(method=method))
    res.write_head(status, {"Content-Length": 9}).end()
    assert (await client.head()).get("content-length") == length
    assert not await client.has_input()


async def test_a_length_wins_over_chunks(exchange):
    client, _, res = await exchange()
    res.write_head(200, {"Transfer-Encoding": "chunked", "Content-Length": 2}).end("ab")
    assert (await client.response()).body == b"ab"


async def test_a_handler_can_end_the_connection(exchange):
    client, _, res = await exchange()
    res.set_header("Connection", "close").end()
    assert (await client.response()).get("connection") == "close"
    assert await client.rest() == b""


@pytest.mark.parametrize("date", [None, "yesterday"])
async def test_the_date_can_be_replaced_or_left_out(exchange, date):
    client, _, res = await exchange()
    res.send_date = date is not None
    res.write_head(200, {"Date": date} if date else {}).end()
    assert (await client.response()).get("date") == date


@pytest.mark.parametrize(("version", "trailers"), [("1.1", [("Sum", "7")]), ("1.0", [])])
async def test_trailers_and_early_hints_are_for_http_1_1(exchange, version, trailers):
    client, _, res = await exchange(request(version=version))
    res.write_early_hints({"Link": "</a.css>"})
    res.add_trailers({"Sum": 7, "Content-Length": 1})
    res.end("body")
    if version == "1.1":
        hints = await client.response()
        assert (hints.status, hints.fields) == (103, [("Link", "</a.css>")])
    response = await client.response()
    assert (response.body, response.trailers) == (b"body", trailers)


async def test_corked_writes_and_callbacks(exchange):
    client, _, res = await exchange()
    done = []
    res.cork()
    for number in range(20):
        res.write(bytes([number]) * 200_000, lambda err, n=number: done.append(err or n))
    res.end(lambda err: done.append(err or "end"))
    assert (await client.response()).body == b"".join(bytes([n]) * 200_000 for n in range(20))
    await stream.finished(res)
    assert done == [*range(20), "end"]


async def test_a_stale_response_cannot_touch_the_next(serve, connect):
    server = serve()
    client = connect(server)
    await client.send(request() * 2)
    first_req, first = await events.once(server, "request")
    first.end("first")
    _, second = await events.once(server, "request")
    first.flush_headers()
    first.write_continue()
    first.write_early_hints({"Link": "</a>"})
    first.end().destroy()
    first_req.destroy()
    second.end("second")
    assert [(await client.response()).body for _ in "12"] == [b"first", b"second"]


async def test_another_thread_may_not_answer(exchange):
    _, _, res = await exchange()
    for call in (res.end, res.flush_headers, res.destroy, lambda: res.set_timeout(1)):
        with pytest.raises(RuntimeError, match="thread"):
            await asyncio.to_thread(call)
