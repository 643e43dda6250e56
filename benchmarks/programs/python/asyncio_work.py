"""Plain asyncio on the loop of a module: `asyncio_work.py MODULE FUNCTION ARGS PLAN`.

Each function sets its work up once, and returns `async batch(count)`. Both ends of a connection
are on the loop that is being measured.
"""

import asyncio
import importlib
import os
import socket
import ssl
import sys

import timing

HOST = "127.0.0.1"


async def call_soon(loop):
    async def batch(count):
        done = loop.create_future()
        step = timing.countdown(count, lambda: done.set_result(None))
        for _ in range(count):
            loop.call_soon(step)
        await done

    return batch


async def call_later(loop):
    async def batch(count):
        for _ in range(count):
            loop.call_later(60, print).cancel()
        await asyncio.sleep(0)  # a loop may put off part of the work

    return batch


async def sleep_zero(loop, listens=0):
    if listens:
        await loop.create_server(asyncio.Protocol, HOST, 0)

    async def batch(count):
        for _ in range(count):
            await asyncio.sleep(0)

    return batch


async def tasks(loop):
    async def one():
        return 1

    async def batch(count):
        assert sum(await asyncio.gather(*[loop.create_task(one()) for _ in range(count)])) == count

    return batch


async def executor(loop):
    async def batch(count):
        for _ in range(count):
            assert await loop.run_in_executor(None, abs, -1) == 1

    return batch


async def threadsafe(loop):
    async def batch(count):
        done = loop.create_future()
        step = timing.countdown(count, lambda: done.set_result(None))

        def send():
            for _ in range(count):
                loop.call_soon_threadsafe(step)

        await asyncio.gather(loop.run_in_executor(None, send), done)

    return batch


async def futures(loop):
    async def batch(count):
        for _ in range(count):
            future = loop.create_future()
            loop.call_soon(future.set_result, 1)
            assert await future == 1

    return batch


async def timers(loop):
    async def batch(count):
        done = loop.create_future()
        step = timing.countdown(count, lambda: done.set_result(None))
        for i in range(count):
            loop.call_later((1 + i * 37 % 20) / 1000, step)
        await done

    return batch


async def lookup(loop):
    async def batch(count):
        for _ in range(count):
            assert await loop.getaddrinfo("localhost", 80, type=socket.SOCK_STREAM)

    return batch


async def subprocess(loop):
    async def batch(count):
        for _ in range(count):
            child = await asyncio.create_subprocess_exec(
                "/bin/echo", "hi", stdout=asyncio.subprocess.PIPE
            )
            assert await child.communicate() == (b"hi\n", None)

    return batch


def side_by_side(clients):
    async def batch(count):
        await asyncio.gather(*[client(count // len(clients)) for client in clients])

    return batch


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(data)

    def datagram_received(self, data, address):
        self.transport.sendto(data, address)


class Asker(Echo):
    """Sends its message again whenever all of it has come back."""

    def __init__(self, size):
        self.message, self.missing = bytes(size), size

    async def ask(self, count):
        self.left, self.done = count, asyncio.get_running_loop().create_future()
        self.send = getattr(self.transport, "sendto", None) or self.transport.write
        self.send(self.message)
        await self.done

    def data_received(self, data, address=None):
        self.missing -= len(data)
        if not self.missing:
            self.missing = len(self.message)
            self.left -= 1
            if self.left:
                self.send(self.message)
            else:
                self.done.set_result(None)

    datagram_received = data_received


def tls_contexts():
    import trustme  # only these cases need it

    authority = trustme.CA()
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    client = ssl.create_default_context()
    authority.issue_cert(HOST).configure_cert(server)
    authority.configure_trust(client)
    return server, client


async def protocol_echo(loop, size, connections, secure=0):
    server_tls, client_tls = tls_contexts() if secure else (None, None)
    address = (await loop.create_server(Echo, HOST, 0, ssl=server_tls)).sockets[0].getsockname()
    pairs = [
        await loop.create_connection(lambda: Asker(size), *address, ssl=client_tls)
        for _ in range(connections)
    ]
    return side_by_side([asker.ask for _, asker in pairs])


async def datagram_echo(loop, size, connections):
    server, _ = await loop.create_datagram_endpoint(Echo, (HOST, 0))
    address = server.get_extra_info("sockname")
    pairs = [
        await loop.create_datagram_endpoint(lambda: Asker(size), remote_addr=address)
        for _ in range(connections)
    ]
    return side_by_side([asker.ask for _, asker in pairs])


async def stream_echo(loop, size, connections):
    message = bytes(size)

    async def echo(reader, writer):
        while data := await reader.read(size):
            writer.write(data)
            await writer.drain()

    async def connect():
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())

        async def ask(count):
            for _ in range(count):
                writer.write(message)
                await writer.drain()
                await reader.readexactly(size)

        return ask

    server = await asyncio.start_server(echo, HOST, 0)
    return side_by_side([await connect() for _ in range(connections)])


async def sock_echo(loop, size, connections):
    message, echoes = bytes(size), []

    async def echo(sock):
        while data := await loop.sock_recv(sock, size):
            await loop.sock_sendall(sock, data)

    def connect(listener):
        sock = socket.create_connection(listener.getsockname())
        peer, _ = listener.accept()
        for end in sock, peer:
            end.setblocking(False)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        echoes.append(loop.create_task(echo(peer)))

        async def ask(count):
            for _ in range(count):
                await loop.sock_sendall(sock, message)
                missing = size
                while missing:
                    missing -= len(await loop.sock_recv(sock, size))

        return ask

    with socket.create_server((HOST, 0)) as listener:
        return side_by_side([connect(listener) for _ in range(connections)])


async def connect(loop):
    class Greeter(asyncio.Protocol):
        def connection_made(self, transport):
            transport.write(b"hello")
            transport.close()

    address = (await loop.create_server(Greeter, HOST, 0)).sockets[0].getsockname()

    async def batch(count):
        for _ in range(count):
            reader, writer = await asyncio.open_connection(*address)
            assert await reader.read() == b"hello"
            writer.close()

    return batch


async def upload(loop, size, pieces):
    chunks = [bytes(size)] * pieces

    class Sink(Echo):
        missing = size * pieces

        def data_received(self, data):
            self.missing -= len(data)
            if not self.missing:
                self.missing = size * pieces
                self.transport.write(b"!")

    server = await loop.create_server(Sink, HOST, 0)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())

    async def batch(count):
        for _ in range(count):
            writer.writelines(chunks)
            assert await reader.readexactly(1) == b"!"

    return batch


async def aiohttp_get(loop):
    from aiohttp import ClientSession, web  # only this case needs it

    async def hello(request):
        return web.Response(text="hello")

    server = await loop.create_server(web.Server(hello, access_log=None), HOST, 0)
    session = ClientSession(f"http://{HOST}:{server.sockets[0].getsockname()[1]}")

    async def ask(count):
        for _ in range(count):
            async with session.get("/") as response:
                assert await response.read() == b"hello"

    return side_by_side([ask] * 10)


def main():
    loop = importlib.import_module(sys.argv.pop(1)).new_event_loop()
    name, *args, _ = sys.argv[1:]
    batch = loop.run_until_complete(globals()[name](loop, *map(int, args)))

    def workload(count, done, *args):
        loop.run_until_complete(batch(count))
        done()

    timing.main({name: workload})
    sys.stdout.flush()
    os._exit(0)  # with the connections open


main()
