"""Servers that break off, babble or say nothing, and callers that give up."""

import asyncio
import gc
import weakref

import pytest
from client_tools import (
    CHUNKED,
    CLOSE,
    HALF,
    RESET,
    SILENCE,
    body_of,
    failure_of,
    read_all,
    reply,
    response_to,
)
from holdings import count_sockets
from on_the_loop import until

import pynodeloop as node
from pynodeloop import http, process, stream
from pynodeloop.events import once


async def test_a_refused_connection(closed_port):
    request = http.get(host="127.0.0.1", port=closed_port)
    with pytest.raises(ConnectionRefusedError) as caught:
        await response_to(request)
    assert (caught.value.code, request.destroyed) == ("ECONNREFUSED", True)


@pytest.mark.parametrize(
    "whole",
    [reply(b"abcdef"), CHUNKED + b"3\r\nabc\r\n0\r\nA: b\r\n\r\n"],
    ids=["sized", "chunked"],
)
async def test_a_response_cut_at_any_byte_is_an_error(mock, whole):
    server = await mock(*([whole[:cut], CLOSE] for cut in range(len(whole))))
    for _ in whole:
        with pytest.raises(ConnectionResetError) as caught:
            await body_of(http.get(server.url))
        assert caught.value.code == "ECONNRESET"
    assert len(server.requests) == len(whole)


async def test_a_reset_is_not_the_end_of_an_unsized_body(mock):
    server = await mock([b"HTTP/1.1 200 OK\r\n\r\nabc", heard := asyncio.Event(), RESET])
    response = await response_to(http.get(server.url))
    heard.set()
    with pytest.raises(ConnectionResetError):
        await read_all(response)
    assert (response.complete, response.aborted) == (False, True)


@pytest.mark.parametrize("listeners", ["response", "request", "response request"])
async def test_a_cut_is_reported_once_to_whoever_listens(mock, listeners):
    server, heard = await mock([HALF, CLOSE]), []
    request = http.get(server.url)
    response = await response_to(request)
    response.on("data", lambda: None).on("end", lambda: heard.append("end"))
    for name in listeners.split():
        emitter = request if name == "request" else response
        emitter.on("error", lambda error, name=name: heard.append(name))
    await until(lambda: response.closed and request.closed)
    assert heard == listeners.split()[:1]


async def test_a_cut_that_a_reader_would_miss_is_uncaught(mock):
    server = await mock([HALF, CLOSE])
    http.get(server.url, lambda res: res.on("data", lambda: None))
    caught = asyncio.Future()
    process.on("uncaughtException", lambda error: caught.set_result(error))
    assert (await caught).code == "ECONNRESET"


async def test_a_late_reader_learns_of_the_cut(mock):
    response = await response_to(http.get((await mock([HALF, CLOSE])).url))
    await until(lambda: response.closed)
    with pytest.raises(ConnectionResetError):
        await read_all(response)


async def test_a_proxy_passes_a_cut_on(mock, serve):
    origin = await mock([CHUNKED + b"1\r\na\r\n", CLOSE])
    proxy = serve(lambda req, res: http.get(origin.url, lambda answer: answer.pipe(res)))
    with pytest.raises(ConnectionResetError):
        await body_of(http.get(proxy.url))


@pytest.mark.parametrize(
    ("wire", "code"),
    [
        (b"SSH-2.0-OpenSSH\r\n", "HPE_INVALID_VERSION"),
        (b"HTTP/1.1 abc\r\n", "HPE_INVALID_STATUS"),
        (reply(b"", "Content-Length: 1"), "HPE_UNEXPECTED_CONTENT_LENGTH"),
        (reply(b"", "Transfer-Encoding: chunked"), "HPE_INVALID_CONTENT_LENGTH"),
        (reply(b"", "A: " + "b" * 20_000), "HPE_HEADER_OVERFLOW"),
        (CHUNKED + b"1\r\na\r\nxyz\r\n", "HPE_INVALID_CHUNK_SIZE"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_malformed_response_names_its_fault(mock, wire, code):
    server = await mock(wire)
    with pytest.raises(ValueError, match="Invalid HTTP response") as caught:
        await body_of(http.get(server.url))
    assert caught.value.code == code
    await server.all_closed()


async def test_the_head_limit_can_be_raised(mock):
    server = await mock(reply(b"a", "A: " + "b" * 20_000))
    assert await body_of(http.get(server.url, max_header_size=30_000)) == b"a"


async def test_a_timeout_with_a_listener_is_only_an_event(mock):
    server = await mock([late := asyncio.Event(), reply(b"late")])
    assert await body_of(http.get(server.url, timeout=5).on("timeout", late.set)) == b"late"


@pytest.mark.parametrize("steps", [SILENCE, HALF], ids=["head", "body"])
async def test_a_timeout_without_a_listener_fails_the_request(mock, steps):
    server = await mock(steps)
    with pytest.raises(TimeoutError, match="30 ms"):
        await body_of(http.get(server.url, timeout=30))
    await until(lambda: server.connections)
    await server.all_closed()


async def test_a_timeout_counts_the_wait_for_a_socket(mock, agent):
    server, chosen = await mock(SILENCE), agent(max_sockets=1)
    http.get(server.url, agent=chosen).on("error", lambda: None)
    assert (await failure_of(http.get(server.url, agent=chosen, timeout=5))).code == "ETIMEDOUT"
    assert chosen.requests == {}
    await until(lambda: server.connections)  # the mock closes only those that it has begun on


async def test_a_slow_reader_is_not_the_servers_silence(serve):
    server = serve(lambda req, res: res.end(bytes(2**24)))
    response = await response_to(http.get(server.url))
    await until(lambda: response.readable_length >= response.readable_high_water_mark)
    response.set_timeout(1)
    await node.sleep(20)
    assert len(await read_all(response.set_timeout(0))) == 2**24


async def test_a_timeout_does_not_outlive_its_request(mock):
    server = await mock(reply(b"a"), [late := asyncio.Event(), reply(b"b")])
    heard = []
    first = http.get(server.url, timeout=20).on("timeout", lambda: None)
    await body_of(first)
    second = http.get(server.url).on("timeout", lambda: heard.append(True))
    first.set_timeout(1)
    node.set_timeout(late.set, 40)
    assert (await body_of(second), second.reused_socket, heard) == (b"b", True, [])


@pytest.mark.parametrize("moment", ["before", "connecting", "waiting", "reading"])
async def test_a_signal_stops_a_request(mock, moment):
    server = await mock(HALF if moment == "reading" else SILENCE)
    controller, sockets = node.AbortController(), count_sockets()
    if moment == "before":
        controller.abort()
    emitter = http.get(server.url, signal=controller.signal)
    if moment == "waiting":
        await until(lambda: server.requests)
    elif moment == "reading":
        emitter = await response_to(emitter)
    controller.abort()
    assert isinstance(await failure_of(emitter), node.AbortError)
    await until(lambda: count_sockets() == sockets)


async def test_finished_requests_are_freed_without_a_collection(mock):
    server, signal, made = await mock(reply(b"a")), node.AbortController().signal, []
    gc.disable()
    try:
        for _ in range(3):
            done = asyncio.Event()
            request = http.get(server.url, lambda res: res.resume(), signal=signal, timeout=9000)
            made.append(weakref.ref(request.on("close", done.set)))
            del request
            await done.wait()
        assert [alive() for alive in made[1:]] == [None, None]
    finally:
        gc.enable()
    assert signal._operations == {}


async def test_leaving_a_response_closes_its_connection(mock):
    server = await mock(HALF)
    async for _ in await response_to(http.get(server.url)):
        break
    await server.all_closed()


async def test_a_failing_source_fails_the_upload(mock):
    server, source = await mock(SILENCE), stream.PassThrough().on("error", lambda: None)
    request = source.pipe(http.request(server.url, method="POST"))
    source.write("a")
    await until(lambda: server.connections)
    source.destroy(error := OSError("the disk is gone"))
    assert await failure_of(request) is error
    await server.all_closed()
    assert server.requests == []


async def test_a_writer_learns_that_the_server_left(mock):
    server = await mock(RESET, reads_bodies=False)
    request = http.request(server.url, method="POST").on("error", lambda: None)

    async def write_for_ever():
        while True:
            request.write(bytes(2**16))
            await request.drain()

    with pytest.raises(ConnectionError):
        await write_for_ever()


async def test_a_listeners_error_loses_no_data(mock):
    server = await mock([CHUNKED, go := asyncio.Event(), b"1\r\na\r\n1\r\nb\r\n0\r\n\r\n"])
    response, chunks, errors = await response_to(http.get(server.url)), [], []
    process.on("uncaughtException", lambda error: errors.append(error))
    response.on("data", chunks.append).on("data", lambda: 1 / 0)
    go.set()
    await once(response, "end")
    assert (chunks, len(errors)) == ([b"a", b"b"], 2)
