"""asyncio's sockets. Where the `run` fixture is used, the stock loop must agree."""

import array
import asyncio
import contextvars
import random
import socket
import struct

import pytest
from certificates import ssl_contexts

import pynodeloop as node
from pynodeloop import trace

HOST = "127.0.0.1"
LARGE = random.Random(0).randbytes(4_000_000)
asker = contextvars.ContextVar("asker", default=None)


@pytest.fixture(params=[asyncio.run, node.run], ids=["stock", "ours"])
def run(request):
    return request.param


@pytest.fixture(scope="module")
def contexts(authority):
    return ssl_contexts(authority)


@pytest.fixture(params=["plain", "tls"])
def tls(request, contexts):
    return contexts if request.param == "tls" else (None, None)


class Recorder(asyncio.Protocol):
    def __init__(self):
        self.data, self.events = bytearray(), []
        self.arrived, self.lost = asyncio.Event(), asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.data += data
        self.events.append(asker.get())
        self.arrived.set()

    def pause_writing(self):
        self.events.append("pause")

    def resume_writing(self):
        self.events.append("resume")

    def connection_lost(self, error):
        self.lost.set_result(error)

    async def receive(self, size):
        while len(self.data) < size:
            self.arrived.clear()
            await self.arrived.wait()


class BufferedRecorder(Recorder, asyncio.BufferedProtocol):
    def get_buffer(self, hint):
        self.room = memoryview(bytearray(50_000))
        return self.room

    def buffer_updated(self, size):
        self.data_received(self.room[:size])


async def connect(tls=(None, None), far_class=Recorder):
    loop, far = asyncio.get_running_loop(), far_class()
    server = await loop.create_server(lambda: far, HOST, 0, ssl=tls[0])
    _, near = await loop.create_connection(Recorder, *server.sockets[0].getsockname(), ssl=tls[1])
    while not hasattr(far, "transport"):
        await asyncio.sleep(0)
    server.close()
    return near, far


async def finish(near, far):
    near.transport.close()
    return await near.lost, await far.lost


@pytest.mark.parametrize("far_class", [Recorder, BufferedRecorder])
def test_every_kind_of_write_arrives_in_order(run, tls, far_class):
    chunks = [b"a", bytearray(b"b"), memoryview(b"_c")[1:], b"", LARGE[:70_000]]
    expected = (b"".join(chunks) * 2 + LARGE + b"end" + b"x" * 100) * 2

    async def main():
        near, far = await connect(tls, far_class)
        assert isinstance(near.transport, asyncio.Transport)
        for _ in range(2):  # the second time there is a backlog
            for chunk in chunks:
                near.transport.write(chunk)
            near.transport.writelines([*chunks, LARGE, b"end"])
            near.transport.writelines(iter([b"x"] * 100))
        with pytest.raises(TypeError, match="str"):
            near.transport.write("text")
        await far.receive(len(expected))
        assert await finish(near, far) == (None, None)
        return far.data == expected

    assert run(main())


def test_what_is_queued_does_not_change_with_the_callers_buffer():
    async def main():
        near, far = await connect()
        numbers = array.array("I", LARGE * 4)
        near.transport.write(memoryview(numbers))
        assert near.transport.get_write_buffer_size() > 0
        del numbers[:]
        await finish(near, far)
        return far.data == LARGE * 4

    assert node.run(main())


def test_a_writer_is_paused_until_its_peer_reads(run, tls):
    async def main():
        near, far = await connect(tls)
        far.transport.pause_reading()
        sent = 0
        while not near.events:
            near.transport.write(LARGE[:100_000])
            sent += 100_000
            assert sent < 100_000_000
        far.transport.resume_reading()
        await far.receive(sent)
        await finish(near, far)
        return near.events

    assert run(main()) == ["pause", "resume"]


def test_the_peer_has_the_bytes_before_the_writer_yields(run):
    async def main():
        loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair()
        transport, protocol = await loop.create_connection(Recorder, sock=ours)
        with theirs:
            transport.write(b"at once")
            assert theirs.recv(100, socket.MSG_DONTWAIT) == b"at once"
        await protocol.lost
        assert ours.fileno() == -1

    run(main())


def test_code_after_connecting_runs_before_the_first_data(run):
    async def main():
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.send(b"early")
        _, protocol = await asyncio.get_running_loop().create_connection(Recorder, sock=ours)
        before = bytes(protocol.data)
        await protocol.lost
        return before, protocol.data

    assert run(main()) == (b"", b"early")


def test_a_reset_and_a_failing_protocol_end_the_connection(run):
    async def main():
        reports = []
        asyncio.get_running_loop().set_exception_handler(lambda _, told: reports.append(told))
        near, far = await connect()
        sock = near.transport.get_extra_info("socket")
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert isinstance((await finish(near, far))[1], ConnectionResetError)
        near, far = await connect()
        far.data_received = lambda data: 1 / 0
        near.transport.write(b"x")
        assert isinstance(await far.lost, ZeroDivisionError)
        await near.lost
        return [report["message"] for report in reports]

    assert run(main()) == ["Fatal error: protocol.data_received() call failed."]


def test_a_request_that_resumes_reading_leaves_no_variables_to_the_next(tls):
    async def main():
        near, far = await connect(tls)
        far.transport.pause_reading()
        near.transport.write(b"x")
        for _ in range(5):
            await asyncio.sleep(0)
        asker.set("the first")
        far.transport.resume_reading()
        await far.receive(1)
        await finish(near, far)
        return far.events

    assert node.run(main()) == [None]


def test_start_tls_twice(run, contexts):
    async def main():
        loop, (near, far) = asyncio.get_running_loop(), await connect()
        for _ in range(2):
            near.transport, far.transport = await asyncio.gather(
                loop.start_tls(near.transport, near, contexts[1], server_hostname=HOST),
                loop.start_tls(far.transport, far, contexts[0], server_side=True),
            )
        near.transport.write(LARGE)
        await far.receive(len(LARGE))
        await finish(near, far)
        return far.data == LARGE

    assert run(main())


@pytest.mark.timeout(180)
@pytest.mark.measures_memory
def test_an_idle_tls_connection_is_small(run_script, credentials, tmp_path):
    (tmp_path / "tls.pem").write_bytes(b"".join(credentials().values()))
    source = """
        import asyncio, gc, ssl, pynodeloop
        from pynodeloop import process

        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain("tls.pem")
        asking = ssl._create_unverified_context()

        async def echo(reader, writer):
            writer.write(await reader.readline())
            await reader.read()
            writer.close()

        async def main():
            server = await asyncio.start_server(echo, "127.0.0.1", 0, ssl=serving)
            address = server.sockets[0].getsockname()
            for count in 1, 250, 250:
                writers = []
                for _ in range(count):
                    reader, writer = await asyncio.open_connection(*address, ssl=asking)
                    writer.write(b"hello\\n")
                    await reader.readline()
                    writers.append(writer)
                print(process.memory_usage().rss)
                for writer in writers:
                    writer.close()
                    await writer.wait_closed()
                gc.collect()

        pynodeloop.run(main())
    """
    result = run_script(source, command=False, timeout=170)
    assert result.stderr == ""
    start, first, second = map(int, result.stdout.split())
    assert (first - start) / 500 < 64 * 1024  # both ends of 250
    assert second - first < (first - start) / 4


class Datagrams(asyncio.DatagramProtocol):
    def __init__(self):
        self.inbox = asyncio.Queue()

    def datagram_received(self, data, address):
        self.inbox.put_nowait((data, address))

    def error_received(self, error):
        self.inbox.put_nowait(error)


def test_datagrams(run):
    async def main():
        endpoint = asyncio.get_running_loop().create_datagram_endpoint
        server, heard = await endpoint(Datagrams, (HOST, 0))
        address = server.get_extra_info("sockname")
        connected, answers = await endpoint(Datagrams, remote_addr=address)
        loose, _ = await endpoint(Datagrams, (HOST, 0))
        connected.sendto(b"first")
        loose.sendto(bytearray(b"second"), address)
        loose.sendto(bytes(60_000), ("localhost", address[1]))
        loose.sendto(b"fourth", address)
        with pytest.raises(ValueError, match="Invalid address"):
            connected.sendto(b"x", (HOST, 1))
        data, first_sender = await heard.inbox.get()
        assert (data, first_sender) == (b"first", connected.get_extra_info("sockname"))
        for expected in b"second", bytes(60_000), b"fourth":
            assert await heard.inbox.get() == (expected, loose.get_extra_info("sockname"))
        server.sendto(b"answer", first_sender)
        assert await answers.inbox.get() == (b"answer", address)
        connected.sendto(bytes(70_000))
        assert "too long" in str(await answers.inbox.get())
        for transport in server, connected, loose:
            transport.close()

    run(main())


def test_no_datagram_comes_after_pausing(run):
    class Pausing(Datagrams):
        def datagram_received(self, data, address):
            seen.append(data)
            transport.pause_reading()

    async def main():
        nonlocal transport
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Pausing, (HOST, 0))
        for data in b"1", b"2":
            transport.sendto(data, transport.get_extra_info("sockname"))
        while not seen:
            await asyncio.sleep(0)
        transport.close()

    seen, transport = [], None
    run(main())
    assert seen == [b"1"]


def test_a_cancelled_sock_recv_loses_nothing_and_leaves_no_reader(run):
    async def main():
        loop, (near, far) = asyncio.get_running_loop(), socket.socketpair()
        with near, far:
            near.setblocking(False)
            far.setblocking(False)
            for receive in loop.sock_recv(near, 9), loop.sock_recv_into(near, bytearray(9)):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(receive, 0.001)
                assert not loop.remove_reader(near)
            answer = asyncio.create_task(loop.sock_recv(far, 9))  # reads while it waits to write
            sending, data = asyncio.create_task(loop.sock_sendall(far, LARGE)), b""
            while len(data) < len(LARGE):
                data += await loop.sock_recv(near, 10**6)
            await loop.sock_sendall(near, b"thanks")
            return data == LARGE, await sending, await answer

    assert run(main()) == (True, None, b"thanks")


def test_a_trace_names_the_protocols_method(tls):
    async def main():
        near, far = await connect(tls)
        near.transport.write(b"x")
        await far.receive(1)
        await finish(near, far)

    with trace.record() as recording:
        node.run(main())
    assert "Recorder.data_received" in {event.name for event in recording.events}


def test_sock_recv_takes_a_large_datagram_whole(run):
    near, far = socket.socketpair(type=socket.SOCK_DGRAM)

    async def main():
        return await asyncio.get_running_loop().sock_recv(near, 1_000_000)

    with near, far:
        near.setblocking(False)
        far.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)  # which the kernel doubles
        far.send(LARGE[:300_000])
        assert run(main()) == LARGE[:300_000]


def test_no_state_of_a_transport_or_a_bare_loop_crashes(run_script):
    source = """
        import asyncio, contextlib, itertools, socket, pynodeloop
        from pynodeloop import _native

        def try_all(transport):
            for name, *args in [("write", b"x"), ("writelines", [b"x", b"y"]), ("sendto", b"x"),
                                ("_read_ready",), ("close",)]:
                with contextlib.suppress(Exception):
                    getattr(transport, name)(*args)

        async def main():
            loop = asyncio.get_running_loop()
            loop.set_exception_handler(lambda *_: None)
            names = "loop sock protocol buffer conn_lost eof empty_waiter address".split()
            for name, value in itertools.product(names, [None, 1, "text", [1], ...]):
                near, far = socket.socketpair()
                far.send(b"x")
                stream, _ = await loop.create_connection(asyncio.Protocol, sock=near)
                datagrams, _ = await loop.create_datagram_endpoint(
                    asyncio.DatagramProtocol, ("127.0.0.1", 0))
                for transport in stream, datagrams:
                    loop._remove_reader(transport._sock_fd)
                    setattr(transport, "_" + name, value)
                    if value is ...:
                        delattr(transport, "_" + name)
                    try_all(transport)
                    loop._remove_writer(transport._sock_fd)
                    try_all(type(transport).__new__(type(transport)))

        pynodeloop.run(main())
        for kind in _native.AsyncioLoop, pynodeloop.Loop:
            bare = kind.__new__(kind)
            for name in dir(_native.AsyncioLoop):
                for args in (), (None,), (int,), (1, int), (None, 1):
                    if not name.startswith("__") and name != "_run_once":
                        with contextlib.suppress(Exception):
                            getattr(bare, name)(*args)
        print("survived")
    """
    result = run_script(source, command=False)
    assert (result.returncode, result.stdout) == (0, "survived\n")


def test_a_long_backlog_is_counted_and_arrives_in_order():
    class Tagged(bytes):
        pass

    pieces = [LARGE[at : at + 100] for at in range(0, len(LARGE), 100)]

    async def main():
        near, far = await connect()
        write, size = near.transport.write, near.transport.get_write_buffer_size
        near.transport.writelines(pieces * 4)
        before = size()
        assert before > 0
        for piece in pieces:
            write(piece)
        write(Tagged(b"one"))
        near.transport.writelines([array.array("B", b"two"), b"three"])
        assert size() == before + len(LARGE) + 11
        near.transport.write_eof()
        assert await far.lost is None
        assert await near.lost is None
        assert size() == 0
        return far.data == LARGE * 5 + b"onetwothree"

    assert node.run(main())


def test_closing_from_resume_writing_loses_the_connection_once():
    async def main():
        near, far = await connect()
        failures = []
        asyncio.get_running_loop().set_exception_handler(lambda _, error: failures.append(error))
        near.transport.set_write_buffer_limits(0)
        near.resume_writing = near.transport.close
        near.transport.write(LARGE * 4)
        assert (await near.lost, await far.lost) == (None, None)
        return failures, len(far.data)

    assert node.run(main()) == ([], len(LARGE) * 4)


def test_reads_that_grow_and_shrink_are_whole(run):
    async def main():
        near, far = await connect()
        sent = 0
        for size in 20_000, 20_000, 20_001, 60_000, 17_000, 1, 30_000, 600_000, 5:
            near.transport.write(LARGE[sent : sent + size])
            sent += size
            await far.receive(sent)
        await finish(near, far)
        return far.data == LARGE[:sent]

    assert run(main())


@pytest.mark.parametrize("family", [socket.AF_UNSPEC, socket.AF_INET])
@pytest.mark.parametrize("kind", [0, socket.SOCK_STREAM, socket.SOCK_DGRAM])
@pytest.mark.parametrize("port", [0, 80, "80", None])
def test_a_numeric_address_resolves_as_by_the_system(family, kind, port):
    async def main():
        return await asyncio.get_running_loop().getaddrinfo(HOST, port, family=family, type=kind)

    assert repr(node.run(main())) == repr(socket.getaddrinfo(HOST, port, family, kind))


def test_both_ends_send_without_delay(run):
    async def main():
        ends = await connect()
        sockets = [end.transport.get_extra_info("socket") for end in ends]
        options = [sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) for sock in sockets]
        await finish(*ends)
        return options

    assert run(main()) == [1, 1]


def test_a_new_transport_has_the_stock_ones_attributes():
    async def attributes():
        near, far = await connect()
        values = {name: getattr(far.transport, name, None) for name in dir(far.transport)}
        found = {
            name: value if isinstance(value, int) else None
            for name, value in values.items()
            if name not in ("_sock_fd", "__firstlineno__") and not callable(value)
        }
        found |= dict.fromkeys(far.transport._extra)
        await finish(near, far)
        return found

    stock, ours = asyncio.run(attributes()), node.run(attributes())
    assert {name: ours.get(name, "missing") for name in stock} == stock
