"""Many requests, good and bad, leave memory, descriptors and reference counts where they were."""

import gc
import logging
import sys
import weakref

import pytest
from holdings import count_descriptors, resident_bytes
from on_the_loop import until
from raw_http import CHUNKED, Client, post, request
from sanitizers import FREE_THREADED, SANITIZED, collect_all

import pynodeloop as node
from pynodeloop import _native, http

BODY = b"a body whose references are counted"
NAME = "X-Counted"
# A free-threaded Python collects less often, so more garbage waits for it.
MOST_GROWTH = (32 if FREE_THREADED else 8) * 2**20


def hello(req, res):
    res.write_head(200, {NAME: req.method}).end(BODY)


async def elaborate(req, res):
    req.own = res.set_header(NAME, [req.url, 1]).set_timeout(60_000, lambda: req)
    async for _ in req:
        res.append_header(NAME, req.headers["cookie"])
    res.add_trailers(req.trailers_distinct)
    res.write(BODY)
    await res.drain()
    res.end(BODY)


def failing(req, res):
    raise LookupError(BODY)


async def endless(req, res):
    async for _ in req:
        pass
    while True:
        res.write(BODY * 10_000)
        await res.drain()


def measure(server):
    collect_all()
    kinds = [http.IncomingMessage, http.ServerResponse, _native.Socket, _native.Wire]
    watched = [BODY, NAME, server, node.get_loop(), _native.HttpConnection, *kinds]
    return [sys.getrefcount(each) for each in watched], count_descriptors()


def check_flat(server, work, rounds):
    async def repeat(count):
        for _ in range(count):
            await work(("127.0.0.1", server.address().port))
        await until(lambda: server.connections == 0)
        await node.sleep(5)

    async def main():
        async with server.listen(0, "127.0.0.1"):
            await repeat(3)
            before = measure(server)
            blocks, resident, nones = sys.getallocatedblocks(), resident_bytes(), count_nones()
            await repeat(rounds)
            assert measure(server) == before
            assert sys.getallocatedblocks() - blocks < 300
            assert abs(count_nones() - nones) < 300
            assert SANITIZED or resident_bytes() - resident < MOST_GROWTH

    node.run(main())


def count_nones():
    return sys.getrefcount(None)


UPLOAD = post("/", "Cookie: a", "Cookie: b", CHUNKED, body=b"1\r\na\r\n0\r\nSum: 1\r\n\r\n")


@pytest.mark.parametrize(
    ("handler", "message", "count", "status"),
    [
        (hello, request(), 1_000_000, 200),
        (elaborate, UPLOAD, 10_000, 200),
        (failing, UPLOAD, 10_000, 500),
    ],
    ids=["hello", "elaborate", "failing"],
)
def test_pipelined_requests(handler, message, count, status, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pynodeloop.http"), "disabled", True)

    async def work(address):
        client = Client(address)
        await client.send(message * 1000)
        client.half_close()
        assert (await client.rest()).count(b"HTTP/1.1 %d " % status) == 1000
        client.close()

    check_flat(http.create_server(handler), work, count // 1000)


def test_aborted_requests(caplog):
    messages = [
        b"",
        request()[:9],
        b"?\r\n",
        request(),
        request(version="1.0"),
        request() * 3,
        UPLOAD[:-9],
        post("/", CHUNKED, body=b"zz"),
        request("/", "Connection: upgrade", "Upgrade: any") + b"rest",
    ]
    server = http.create_server(endless).on("clientError", lambda error, socket: None)
    server.on("upgrade", lambda req, socket: socket.resume().end(BODY))

    async def work(address):
        clients = [Client(address) for _ in messages * 2]
        for client, message in zip(clients, messages * 2, strict=True):
            await client.send(message)
        await node.sleep(1)
        for number, client in enumerate(clients):
            client.reset() if number < len(messages) else client.close()

    check_flat(server, work, 150)
    assert not caplog.records


def test_a_server_that_keeps_its_requests_can_be_collected():
    async def main():
        kept = []
        server = http.create_server(lambda req, res: kept.append(res.end()))
        async with server.listen(0, "127.0.0.1"):
            client = Client(("127.0.0.1", server.address().port))
            await client.ask(request())
            client.close()
        return weakref.ref(server)

    reference = node.run(main())
    gc.collect()
    assert reference() is None
