"""What a request puts on the wire, and what it makes of the answer."""

import asyncio
import contextvars
import json
import random

import pytest
from client_tools import (
    CHUNKED,
    CLOSE,
    SILENCE,
    body_of,
    describe,
    echo,
    failure_of,
    read_all,
    reply,
    response_to,
)
from on_the_loop import until

from pynodeloop import http, stream
from pynodeloop.events import once
from pynodeloop.http._target import split_url
from pynodeloop.url import URL


async def test_a_response_is_an_incoming_message(mock):
    fields = ["X-A: 1", "x-a: 2", "Set-Cookie: a", "Set-Cookie: b"]
    server = await mock(reply(b"hello", *fields, status="201 Made it "))
    request = http.get(f"{server.url}/a?b#c")
    response = await response_to(request)
    assert isinstance(response, http.IncomingMessage)
    assert (response.status_code, response.status_message) == (201, "Made it")
    assert response.headers == {"content-length": "5", "x-a": "1, 2", "set-cookie": ["a", "b"]}
    assert response.raw_headers[2:4] == ["X-A", "1"]
    assert (response.http_version, response.method, response.url) == ("1.1", None, "")
    assert (response.req, response.socket) == (request, request.socket)
    assert http.IncomingMessage.socket.__get__(response) is None
    assert await read_all(response) == b"hello"
    head = f"GET /a?b HTTP/1.1\r\nHost: 127.0.0.1:{server.port}\r\nConnection: keep-alive\r\n\r\n"
    assert server.requests == [head.encode()]


async def test_events_come_in_nodes_order(mock):
    server, events = await mock(reply(b"hello")), []

    def answered(response):
        for name in ("data", "end", "close"):
            response.on(name, lambda *_, name=name: events.append(f"res {name}"))

    request = http.get(server.url, answered)
    for name in ("socket", "finish", "response", "close"):
        request.on(name, lambda *_, name=name: events.append(name))
    await once(request, "close")
    assert events == ["socket", "finish", "response", "res data", "res end", "close", "res close"]


@pytest.mark.parametrize(
    ("method", "headers", "writes", "last", "ending"),
    [
        ("GET", {}, [], None, b"keep-alive\r\n\r\n"),
        ("DELETE", {}, [], None, b"keep-alive\r\n\r\n"),
        ("DELETE", {"Content-Length": 0}, [], None, b"Content-Length: 0\r\n\r\n"),
        ("post", {}, [], None, b"Content-Length: 0\r\n\r\n"),
        ("POST", {}, [], "é", b"Content-Length: 2\r\n\r\n\xc3\xa9"),
        ("POST", {}, ["ab", ""], None, b"chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n"),
        ("GET", {}, ["a"], "b", b"chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n"),
        ("PUT", {"Content-Length": 2}, ["a"], "b", b"Content-Length: 2\r\n\r\nab"),
        ("PUT", {"Transfer-Encoding": "chunked"}, [], "a", b"chunked\r\n\r\n1\r\na\r\n0\r\n\r\n"),
    ],
)
async def test_framing_is_the_same_on_new_and_old_sockets(
    mock, method, headers, writes, last, ending
):
    server = await mock(reply())
    for _ in range(2):
        request = http.request(server.url, method=method, headers=headers)
        for chunk in writes:
            request.write(chunk)
        await body_of(request.end(last))
    assert server.connections == 1
    assert server.requests[0] == server.requests[1]
    assert server.requests[0].startswith(method.upper().encode())
    assert server.requests[0].endswith(ending)


async def test_options_override_the_url(serve):
    port = serve(describe).address().port
    options = {"host": "127.0.0.1", "port": port, "path": "/b", "auth": "me:pä"}
    seen = json.loads(await body_of(http.get("http://u:p@a.invalid:1/a", **options)))
    assert (seen["url"], seen["headers"]["host"]) == ("/b", f"127.0.0.1:{port}")
    assert seen["headers"]["authorization"] == "Basic bWU6cMOk"
    seen = json.loads(await body_of(http.get(URL(f"http://u:%40@127.0.0.1:{port}/a b/../é"))))
    assert (seen["url"], seen["headers"]["authorization"]) == ("/%C3%A9", "Basic dTpA")
    [response] = await once(http.get(lambda: None, port=str(port)), "response")
    assert json.loads(await read_all(response))["headers"]["host"] == f"localhost:{port}"


async def test_headers_can_change_until_the_first_write(serve):
    request = http.request(serve(describe).url, method="POST", headers={"A": [1, 2], "Host": "h"})
    request.set_header("B", "1").append_header("b", "2").set_header("C", "3").remove_header("c")
    assert (request.get_header("HOST"), request.headers_sent) == ("h", False)
    request.write("a")
    with pytest.raises(RuntimeError, match="already been sent"):
        request.set_header("D", "4")
    headers = json.loads(await body_of(request.end()))["headers"]
    assert [headers.get(name) for name in ("a", "b", "c", "host")] == ["1, 2", "1, 2", None, "h"]


async def test_ipv6_and_unix_sockets(stack, tmp_path):
    by_ip = await stack.enter_async_context(http.create_server(describe).listen(0, "::1"))
    host = f"[::1]:{by_ip.address().port}"
    assert json.loads(await body_of(http.get(f"http://{host}")))["headers"]["host"] == host
    await stack.enter_async_context(http.create_server(describe).listen(str(tmp_path / "s")))
    for reused in (False, True):
        request = http.get(socket_path=tmp_path / "s", path="/a")
        assert json.loads(await body_of(request))["url"] == "/a"
        assert request.reused_socket == reused


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"path": "/a b"}, ValueError, "percent-encoded"),
        ({"path": "/a\r\nX: y"}, ValueError, "percent-encoded"),
        ({"path": "/é"}, ValueError, "percent-encoded"),
        ({"method": "GET /"}, ValueError, "not an HTTP token"),
        ({"method": None}, TypeError, "method must be a str"),
        ({"headers": {"A": "b\r\nC: d"}}, ValueError, "control character"),
        ({"headers": {"A b": "c"}}, ValueError, "not an HTTP token"),
        ({"headers": 3}, TypeError, "headers must be"),
        ({"host": "a\r\nb"}, ValueError, "control character"),
        ({"host": "a:80"}, ValueError, "alone"),
        ({"port": 70000}, ValueError, "port must be"),
        ({"timeout": "soon"}, TypeError, "timeout must be"),
        ({"signal": 1}, TypeError, "signal must be"),
        ({"agent": 1}, TypeError, "agent must be"),
        ({"auth": ("a", "b")}, TypeError, "auth must be"),
        ({"metod": "GET", "timeout": 1}, TypeError, "metod"),
        ({"url": "https://127.0.0.1/"}, ValueError, "cannot go through http"),
        ({"url": "ftp://127.0.0.1/"}, ValueError, "http: or https:"),
        ({"url": "/path"}, ValueError, "Invalid URL"),
    ],
)
async def test_bad_options_raise_before_anything_connects(mock, options, kind, message):
    server = await mock(reply())
    with pytest.raises(kind, match=message):
        http.request(**{"url": server.url, **options})
    assert http.global_agent.sockets == {}


async def test_a_body_must_match_its_length(serve):
    request = http.request(serve(echo).url, method="POST", headers={"Content-Length": 3})
    with pytest.raises(ValueError, match="Content-Length is 3, but the body has 4"):
        request.write("abcd")
    with pytest.raises(ValueError, match="has 2 bytes"):
        request.end("ab")
    request.end("abc")
    with pytest.raises(RuntimeError, match="write after end"):
        request.write("d")
    assert await body_of(request) == b"abc"


async def test_a_response_split_at_every_byte(mock):
    wire = b"HTTP/1.1 103 Hints\r\nLink: a\r\n\r\n" + CHUNKED + b"2;x\r\nab\r\n0\r\nSum: 7\r\n\r\n"
    replies = [[wire[:cut], wire[cut:]] for cut in range(len(wire))]
    server = await mock(*replies, [bytes([byte]) for byte in wire])
    for _ in range(len(wire) + 1):
        hints = []
        response = await response_to(http.get(server.url).on("information", hints.append))
        assert (await read_all(response), response.trailers) == (b"ab", {"sum": "7"})
        assert [(hint.status_code, hint.headers) for hint in hints] == [(103, {"link": "a"})]
    assert server.connections == 1


async def test_responses_without_a_body_keep_the_connection(mock):
    sized = b"HTTP/1.1 %d X\r\nContent-Length: 5\r\n\r\n"
    server = await mock(sized % 200, sized % 304, b"HTTP/1.1 204 X\r\n\r\n", reply(b"last"))
    bodies = [await body_of(http.get(server.url, method=m)) for m in ("HEAD", "GET", "GET", "GET")]
    assert (bodies, server.connections) == ([b"", b"", b"", b"last"], 1)


async def test_a_body_that_ends_with_the_connection(mock):
    server = await mock([b"HTTP/1.0 200 OK\r\n\r\nab", b"c", CLOSE])
    response = await response_to(http.get(server.url))
    assert (await read_all(response), response.complete) == (b"abc", True)


async def test_trailers_go_both_ways(serve):
    async def answer(req, res):
        await read_all(req)
        res.add_trailers(req.trailers)
        res.end("a")

    request = http.request(serve(answer).url, method="POST")
    request.add_trailers({"Sum": 7})
    response = await response_to(request.end("body"))
    assert (await read_all(response), response.trailers) == (b"a", {"sum": "7"})


async def test_a_response_that_nobody_listens_for_is_dropped(serve):
    server = serve(lambda req, res: res.end(bytes(2**22)))
    await once(http.get(server.url), "close")
    assert len(*http.global_agent.free_sockets.values()) == 1


async def test_expect_continue(serve):
    request = http.request(serve(echo).url, method="PUT", headers={"Expect": "100-continue"})
    await once(request, "continue")
    assert await body_of(request.end("late")) == b"late"


async def test_a_refused_expectation_ends_the_request(mock):
    server = await mock(reply(b"no", status="417 No"), reads_bodies=False)
    request = http.request(server.url, method="PUT", headers={"Expect": "100-continue"})
    assert await body_of(request) == b"no"
    await server.all_closed()
    assert (request.destroyed, request.errored, request.write("a")) == (True, None, False)


async def test_a_refusal_stops_an_endless_upload(serve):
    server = serve(lambda req, res: res.write_head(413).end("too much"))
    request = http.request(server.url, method="POST")
    source = stream.Readable.from_(iter(lambda: bytes(1000), None))
    assert await body_of(source.pipe(request)) == b"too much"
    assert source.destroyed


@pytest.mark.parametrize("keep_alive", [True, False])
async def test_an_early_success_does_not_stop_the_upload(serve, agent, keep_alive):
    received = asyncio.Future()

    def answer(req, res):
        chunks = []
        req.on("data", chunks.append).on("end", lambda: received.set_result(b"".join(chunks)))
        res.end("accepted")

    chosen = agent(keep_alive=keep_alive)
    request = http.request(serve(answer).url, method="POST", agent=chosen)
    request.write("a")
    assert await body_of(request) == b"accepted"
    await once(request.end("b"), "close")
    assert (await received, request.writable_finished) == (b"ab", True)
    assert len(chosen.free_sockets) == keep_alive


async def test_a_pipeline_may_end_after_the_response(serve):
    request = http.request(serve(echo).url, method="PUT", headers={"Content-Length": 2})
    source = stream.PassThrough()
    piped = stream.pipeline(source, request)
    source.write("ab")
    assert await body_of(request) == b"ab"
    source.end()
    await piped


@pytest.mark.parametrize(
    ("event", "options", "status"),
    [
        ("upgrade", {"headers": {"Connection": "Upgrade", "Upgrade": "echo"}}, 101),
        ("connect", {"method": "CONNECT", "path": "site.test:1"}, 200),
    ],
)
async def test_a_tunnel_gets_the_socket(serve, agent, event, options, status):
    def tunnel(req, socket):
        socket.write(f"HTTP/1.1 {status} Go\r\nA: b\r\n\r\nfirst")
        socket.pipe(socket)

    server, chosen = serve(describe).on(event, tunnel), agent(max_sockets=1)
    request = http.get(server.url, agent=chosen, timeout=20_000, **options)
    waiting = body_of(http.get(server.url, agent=chosen))
    response, socket, head = await once(request, event)
    assert (response.status_code, response.headers, head) == (status, {"a": "b"}, b"first")
    assert await waiting
    chosen.destroy()
    assert await read_all(socket.end("echo")) == b"echo"
    assert (request.closed, request.errored) == (True, None)


async def test_an_upgrade_that_nobody_listens_for_is_an_error(mock):
    server = await mock(b"HTTP/1.1 101 Switching\r\n\r\n")
    assert (await failure_of(http.get(server.url))).code == "ERR_HTTP_UNEXPECTED_UPGRADE"
    await server.all_closed()


async def test_each_request_keeps_its_own_context(mock, agent):
    name, seen = contextvars.ContextVar("name"), []
    server, chosen = await mock(reply(b"a"), reply(b"b"), [CLOSE], [CLOSE]), agent(max_sockets=1)

    def start(value):
        name.set(value)
        request = http.get(server.url, lambda res: res.resume(), agent=chosen)
        for event in ("socket", "finish", "response", "error", "close"):
            request.on(event, lambda *_: seen.append((value, name.get())))
        return request

    *_, last = [contextvars.Context().run(start, value) for value in "abc"]
    await failure_of(last)
    assert {value for value, _ in seen} == {"a", "b", "c"}
    assert all(value == found for value, found in seen)


async def test_flush_headers_sends_the_head_alone(mock):
    server = await mock(SILENCE, reads_bodies=False)
    request = http.request(server.url, method="POST")
    request.flush_headers()
    await until(lambda: server.requests)
    assert server.requests[0].endswith(b"Transfer-Encoding: chunked\r\n\r\n")
    assert (await failure_of(request.destroy())).code == "ECONNRESET"


def test_the_short_cut_for_plain_urls_agrees_with_the_standard():
    rng = random.Random(0)
    parts = [*"///.?#a~'\\^|%@:é \n", "..", "%2e", "%2E"]
    hosts = ["a.b", "A.b:80", "a:081", "[::1]:8", "0x7f.1", "u@a", "a_b", "a:"]
    for _ in range(5000):
        url = f"http://{rng.choice(hosts)}/" + "".join(rng.choices(parts, k=rng.randint(0, 5)))
        assert split_url(url) == split_url(URL(url)), url
