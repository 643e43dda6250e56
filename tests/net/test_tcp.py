import asyncio
import contextvars
import errno
import hashlib
import random
import socket
import threading

import pytest
from client_tools import failure_of, read_all
from holdings import count_sockets, find_socket

import pynodeloop as node
from pynodeloop import dns, net, process
from pynodeloop.events import once


def echo(connection):
    connection.pipe(connection)


def record(emitter, *events):
    seen = []
    for event in events:
        emitter.on(event, lambda *args, event=event: seen.append((event, *args)))
    return seen


@pytest.fixture
def silent_port():
    """A listener whose queue is full, so that connecting to it neither succeeds nor fails."""
    listener = socket.create_server(("127.0.0.2", 0), backlog=0)
    with listener, socket.create_connection(listener.getsockname()):
        yield listener.getsockname()[1]


def answering(*addresses):
    def lookup(host, family, callback, all):
        found = [(address, net.is_ip(address)) for address in addresses]
        node.next_tick(callback, None, found)

    return lookup


@pytest.mark.parametrize("host", [None, "localhost", "127.0.0.1", "::1", "::1%lo"])
def test_what_is_written_before_the_connection_exists_is_echoed(host):
    async def main():
        async with net.create_server(echo).listen(0) as server:
            client = net.connect(server.address().port, host)
            assert client.connecting
            client.write("one ")
            client.write(b"two ")
            client.end(bytearray(b"three"))
            return await read_all(client)

    assert node.run(main()) == b"one two three"


def test_events_come_in_nodes_order():
    server = net.create_server(lambda connection: connection.end("bye")).listen(0)
    client = net.connect(server.address().port, "127.0.0.1")
    seen = record(client, "connect", "ready", "data", "end", "finish", "close")
    client.on("close", lambda: server.close())
    node.run()
    assert seen == [
        ("connect",),
        ("ready",),
        ("data", b"bye"),
        ("end",),
        ("finish",),
        ("close", False),
    ]


def test_a_unix_socket_is_served_and_its_file_removed(tmp_path):
    path = tmp_path / "echo.sock"

    async def main():
        async with net.create_server(echo).listen(path) as server:
            assert server.address() == str(path)
            return await read_all(net.connect(path).end("over a path"))

    assert node.run(main()) == b"over a path"
    assert not path.exists()


def test_a_half_closed_client_is_answered_later():
    async def answer(connection):
        request = await read_all(connection)
        await node.sleep(5)
        connection.end(request.upper())

    async def main():
        async with net.create_server(answer, allow_half_open=True).listen(0) as server:
            return await read_all(net.connect(server.address().port).end("late"))

    assert node.run(main()) == b"LATE"


def test_both_ends_know_the_addresses_even_after_the_close():
    async def main():
        async with net.create_server().listen(0, "127.0.0.1") as server:
            client = net.connect(server.address().port, "127.0.0.1", local_address="127.0.0.3")
            [[peer], _] = await node.Promise.all(
                [once(server, "connection"), once(client, "ready")]
            )
            local = client.address()
            assert (client.remote_port, client.remote_family) == (server.address().port, "IPv4")
            client.end("12345")
            await once(peer.resume(), "close")
            assert (peer.remote_address, peer.remote_port) == ("127.0.0.3", local.port)
            assert peer.bytes_read == client.bytes_written == 5

    node.run(main())


def test_a_large_transfer_arrives_whole_with_little_buffered():
    block = random.Random(1).randbytes(1 << 20)
    most = 0

    async def send(client):
        nonlocal most
        for _ in range(64):
            client.write(block)
            most = max(most, client.writable_length)
            await client.drain()
        client.end()

    async def main():
        async with net.create_server(echo).listen(0) as server:
            client = net.connect(server.address().port)
            node.spawn(send(client))
            digest = hashlib.sha256()
            async for chunk in client:
                digest.update(chunk)
            return digest.digest()

    assert node.run(main()) == hashlib.sha256(block * 64).digest()
    assert most <= len(block)


def test_a_write_reaches_the_peer_while_the_loop_is_blocked():
    async def main():
        listener = socket.create_server(("127.0.0.1", 0))
        with listener, net.connect(listener.getsockname()[1], "127.0.0.1") as client:
            await once(client, "connect")
            with listener.accept()[0] as peer:
                client.write("now")
                return peer.recv(3)

    assert node.run(main()) == b"now"


def test_a_refused_connection_names_the_place_and_fails_the_waiting_write(closed_port):
    client = net.connect(closed_port, "127.0.0.1")
    seen = record(client, "connect", "error", "close")
    client.write("never sent", lambda error: seen.append(("written", error)))
    node.run()
    error = client.errored
    assert isinstance(error, ConnectionRefusedError)
    assert (error.code, error.syscall, error.port) == ("ECONNREFUSED", "connect", closed_port)
    assert f"127.0.0.1 port {closed_port}" in str(error)
    assert seen == [("written", error), ("error", error), ("close", True)]


def test_a_missing_path_is_enoent(tmp_path):
    error = node.run(once(net.connect(tmp_path / "nobody.sock"), "error"))[0]
    assert isinstance(error, FileNotFoundError)
    assert "nobody.sock" in str(error)


def test_an_unheard_connection_error_ends_the_run(closed_port):
    net.connect(closed_port, "127.0.0.1")
    with pytest.raises(ConnectionRefusedError):
        node.run()
    node.run()


def test_connecting_falls_back_past_a_refusal_and_a_silence(silent_port):
    async def main():
        async with net.create_server(echo).listen(silent_port, "127.0.0.4"):
            client = net.connect(
                silent_port,
                "service.test",
                lookup=answering("127.0.0.3", "127.0.0.2", "127.0.0.4"),
                auto_select_family_attempt_timeout=10,
            )
            return await read_all(client.end("third")), client.remote_address

    assert node.run(main()) == (b"third", "127.0.0.4")


def test_every_failed_address_is_reported(closed_port):
    client = net.connect(closed_port, "service.test", lookup=answering("127.0.0.1", "127.0.0.3"))
    error = node.run(failure_of(client))
    assert [each.address for each in error.errors] == ["127.0.0.1", "127.0.0.3"]


def test_a_timeout_covers_connecting_and_destroy_gives_it_up(silent_port):
    client = net.connect(silent_port, "127.0.0.2", timeout=10)
    seen = record(client, "connect", "timeout", "close")
    client.on("timeout", client.destroy)
    node.run()
    assert seen == [("timeout",), ("close", False)]


def test_a_signal_aborts_connecting(silent_port):
    client = net.connect(silent_port, "127.0.0.2", signal=node.AbortSignal.timeout(5))
    assert isinstance(node.run(failure_of(client)), node.AbortError)


def test_an_idle_timeout_leaves_the_connection_open():
    async def main():
        async with net.create_server(echo).listen(0) as server:
            client = net.connect(server.address().port)
            await once(client, "connect")
            await once(client.set_timeout(5), "timeout")
            return await read_all(client.end("still here"))

    assert node.run(main()) == b"still here"


def socket_options(port, *options):
    with find_socket(lambda each: each.getsockname()[1:2] == (port,)) as copy:
        return [copy.getsockopt(*option) for option in options]


def test_no_delay_and_keep_alive_reach_the_kernel():
    options = [
        (socket.IPPROTO_TCP, socket.TCP_NODELAY),
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE),
        (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE),
    ]

    async def main():
        async with net.create_server(echo).listen(0) as server:
            client = net.connect(server.address().port, "127.0.0.1", no_delay=True)
            await once(client.set_keep_alive(True, 7000), "connect")
            assert socket_options(client.local_port, *options) == [1, 1, 7]
            client.set_no_delay(False).set_keep_alive(False)
            assert socket_options(client.local_port, *options[:2]) == [0, 0]
            await read_all(client.end())

    node.run(main())


def test_a_reset_is_an_error_at_the_peer():
    async def main():
        def reset(connection):
            connection.once("data", lambda: connection.reset_and_destroy())

        async with net.create_server(reset).listen(0) as server:
            client = net.connect(server.address().port)
            client.write("x")
            return await failure_of(client)

    assert node.run(main()).errno == errno.ECONNRESET


def test_an_unreferenced_socket_lets_the_loop_end_and_a_referenced_one_is_named():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = net.connect(listener.getsockname()[1], "127.0.0.1", lambda: client.unref())
        [handle] = process.active_handles()
        assert (handle.kind, handle.file) == ("TCP", __file__)
        node.run()
        assert client.writable
        client.destroy()
        node.run()


@pytest.mark.limit("net: open connections, of any server")
def test_connections_past_the_limit_are_closed():
    async def main():
        async with net.create_server(echo).listen(0) as server:
            server.max_connections = 1
            first = net.connect(server.address().port)
            await once(server, "connection")
            assert await read_all(net.connect(server.address().port)) == b""
            assert await read_all(first.end("in")) == b"in"

    node.run(main())


def test_a_hundred_waiting_clients_are_accepted_in_one_turn(loop):
    turns = []
    server = net.create_server(lambda each: turns.append(loop.turns) or each.destroy()).listen(0)
    clients = [socket.create_connection(("127.0.0.1", server.address().port)) for _ in range(100)]
    server.on("connection", lambda: len(turns) == len(clients) and server.close())
    node.run()
    for client in clients:
        client.close()
    assert len(set(turns)) == 1


def test_a_sockets_events_run_in_the_context_of_connect():
    name = contextvars.ContextVar("name")
    seen = []
    server = net.create_server(lambda connection: connection.end("x")).listen(0)

    def start():
        name.set("caller")
        client = net.connect(server.address().port)
        client.on("data", lambda: seen.append(name.get())).on("close", lambda: server.close())

    node.set_immediate(start)
    node.run()
    assert seen == ["caller"]


def test_asyncio_is_a_client_too():
    async def main():
        async with net.create_server(echo).listen(0) as server:
            reader, writer = await asyncio.open_connection("127.0.0.1", server.address().port)
            writer.write(b"mixed")
            writer.write_eof()
            answer = await reader.read()
            writer.close()
            return answer

    assert node.run(main()) == b"mixed"


def test_a_socket_refuses_another_thread():
    client, errors = net.Socket(), []

    def misuse():
        for call in (lambda: client.write("x"), client.destroy, client.unref):
            with pytest.raises(RuntimeError, match="another thread") as caught:
                call()
            errors.append(caught.value)

    thread = threading.Thread(target=misuse)
    thread.start()
    thread.join()
    assert len(errors) == 3


@pytest.mark.parametrize(
    ("arguments", "options", "error", "named"),
    [
        ((), {}, TypeError, "port"),
        ((70000,), {}, ValueError, "port"),
        ((1, 5), {}, TypeError, "host"),
        ((1, "a\0b"), {}, ValueError, "host"),
        ((1,), {"local_address": "nowhere"}, ValueError, "local_address"),
        ((1,), {"family": 5}, ValueError, "family"),
        ((1,), {"colour": "red"}, TypeError, "colour"),
    ],
)
def test_a_bad_argument_is_named(arguments, options, error, named):
    with pytest.raises(error, match=named):
        net.connect(*arguments, **options)


def test_a_socket_connects_only_once(silent_port):
    client = net.Socket().connect(silent_port, "127.0.0.2")
    with pytest.raises(OSError, match="already"):
        client.connect(silent_port, "127.0.0.2")
    client.destroy()
    node.run()


@pytest.mark.parametrize(
    ("text", "version"),
    [("10.0.0.1", 4), ("::1", 6), ("fe80::1%lo", 6), ("010.0.0.1", 0), ("1.2.3", 0), (None, 0)],
)
def test_is_ip(text, version):
    assert net.is_ip(text) == version


def test_closing_the_loop_gives_up_a_connection_in_progress(silent_port):
    before, loop = count_sockets(), node.get_loop()
    net.connect(silent_port, "127.0.0.2").write("held")
    dns.lookup("localhost")
    loop.close()
    assert count_sockets() == before
