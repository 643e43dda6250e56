"""The workloads of network.py, as asyncio's users write them. A loop's module comes first."""

import asyncio
import importlib
import socket
import ssl
import sys

import timing

MIB = 1024 * 1024
BLOCK = bytes(64 * 1024)


class Greeter(asyncio.Protocol):
    def connection_made(self, transport):
        transport.write(b"hi")
        transport.write_eof()  # as `end` does; it closes at the peer's end


class Counter(asyncio.Protocol):
    def __init__(self):
        self.size, self.closed = 0, asyncio.get_running_loop().create_future()

    def data_received(self, data):
        self.size += len(data)

    def connection_lost(self, error):
        self.closed.set_result(None)


async def connect(count):
    loop = asyncio.get_running_loop()
    async with await loop.create_server(Greeter, "127.0.0.1", 0) as server:
        place = server.sockets[0].getsockname()
        for _ in range(count):
            _, counter = await loop.create_connection(Counter, *place)
            await counter.closed


async def bulk(count, pem=None):
    loop, counter, ours, theirs = asyncio.get_running_loop(), Counter(), None, None
    if pem:
        ours, theirs = (
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        )
        ours.check_hostname, ours.verify_mode = False, ssl.CERT_NONE
        theirs.load_cert_chain(pem)
    async with await loop.create_server(lambda: counter, "127.0.0.1", 0, ssl=theirs) as server:
        _, writer = await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=ours)
        for _ in range(count * MIB // len(BLOCK)):
            writer.write(BLOCK)
            await writer.drain()
        writer.close()
        await counter.closed
    assert counter.size == count * MIB


async def lookup(count):
    loop = asyncio.get_running_loop()
    for _ in range(count):
        assert await loop.getaddrinfo("localhost", None, type=socket.SOCK_STREAM)


def drive(workload, count, done, *args):
    runner.run(workload(count, *args))
    done()


with asyncio.Runner(loop_factory=importlib.import_module(sys.argv.pop(1)).new_event_loop) as runner:
    timing.main(globals(), drive)
