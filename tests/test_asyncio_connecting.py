"""Connecting, accepting and closing. The stock loop must agree."""

import asyncio
import contextvars
import gc
import socket

import pytest

import pynodeloop as node

HOST = "127.0.0.1"
visitor = contextvars.ContextVar("visitor", default=None)


@pytest.fixture(params=[asyncio.run, node.run], ids=["stock", "ours"])
def run(request):
    return request.param


class Peer(asyncio.Protocol):
    def __init__(self):
        self.transport, self.data = None, bytearray()
        self.lost = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.data += data

    def connection_lost(self, error):
        self.lost.set_result(error)


async def serve(factory=Peer, host=HOST):
    peers = []

    def make():
        peers.append(factory())
        return peers[-1]

    server = await asyncio.get_running_loop().create_server(make, host, 0)
    return server, server.sockets[0].getsockname(), peers


def test_both_ends_are_made_when_connecting_returns(run):
    async def main():
        server, address, peers = await serve()
        near, _ = await asyncio.get_running_loop().create_connection(Peer, *address)
        far = peers[0].transport
        for one, other in (near, far), (far, near):
            sock = one.get_extra_info("socket")
            assert one.get_extra_info("sockname") == sock.getsockname()
            assert one.get_extra_info("sockname") == other.get_extra_info("peername")
            assert (sock.family, sock.type, sock.proto) == (socket.AF_INET, socket.SOCK_STREAM, 6)
            assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
            assert (sock.gettimeout(), sock.get_inheritable()) == (0, False)
            with pytest.raises(RuntimeError, match="is used by transport"):
                asyncio.get_running_loop().add_reader(sock.fileno(), print)
        near.close()
        await peers[0].lost
        server.close()
        await server.wait_closed()

    run(main())


def test_a_refusal_names_the_address(run):
    async def main():
        with socket.socket() as unused:
            unused.bind((HOST, 0))
            with pytest.raises(ConnectionRefusedError, match=f"Connect call failed .*{HOST}"):
                await asyncio.open_connection(*unused.getsockname())

    run(main())


@pytest.mark.parametrize("turns", [1, 2])
def test_a_cancelled_connect_leaves_nothing_open(run, turns):
    async def main():
        with socket.create_server((HOST, 0)) as listener:
            task = asyncio.create_task(asyncio.open_connection(*listener.getsockname()))
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await asyncio.sleep(0)
            with listener.accept()[0] as far:
                far.settimeout(10)
                assert far.recv(1) == b""
            assert len(asyncio.get_running_loop()._selector.get_map()) == 1

    run(main())


def test_connections_accepted_together_share_no_variables(run):
    class Visitor(Peer):
        def __init__(self):
            super().__init__()
            self.found = visitor.get()
            visitor.set(self)

    async def main():
        server, address, peers = await serve(Visitor)
        for _ in range(20):
            socket.create_connection(address).close()
        for _ in range(5):
            await asyncio.sleep(0)
        assert [peer.found for peer in peers] == [None] * 20
        await asyncio.gather(*[peer.lost for peer in peers])
        server.close()

    run(main())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_failing_protocol_factory_drops_that_connection_alone(run):
    async def main():
        server, address, _ = await serve(lambda: 1 / 0)
        for _ in range(2):
            reader, writer = await asyncio.open_connection(*address)
            gc.collect()  # the stock loop leaves the socket to its finaliser
            assert await reader.read() == b""
            writer.close()
        server.close()

    run(main())


def test_what_is_written_on_being_paused_follows_all_of_the_lines(run):
    lines = [bytes([number]) * 3_000_000 for number in range(4)]

    class Writer(Peer):
        def pause_writing(self):
            self.transport.write(b"last")
            self.transport.close()

    async def main():
        server, address, peers = await serve()
        near, _ = await asyncio.get_running_loop().create_connection(Writer, *address)
        near.writelines(lines)
        await peers[0].lost
        server.close()
        return peers[0].data == b"".join(lines) + b"last"

    assert run(main())


@pytest.mark.linux_only
def test_a_server_waits_out_a_shortage_of_descriptors(run_script):
    source = """
        import asyncio, resource, socket, pynodeloop

        async def main():
            loop, limits = asyncio.get_running_loop(), resource.getrlimit(resource.RLIMIT_NOFILE)

            def recover(loop, context):
                print(context["message"])
                resource.setrlimit(resource.RLIMIT_NOFILE, limits)

            loop.set_exception_handler(recover)
            server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
            with socket.create_connection(server.sockets[0].getsockname()) as sock:
                sock.setblocking(False)
                resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
                print(await loop.sock_recv(sock, 1))
            server.close()

        pynodeloop.run(main())
    """
    lines = run_script(source, command=False).stdout.splitlines()
    assert lines == ["socket.accept() out of system resource", "b''"]
