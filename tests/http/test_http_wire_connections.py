"""Persistence, pipelining, deadlines, back-pressure and closing, for every kind of server."""

import asyncio
import hashlib
import socket
import struct
import time

import pytest
from holdings import resident_bytes
from http_sites import BLOCK
from on_the_loop import turns
from raw_http import CLOSE, MIB, post, request

from pynodeloop.testing import FakeClock


@pytest.mark.parametrize(
    ("version", "fields"), [("1.1", []), ("1.0", ["Connection: Keep-Alive"])], ids=["1.1", "1.0"]
)
async def test_a_connection_is_kept_alive(start, connect, version, fields):
    client = connect(await start())
    for _ in range(3):
        response = await client.ask(request("/hello", *fields, version=version))
        assert (response.get("connection"), response.body) == ("keep-alive", b"hello")
        assert response.get("keep-alive") == "timeout=75"


@pytest.mark.parametrize("message", [request("/hello", CLOSE), request(version="1.0")])
async def test_nothing_is_served_after_a_request_to_close(start, connect, message):
    site = await start()
    client = connect(site)
    assert (await client.ask(message + request())).get("connection") == "close"
    assert await client.rest() == b""
    assert site.begun.qsize() == 1


async def test_a_last_response_is_not_lost_to_unread_input(start, connect):
    client = connect(await start())
    await client.send(post("/hello", CLOSE, body=bytes(16 * MIB)))
    assert (await client.response()).body == b"hello"
    assert await client.rest() == b""


async def test_pipelined_requests_are_answered_in_order(start, connect):
    site = await start()
    client = connect(site)
    await client.send(request("/wait") + b"".join(request(f"/name?is={n}") for n in range(300)))
    assert not await client.has_input()
    site.proceed.set()
    bodies = [(await client.response()).body for _ in range(301)]
    assert bodies == [b"waited", *(b"%d" % n for n in range(300))]


def count_segments(client):
    """Linux's tcpi_data_segs_in."""
    info = client.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
    return struct.unpack_from("I", info, 152)[0]


async def test_a_batch_of_responses_shares_one_write(start, connect):
    client = connect(await start())
    await client.send(request() * 16)
    for _ in range(16):
        assert (await client.response()).body == b"hello"
    assert count_segments(client) == 1


async def test_a_ready_response_does_not_wait_for_the_next(start, connect):
    client = connect(await start())
    assert (await client.ask(request() + request("/wait"))).body == b"hello"


@pytest.mark.measures_memory
async def test_a_client_that_pipelines_without_reading_is_paused(start, connect):
    site = await start()
    client = connect(site)
    message = request("/blocks?count=1&size=4096")
    before = resident_bytes()
    assert await client.send_until_paused(message * 1000, 64 * MIB) < 16 * MIB
    assert resident_bytes() - before < 16 * MIB
    for _ in range(site.begun.qsize() + 100):
        assert (await client.response()).body == BLOCK[:4096]


@pytest.mark.parametrize("size", [len(BLOCK), 1024])
@pytest.mark.measures_memory
async def test_a_download_waits_for_a_client_that_does_not_read(start, connect, size):
    site = await start()
    client = connect(site)
    before = resident_bytes()
    await client.send(request(f"/blocks?count={256 * MIB // size}&size={size}"))
    await client.head()
    await turns(100)
    assert site.written < 16 * MIB
    await client.skip(256 * MIB)
    assert resident_bytes() - before < 16 * MIB
    assert (await client.ask(request())).body == b"hello"


@pytest.mark.limit("HTTP server: a body")
@pytest.mark.measures_memory
async def test_an_upload_waits_for_a_handler_that_does_not_read(start, connect):
    site = await start()
    client = connect(site)
    block, size = bytes(range(256)) * 4096, 64 * MIB
    before = resident_bytes()
    await client.send(post("/digest", f"Content-Length: {size}"))
    sent = await client.send_until_paused(block, size)
    assert sent < 16 * MIB
    site.proceed.set()
    while sent < size:
        await client.send(block[sent % MIB :])
        sent += MIB - sent % MIB
    response = await client.response()
    assert resident_bytes() - before < 16 * MIB
    assert response.body.decode() == hashlib.sha256(block * 64).hexdigest()


async def test_a_response_that_never_waits_lets_others_be_served(start, connect):
    site = await start()
    client = connect(site)
    await client.ask(request(f"/blocks?count={2**40}", method="HEAD"))
    assert (await connect(site).ask(request())).body == b"hello"
    assert await site.ended.get() is None
    client.close()
    assert isinstance(await site.ended.get(), ConnectionError)


async def test_a_client_that_half_closes_is_answered(start, connect):
    client = connect(await start())
    await client.send(post("/echo", body=b"body") + request())
    client.half_close()
    assert [(await client.response()).body for _ in range(2)] == [b"body", b"hello"]
    assert await client.rest() == b""


async def test_a_client_that_half_closes_is_answered_however_late(start, connect):
    site = await start()
    client = connect(site)
    await client.send(request("/wait") + request())
    client.half_close()
    await client.receive()  # the byte by which the server finds out that we are still here
    site.proceed.set()
    assert [(await client.response()).body for _ in range(2)] == [b"waited", b"hello"]


async def test_a_stream_goes_on_to_a_client_that_half_closes(start, connect):
    client = connect(await start())
    await client.send(request("/events"))
    client.half_close()
    await client.head()
    assert [await client.chunk() for _ in range(12)] == [b"tick"] * 12


@pytest.mark.parametrize("leave", ["close", "reset"])
@pytest.mark.parametrize(
    "message",
    [
        request("/events"),
        request("/events", version="1.0"),
        request("/events", method="HEAD"),
        request("/blocks?count=1000000"),
    ],
    ids=["chunked", "1.0", "HEAD", "blocked"],
)
async def test_the_next_write_raises_once_the_client_has_left(
    start, connect, caplog, message, leave
):
    site = await start()
    client = connect(site)
    await client.send(message)
    await client.head()
    getattr(client, leave)()
    assert isinstance(await site.ended.get(), ConnectionError)
    await turns()
    assert not caplog.records


async def test_answering_a_client_that_has_left_is_harmless(start, connect, caplog):
    site = await start()
    client = connect(site)
    await client.send(request("/wait"))
    await site.begun.get()
    client.reset()
    await turns()
    site.proceed.set()
    assert await site.ended.get() is None
    assert not caplog.records


@pytest.mark.parametrize("part", [request()[:-2], post("/echo", body=b"body")[:-1]])
async def test_a_request_cut_short_is_refused(start, connect, part):
    client = connect(await start())
    await client.send(part)
    client.half_close()
    assert (await client.response()).status == 400


async def trickle(client, data):
    """Sends a byte at a time until the server answers."""
    for byte in data:
        await client.send(bytes([byte]))
        await asyncio.sleep(0.005)
        if await client.has_input():
            return await client.response()
    raise AssertionError("the server waited for all of it")


async def test_a_head_sent_a_byte_at_a_time_meets_its_deadline(start, connect):
    started = time.monotonic()
    client = connect(await start(headers_timeout=50))
    assert (await trickle(client, request("/hello", "Name: " + "a" * 2000))).status == 408
    assert time.monotonic() - started >= 0.05


async def test_a_body_sent_a_byte_at_a_time_meets_its_deadline(start, connect):
    site = await start(request_timeout=50)
    client = connect(site)
    await client.send(post("/echo", "Content-Length: 2000"))
    assert (await trickle(client, bytes(2000))).status == 408
    assert isinstance(await site.ended.get(), ConnectionError)


async def test_a_connection_that_never_speaks_is_closed(start, connect):
    assert await connect(await start(headers_timeout=20)).rest() == b""


async def test_an_idle_connection_is_closed_without_a_word(start, connect):
    client = connect(await start(keep_alive_timeout=50))
    started = time.monotonic()
    await client.ask(post("/echo", body=b"body") + b"\r\n")
    assert await client.rest() == b""
    assert time.monotonic() - started >= 0.05


async def test_deadlines_do_not_apply_to_a_slow_response(start, connect):
    FakeClock(asyncio.get_running_loop())
    client = connect(await start(headers_timeout=100, request_timeout=20, keep_alive_timeout=20))
    await client.send(post("/events", body=b"body"))
    await client.head()
    assert [await client.chunk() for _ in range(15)] == [b"tick"] * 15


async def test_the_head_limit_is_exact(start, connect):
    client = connect(await start(max_header_size=len(request("/name?is=a"))))
    assert (await client.ask(request("/name?is=a"))).status == 200
    assert (await client.ask(request("/name?is=ab"))).status == 431


@pytest.mark.limit("HTTP server: requests on a connection")
async def test_a_connection_may_be_limited_to_some_requests(start, connect):
    client = connect(await start(max_requests_per_socket=2))
    await client.send(request() * 3)
    assert [(await client.response()).get("connection") for _ in "12"] == ["keep-alive", "close"]
    assert await client.rest() == b""


async def test_a_graceful_close_finishes_requests_and_drops_the_idle(start, connect):
    site = await start()
    idle, busy, halfway = connect(site), connect(site), connect(site)
    await idle.ask(request())
    await busy.send(request("/wait"))
    await halfway.send(request()[:10])
    await turns()
    closed = asyncio.ensure_future(site.close())
    assert await idle.rest() == b""
    with pytest.raises(ConnectionRefusedError):
        connect(site)
    assert not closed.done()
    site.proceed.set()
    await halfway.send(request()[10:])
    for client, body in [(busy, b"waited"), (halfway, b"hello")]:
        response = await client.response()
        assert (response.body, response.get("connection")) == (body, "close")
        assert await client.rest() == b""
        client.close()
    await closed
