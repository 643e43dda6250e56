"""Where messages begin and end (RFC 9112 6 and 7), for every kind of server."""

import email.utils
import time

import pytest
from on_the_loop import turns
from raw_http import CHUNKED, post, request

EXPECT = "Expect: 100-continue"


async def test_a_whole_body_gets_its_length_and_a_date(start, connect):
    before = int(time.time())
    response = await connect(await start()).ask(request())
    assert (response.status, response.reason, response.body) == (200, "OK", b"hello")
    assert response.get("content-length") == "5"
    date = email.utils.parsedate_to_datetime(response.get("date"))
    assert before - 1 <= date.timestamp() <= time.time()
    assert response.get("date") == email.utils.format_datetime(date, usegmt=True)


async def test_a_body_of_unknown_length_is_chunked(start, connect):
    client = connect(await start())
    response = await client.ask(request("/parts"))
    assert (response.get("transfer-encoding"), response.body) == ("chunked", b"onetwo")
    assert (await client.ask(request())).body == b"hello"


async def test_http_1_0_is_never_sent_chunks(start, connect):
    client = connect(await start())
    response = await client.ask(request("/parts", "Connection: keep-alive", version="1.0"))
    assert (response.get("transfer-encoding"), response.body) == (None, b"onetwo")
    assert response.get("connection") == "close"


async def test_http_1_0_needs_no_host(start, connect):
    assert (await connect(await start()).ask(b"GET /hello HTTP/1.0\r\n\r\n")).body == b"hello"


@pytest.mark.parametrize(("target", "length"), [("/hello", "5"), ("/parts", None)])
async def test_head_gets_no_body(start, connect, target, length):
    client = connect(await start())
    response = await client.ask(request(target, method="HEAD"))
    assert (response.status, response.get("content-length")) == (200, length)
    assert (await client.ask(request())).body == b"hello"


@pytest.mark.parametrize(("status", "length"), [(204, None), (205, "0"), (304, None)])
async def test_some_statuses_have_no_body(start, connect, status, length):
    client = connect(await start())
    response = await client.ask(request(f"/status?is={status}"))
    assert (response.status, response.get("content-length")) == (status, length)
    assert response.get("transfer-encoding") is None
    assert (await client.ask(request())).body == b"hello"


BODIES = [
    post("/echo", body=b"hello, world"),
    post("/echo", CHUNKED, body=b'5;a="b"\r\nhello\r\n007\r\n, world\r\n0\r\nSum: 1\r\n\r\n'),
]


@pytest.mark.parametrize("message", BODIES, ids=["length", "chunked"])
async def test_requests_may_be_split_at_any_byte(start, connect, message):
    client = connect(await start())
    both = message + b"\r\n" + request()
    for pieces in [
        *((both[:at], both[at:]) for at in range(1, len(both))),
        [bytes([byte]) for byte in both],
    ]:
        for piece in pieces:
            await client.send(piece)
            await turns(2)
        assert (await client.response()).body == b"hello, world"
        assert (await client.response()).body == b"hello"


@pytest.mark.parametrize("size", [1, 3_000_000])
async def test_a_body_that_nobody_reads_is_never_taken_for_requests(start, connect, size):
    client = connect(await start())
    await client.send(post("/hello", body=(request("/fail") * size)[: size + 40]))
    assert (await client.response()).body == b"hello"
    assert (await client.ask(request("/name?is=next"))).body == b"next"


async def test_an_ignored_upgrade_keeps_its_body(start, connect):
    client = connect(await start())
    message = post("/echo", "Connection: Upgrade", "Upgrade: h2c", body=b"the body")
    assert (await client.ask(message)).body == b"the body"
    assert (await client.ask(request())).body == b"hello"


async def test_a_client_that_expects_it_is_told_to_continue(start, connect):
    client = connect(await start())
    assert (await client.ask(post("/echo", EXPECT, "Content-Length: 4"))).status == 100
    assert (await client.ask(b"body")).body == b"body"


async def test_http_1_0_is_not_told_to_continue(start, connect):
    message = request("/echo", EXPECT, method="POST", version="1.0", body=b"body")
    assert (await connect(await start()).ask(message)).status == 200


async def test_an_unknown_expectation_fails(start, connect):
    site = await start()
    assert (await connect(site).ask(request("/hello", "Expect: miracles"))).status == 417
    assert site.begun.empty()


MALFORMED = {
    "not HTTP": (b"\x16\x03\x01\x02\x00", 400),
    "no version": (b"GET /\r\n\r\n", 400),
    "HTTP/2": (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505),
    "bare LF": (b"GET /hello HTTP/1.1\nHost: test\n\n", 400),
    "no host": (b"GET /hello HTTP/1.1\r\n\r\n", 400),
    "two hosts": (request("/hello", "Host: other"), 400),
    "space before colon": (request("/hello", "Name : value"), 400),
    "folded line": (request("/hello", "Name: one", " two"), 400),
    "NUL": (request("/hello", "Name: \0"), 400),
    "signed length": (post("/echo", "Content-Length: +1"), 400),
    "two lengths": (post("/echo", "Content-Length: 1", "Content-Length: 2"), 400),
    "length and chunks": (post("/echo", "Content-Length: 5", CHUNKED), 400),
    "chunks not last": (post("/echo", "Transfer-Encoding: chunked, gzip"), 400),
    "unknown coding": (post("/echo", "Transfer-Encoding: rot13, chunked"), 501),
    "chunks from 1.0": (request("/echo", CHUNKED, method="POST", version="1.0"), 400),
    "long target": (request("/" + "a" * 16384), 414),
    "long head": (request("/hello", "Name: " + "a" * 16384), 431),
    "tunnel": (request("test:443", method="CONNECT"), 501),
}


@pytest.mark.parametrize(("message", "status"), MALFORMED.values(), ids=MALFORMED)
async def test_a_bad_head_is_refused_and_ends_the_connection(start, connect, message, status):
    site = await start()
    client = connect(site)
    await client.send(request() + message + request())
    assert (await client.response()).body == b"hello"
    response = await client.response()
    assert (response.status, response.get("connection")) == (status, "close")
    assert await client.rest() == b""
    assert site.begun.qsize() == 1


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"zz\r\n", 400),
        (b"2\r\nabc\r\n", 400),
        (b"1" * 17 + b"\r\n", 400),
        (b"1;" + b"a" * 20000, 413),
        (b"0\r\nName: " + b"a" * 20000, 431),
    ],
    ids=["size", "overrun", "overflow", "extension", "trailer"],
)
async def test_a_bad_chunk_is_refused_and_fails_the_read(start, connect, caplog, body, status):
    site = await start()
    client = connect(site)
    assert (await client.ask(post("/echo", CHUNKED, body=body) + request())).status == status
    assert await client.rest() == b""
    assert isinstance(await site.ended.get(), ConnectionError)
    await turns()
    assert not [record for record in caplog.records if record.exc_info]


async def test_a_bad_chunk_after_the_response_gets_no_second_one(start, connect):
    client = connect(await start())
    assert (await client.ask(post("/hello", CHUNKED))).body == b"hello"
    await client.send(b"zz\r\n")
    assert await client.rest() == b""


async def test_a_failing_handler_gives_500_and_is_logged(start, connect, caplog):
    client = connect(await start())
    response = await client.ask(request("/fail"))
    assert (response.status, response.body) == (500, b"Internal Server Error\n")
    assert "LookupError: a secret" in caplog.text
    assert (await client.ask(request("/fail", method="HEAD"))).status == 500
    assert (await client.ask(request())).body == b"hello"


@pytest.mark.parametrize(("version", "sign"), [("1.1", EOFError), ("1.0", ConnectionResetError)])
async def test_a_response_that_fails_halfway_never_looks_complete(start, connect, version, sign):
    site = await start()
    client = connect(site)
    site.proceed.set()
    with pytest.raises(sign):
        await client.ask(request("/fail?late=1", version=version))
