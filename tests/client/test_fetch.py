import asyncio
import gc
import gzip
import json
import random
import zlib

import pytest
from client_tools import CLOSE, HALF, SILENCE, describe, read_all, redirect, reply
from on_the_loop import until

import pynodeloop as node
from pynodeloop import http, stream
from pynodeloop.url import URLSearchParams
from pynodeloop.zlib import ZlibError

DATA = bytes(random.Random(0).choices(b"etaoin", k=600_000))


async def seen_by(url, **options):
    return await (await node.fetch(url, **options)).json()


async def test_a_response(mock):
    fields = ["ETag: a", "etag: b", "Set-Cookie: a=1, 2", "Set-Cookie: b=2"]
    server = await mock(reply(b"\xef\xbb\xbf\xc3\xa9\xff", *fields, status="404 Gone Away"))
    response = await node.fetch(f"{server.url}/a/../b?c#d")
    assert isinstance(response, node.Response)
    assert (response.status, response.status_text, response.ok) == (404, "Gone Away", False)
    assert (response.url, response.redirected) == (f"{server.url}/b?c", False)
    headers = response.headers
    assert (headers["eTAG"], headers.get("none"), headers.has("ETAG")) == ("a, b", None, True)
    assert headers.get_set_cookie() == ["a=1, 2", "b=2"]
    assert not response.body_used
    assert await response.text() == "é\ufffd"
    assert response.body_used
    with pytest.raises(RuntimeError, match="already been read"):
        await response.bytes()


async def test_it_is_a_promise(mock):
    server = await mock(reply(b'{"then": 1}'))
    assert await node.fetch(server.url).then(lambda response: response.json()) == {"then": 1}


@pytest.mark.parametrize("text", [b"{", b" " * 300_000], ids=["short", "long"])
async def test_bad_json(mock, text):
    with pytest.raises(json.JSONDecodeError):
        await seen_by((await mock(reply(text))).url)


async def chunks():
    yield "a"
    yield b"b"


@pytest.mark.parametrize(
    ("make", "sent", "content_type", "length"),
    [
        (lambda: "é", "é", "text/plain;charset=UTF-8", "2"),
        (lambda: bytearray(b"ab"), "ab", None, "2"),
        (lambda: None, "", None, "0"),
        (
            lambda: URLSearchParams({"a": "b c"}),
            "a=b+c",
            "application/x-www-form-urlencoded;charset=UTF-8",
            "5",
        ),
        (lambda: [b"a", "b"], "ab", None, None),
        (chunks, "ab", None, None),
        (lambda: stream.PassThrough().end("ab"), "ab", None, None),
    ],
)
async def test_bodies(serve, make, sent, content_type, length):
    seen = await seen_by(serve(describe).url, method="post", body=make())
    assert (seen["method"], seen["body"]) == ("POST", sent)
    assert seen["headers"].get("content-type") == content_type
    assert seen["headers"].get("content-length") == length


async def test_the_callers_headers_win(serve):
    url, given = serve(describe).url, {"accept": "a/b", "content-type": "c/d", "Range": "bytes=1-"}
    headers = (await seen_by(url, method="PUT", body="a", headers=given))["headers"]
    assert (headers["accept"], headers["content-type"]) == ("a/b", "c/d")
    assert headers["accept-encoding"] == "identity"
    assert (await seen_by(url))["headers"]["accept-encoding"] == "gzip, deflate"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "nonsense"}, "Invalid URL"),
        ({"url": "file:///tmp"}, "http: or https:"),
        ({"url": "http://a:b@127.0.0.1/"}, "no user name or password"),
        ({"body": "a"}, "can have a body"),
        ({"method": "POST", "body": {"a": 1}}, "body must be"),
        ({"method": "POST", "body": [1]}, "chunk must be"),
        ({"method": "POST", "body": "ab", "headers": {"Content-Length": 1}}, "Content-Length is 1"),
        (
            {"method": "POST", "body": ["a"], "headers": {"Content-Length": 2}},
            "Content-Length is 2",
        ),
        ({"method": "connect"}, "fetch allows"),
        ({"redirect": "maybe"}, "redirect must be"),
        ({"timeout": "5"}, "timeout must be"),
        ({"heders": {}}, "heders"),
    ],
)
async def test_bad_arguments_reject(mock, options, message):
    promise = node.fetch(**{"url": (await mock(SILENCE)).url, **options})
    with pytest.raises((TypeError, ValueError), match=message):
        await promise


@pytest.mark.parametrize(
    ("status", "method", "then"),
    [
        (301, "POST", "GET"),
        (302, "POST", "GET"),
        (302, "PUT", "PUT"),
        (303, "PUT", "GET"),
        (307, "POST", "POST"),
        (308, "POST", "POST"),
    ],
)
async def test_a_redirect_keeps_or_drops_the_body(mock, serve, status, method, then):
    target = serve(describe).url
    first = await mock(redirect(f"{target}/\xc3\xa9 a#b", status))
    response = await node.fetch(first.url, method=method, body="a", headers={"X-A": "b"})
    seen = await response.json()
    assert (response.redirected, response.url) == (True, f"{target}/%C3%A9%20a")
    assert (seen["method"], seen["body"]) == (then, "" if then == "GET" else "a")
    assert ("content-type" in seen["headers"], seen["headers"]["x-a"]) == (then != "GET", "b")


async def test_credentials_stay_with_their_origin(mock):
    home = await mock(redirect("/next"), None, reply())
    away = await mock(redirect(home.url))
    home.replies[1] = redirect(away.url)
    headers = dict.fromkeys(["Authorization", "cookie", "Proxy-Authorization", "Host"], "secret")
    await node.fetch(home.url, headers=headers)
    assert [head.count(b"secret") for head in home.requests + away.requests] == [4, 4, 0, 0]
    assert f"127.0.0.1:{away.port}".encode() in away.requests[0]
    assert home.connections == 1


async def test_a_client_certificate_stays_with_its_origin(serve, identity, ca):
    shown = []

    def answer(req, res):
        shown.append(req.socket.get_peer_certificate() is not None)
        res.write_head(302, {"Location": req.url[1:]} if req.url != "/" else {}).end()

    options = {"ca": ca, "request_cert": True, "reject_unauthorized": False, **identity}
    home, away = serve(answer, **options), serve(answer, **options)
    response = await node.fetch(f"{home.url}/{away.url}", ca=ca, **identity)
    assert (shown, response.url) == ([True, False], f"{away.url}/")


async def test_a_redirect_to_https_uses_the_tls_options(mock, serve, agent, identity, ca):
    first = await mock(redirect(serve(describe, **identity).url + "/a"))
    assert (await seen_by(first.url, ca=ca, agent=agent()))["url"] == "/a"


@pytest.mark.limit("HTTP client: redirects")
async def test_twenty_redirects_are_the_most(mock):
    server = await mock(*[redirect("/")] * 20, reply(b"end"), redirect("/"))
    assert await (await node.fetch(server.url)).text() == "end"
    with pytest.raises(ValueError, match="20 already") as caught:
        await node.fetch(server.url)
    assert (caught.value.code, len(server.requests)) == ("ERR_TOO_MANY_REDIRECTS", 42)


@pytest.mark.parametrize(
    ("answer", "options", "message"),
    [
        (redirect("/"), {"redirect": "error"}, "redirect is 'error'"),
        (redirect("file:///tmp"), {}, "http: or https:"),
        (redirect("http://["), {}, "Invalid URL"),
        (redirect("http://a:b@127.0.0.1/"), {}, "no user name"),
        (redirect("/a\r\nLocation: /b"), {}, "several locations"),
        (redirect("/", 307), {"method": "PUT", "body": ["a"]}, "streamed body"),
    ],
)
async def test_redirects_that_are_refused(mock, answer, options, message):
    with pytest.raises(ValueError, match=message):
        await node.fetch((await mock(answer)).url, **options)


async def test_redirects_that_are_responses(mock):
    server = await mock(redirect("/a"), reply(status="302 Nowhere"))
    assert (await node.fetch(server.url, redirect="manual")).headers["location"] == "/a"
    assert (await node.fetch(server.url)).status == 302


async def test_a_redirect_does_not_wait_for_its_own_body(mock):
    server = await mock(redirect("/a")[:-1], reply(b"a"))
    assert await (await node.fetch(server.url)).text() == "a"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("coding", "encode"),
    [
        ("gzip", gzip.compress),
        ("X-GZIP", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("deflate, identity, gzip", lambda data: gzip.compress(zlib.compress(data))),
        ("gzip, unknown", bytes),
    ],
)
async def test_content_codings(mock, coding, encode, streamed):
    field = f"Content-Encoding: {coding}"
    bodies = [DATA, b"short", b""]
    server = await mock(*(reply(body and encode(body), field) for body in bodies))
    for body in bodies:
        response = await node.fetch(server.url)
        assert await (read_all(response.body) if streamed else response.bytes()) == body
    assert server.connections == 1


@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ([HALF, CLOSE], ConnectionResetError),
        (
            [reply(gzip.compress(b"abc"), "Content-Encoding: gzip")[:-3], CLOSE],
            ConnectionResetError,
        ),
        (reply(gzip.compress(b"abc")[:-3], "Content-Encoding: gzip"), ZlibError),
        (reply(b"not gzip", "Content-Encoding: gzip"), ZlibError),
        (reply(b"a", "Content-Encoding: " + "gzip," * 6), ValueError),
    ],
    ids=["cut", "cut gzip", "short gzip", "not gzip", "six codings"],
)
@pytest.mark.parametrize("delay", [0, 5])
async def test_a_broken_body_is_an_error(mock, steps, kind, delay):
    server = await mock(steps)
    for read in (lambda response: response.text(), lambda response: read_all(response.body)):
        response = await node.fetch(server.url)
        if delay:
            await node.sleep(delay)
        with pytest.raises(kind):
            await read(response)


async def test_the_body_streams_and_outlives_its_response(mock):
    server = await mock([HALF, go := asyncio.Event(), b"def"])
    body = (await node.fetch(server.url)).body
    gc.collect()
    parts = aiter(body)
    assert await anext(parts) == b"abc"
    go.set()
    assert await read_all(parts) == b"def"


async def test_a_body_can_be_asked_for_and_then_collected(mock):
    server = await mock(reply(b"a"), b"HTTP/1.1 204 Empty\r\n\r\n")
    for has_body, text in [(True, "a"), (False, "")]:
        response = await node.fetch(server.url)
        assert (response.body is not None, await response.text()) == (has_body, text)


@pytest.mark.parametrize("way", ["drop", "drop body", "close", "destroy", "break", "cancel"])
async def test_an_unread_response_gives_up_its_connection(mock, way):
    server = await mock(HALF)
    response = await node.fetch(server.url, signal=node.AbortController().signal)
    if way == "drop":
        del response
    elif way == "drop body":
        assert response.body
        del response
        gc.collect()
    elif way == "close":
        response.close()
    elif way == "destroy":
        response.body.destroy()
    elif way == "break":
        async for _ in response.body:
            break
    else:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(response.text(), 0.005)
    await server.all_closed()


async def test_short_unread_responses_share_one_connection(mock):
    server = await mock(reply(b"abc"))
    kept = [await node.fetch(server.url) for _ in range(5)]
    assert (server.connections, await kept[0].text()) == (1, "abc")


async def test_an_unread_response_does_not_hold_the_program(mock, run_script):
    server = await mock(HALF)
    source = f"""
        import sys
        import pynodeloop as node

        assert "pynodeloop.http" not in sys.modules
        kept = node.run(node.fetch({server.url!r}))
        print(kept.status)
    """
    result = await asyncio.to_thread(run_script, source, command=False)
    assert (result.stdout, result.stderr) == ("200\n", "")


@pytest.mark.parametrize("steps", [SILENCE, HALF], ids=["head", "body"])
async def test_timeouts_and_signals_reject(mock, steps):
    server = await mock(steps)
    with pytest.raises(TimeoutError, match="no traffic for 30 ms"):
        await seen_by(server.url, timeout=30)
    with pytest.raises(TimeoutError):
        await seen_by(server.url, signal=node.AbortSignal.timeout(30))
    with pytest.raises(node.AbortError):
        await node.fetch(server.url, signal=node.AbortSignal.abort())
    await until(lambda: not http.global_agent.sockets)


async def test_cancelling_the_last_waiter_stops_the_request(mock):
    server = await mock([go := asyncio.Event(), reply(b"a")], SILENCE)
    shared = node.fetch(server.url)
    other = shared.then(lambda response: response.text())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(shared, 0.005)
    go.set()
    assert await other == "a"
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.005):
            await node.fetch(server.url)
    await server.all_closed()


@pytest.mark.parametrize("name", ["host", "path", "port"])
async def test_only_the_url_says_where_a_request_goes(mock, tmp_path, name):
    server = await mock(reply())
    value = {"host": "127.0.0.1", "path": str(tmp_path / "a"), "port": server.port}[name]
    with pytest.raises(TypeError, match=f"takes {name} from the URL"):
        await node.fetch(server.url, **{name: value})
