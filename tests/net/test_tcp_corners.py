"""Sockets and servers at their edges: bad arguments, odd orders of calls, and peers that leave."""

import os
import shutil
import socket
import struct
import subprocess
import sys

import pytest
from client_tools import read_all

import pynodeloop as node
from pynodeloop import http, net
from pynodeloop.events import once


def echo_server():
    return net.create_server(lambda each: each.pipe(each))


def giving(*results):
    def lookup(host, family, callback, all):
        for result in results:
            node.next_tick(callback, None, result)

    return lookup


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


def test_a_reset_that_follows_data_is_not_taken_for_the_end(listener):
    def answer_and_reset():
        with listener.accept()[0] as peer:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            peer.send(b"half")

    seen = []
    client = net.connect(listener.getsockname()[1], "127.0.0.1", answer_and_reset)
    client.on("data", seen.append).on("end", lambda: seen.append("end"))
    client.on("error", lambda error: seen.append(error.code))
    node.run()
    assert seen == [b"half", "ECONNRESET"]


@pytest.mark.parametrize(("event", "errors"), [("finish", ["EPIPE"]), ("close", [])])
def test_a_write_after_the_peers_end_does_not_raise(listener, event, errors):
    seen, results = [], []
    client = net.connect(
        listener.getsockname()[1], "127.0.0.1", lambda: listener.accept()[0].close()
    )
    client.on("error", lambda error: seen.append(error.code))
    client.on(event, lambda: results.append(client.write("late")))
    node.run()
    assert (results, seen) == ([False], errors)


def test_destroy_soon_waits_for_what_http_has_written():
    body = bytes(16 << 20)

    def answer(req, res):
        connection = req.socket
        res.end(body)
        connection.destroy_soon()

    async def main():
        async with http.create_server(answer).listen(0) as server:
            client = net.connect(server.address().port)
            client.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
            return len((await read_all(client)).partition(b"\r\n\r\n")[2])

    assert node.run(main()) == len(body)


def test_a_connection_that_gets_descriptor_0_is_closed(run_script):
    result = run_script(
        """
        import os, socket
        from pynodeloop import events, net

        async with net.create_server().listen(0, "127.0.0.1") as server:
            peer = socket.create_connection(("127.0.0.1", server.address().port), timeout=5)
            os.close(0)
            [connection] = await events.once(server, "connection")
            await events.once(connection.destroy(), "close")
            print(peer.recv(1))
        """
    )
    assert result.stdout == "b''\n"


@pytest.mark.parametrize("opening", ["fs.watch('.').close()", "net.connect(*place).destroy()"])
def test_a_loop_closes_after_the_program_has_closed_its_input(run_script, opening):
    result = run_script(
        f"""
        import asyncio, os, socket
        import pynodeloop as node
        from pynodeloop import fs, net

        async def main():
            os.close(0)
            {opening}
            await asyncio.sleep(0)

        with socket.create_server(("127.0.0.1", 0)) as peer:
            place = peer.getsockname()[::-1]
            loop = node.new_event_loop()
            loop.run_until_complete(main())
            loop.close()
        """,
        command=False,
    )
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "bad",
    [
        {"family": 5},
        {"lookup": "resolver"},
        {"host": "a" * 2000},
        {"path": ""},
        {"auto_select_family_attempt_timeout": "soon"},
    ],
)
def test_a_socket_is_usable_after_a_bad_connect(bad):
    async def main():
        async with echo_server().listen(0) as server:
            client, port = net.Socket(), server.address().port
            with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
                client.connect(port, callback=lambda: pytest.fail("left behind"), **bad)
            assert not client.connecting
            return await read_all(client.connect(port, "127.0.0.1").end("again"))

    assert node.run(main()) == b"again"


def test_a_bad_connect_leaves_nothing_on_its_signal():
    controller = node.AbortController()
    with pytest.raises(ValueError, match="port"):
        net.connect(70000, signal=controller.signal)
    controller.abort()
    node.run()
    assert not controller.signal._operations


def test_a_lookup_listener_can_refuse_any_address(listener):
    seen = []
    found = [("127.0.0.1", 4), ("127.0.0.3", 4), ("127.0.0.4", 4)]
    client = net.connect(listener.getsockname()[1], "a.test", lookup=giving(found))

    @client.on("lookup")
    def refuse(error, address):
        seen.append(address)
        if address == "127.0.0.3":
            client.destroy()

    node.run()
    assert seen == ["127.0.0.1", "127.0.0.3"]
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_a_lookup_listener_that_raises_ends_the_attempt(listener):
    client = net.connect(listener.getsockname()[1], "a.test", lookup=giving([("127.0.0.1", 4)]))
    client.on("lookup", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        node.run()
    assert client.destroyed


@pytest.mark.parametrize("result", ["127.0.0.1", None, [("nonsense", 4)], [()]])
def test_a_malformed_lookup_is_the_sockets_error(listener, result):
    client = net.connect(listener.getsockname()[1], "a.test", lookup=giving(result))
    [error] = node.run(once(client, "error"))
    assert error.code == "ERR_INVALID_IP_ADDRESS"


def test_a_lookup_that_answers_twice_connects_once():
    accepted = []

    async def main():
        async with echo_server().on("connection", accepted.append).listen(0) as server:
            lookup = giving([("127.0.0.1", 4)], [("127.0.0.1", 4)])
            return await read_all(
                net.connect(server.address().port, "a.test", lookup=lookup).end("once")
            )

    assert node.run(main()) == b"once"
    assert len(accepted) == 1


def test_an_international_name_is_spelt_as_in_a_url(listener):
    asked = []
    port = listener.getsockname()[1]
    net.connect(port, "faß.test", lookup=lambda host, *_, all: asked.append(host)).destroy()
    assert asked == ["xn--fa-hia.test"]


def test_connections_from_before_a_close_still_belong_to_the_server():
    async def main():
        server = echo_server().listen(0)
        client = net.connect(server.address().port, "127.0.0.1")
        await once(server, "connection")
        await server.close().listen(0)
        assert server.connections == 1
        server.close_all_connections()
        assert await read_all(client) == b""
        await server.close()

    node.run(main())


def test_a_failed_listen_leaves_nothing_behind(listener):
    called = []

    async def main():
        server = net.create_server()
        with pytest.raises(OSError, match="cannot listen"):
            await server.listen(listener.getsockname()[1], "127.0.0.1", lambda: called.append(1))
        await server.close()
        with pytest.raises(TypeError, match="backlog"):
            server.listen(0, backlog="many", callback=lambda: called.append(2))
        with pytest.raises(ValueError, match="path"):
            server.listen("")
        await server
        server.listen(0, lambda: called.append(3)).close()
        server.on("listening", lambda: called.append("listening"))
        await server.listen(0, lambda: called.append(4))
        await server.close()

    node.run(main())
    assert called == ["listening", 4]


def test_a_signal_concerns_only_its_own_listen():
    first, second = node.AbortController(), node.AbortController()

    async def main():
        server = net.create_server().listen(0, signal=first.signal).close()
        server.listen(0, signal=second.signal)
        first.abort()
        await once(server, "close")
        assert server.listening
        second.abort()
        assert not server.listening

    node.run(main())


def test_a_relative_path_is_removed_where_it_was_made(tmp_path, monkeypatch):
    bystander = tmp_path / "elsewhere" / "app.sock"
    bystander.parent.mkdir()
    bystander.touch()
    monkeypatch.chdir(tmp_path)
    with net.create_server().listen("app.sock"):
        os.chdir(bystander.parent)
    node.run()
    assert bystander.exists()
    assert not (tmp_path / "app.sock").exists()


def test_a_successors_socket_file_is_left(tmp_path):
    path = tmp_path / "app.sock"
    old = net.create_server().listen(path)
    path.rename(tmp_path / "old.sock")
    with net.create_server().listen(path):
        old.close()
        assert path.exists()
    node.run()


def test_a_stale_socket_file_is_an_error_and_is_left(tmp_path):
    path = tmp_path / "app.sock"
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    with net.create_server().listen(path) as server:
        [error] = node.run(once(server, "error"))
    assert (error.code, path.exists()) == ("EADDRINUSE", True)


def test_a_subclass_need_not_call_init():
    class Greeter(net.Server):
        def __init__(self):
            self.on("connection", lambda each: each.end("hello"))

    async def main():
        async with Greeter().listen(0) as server:
            return await read_all(net.connect(server.address().port))

    assert node.run(main()) == b"hello"


def test_a_bad_keep_alive_delay_is_refused_before_any_client_comes():
    with pytest.raises(TypeError, match="keep_alive_initial_delay must be a number, not str"):
        net.create_server(keep_alive=True, keep_alive_initial_delay="5000")


@pytest.mark.parametrize(("unread", "ending"), [(b"", "end"), (b"unread", "ECONNRESET")])
def test_input_that_follows_a_passed_descriptor_is_not_lost(tmp_path, unread, ending):
    def answer_and_leave():
        client.write(unread)
        with listening.accept()[0] as peer:
            for part in (b"one ", b"two "):  # a read stops short at each of these
                socket.send_fds(peer, [part], [listening.fileno()])
            peer.send(b"three")

    chunks, seen = [], []
    with socket.create_server(str(tmp_path / "s"), family=socket.AF_UNIX) as listening:
        client = net.connect(listening.getsockname(), answer_and_leave)
        client.on("data", chunks.append).on("end", lambda: seen.append("end"))
        client.on("error", lambda error: seen.append(error.code))
        node.run()
    assert (b"".join(chunks), seen) == (b"one two three", [ending])


def test_a_link_local_address_has_its_zone():
    source = """if True:
        import fcntl, socket, struct
        from pathlib import Path
        import pynodeloop as node
        from pynodeloop import asgi, http, net
        from pynodeloop.events import once

        SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as control:
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            address = socket.inet_pton(socket.AF_INET6, "fe80::1")
            fcntl.ioctl(control, SIOCSIFADDR, struct.pack("16sIi", address, 64, 1))

        async def app(scope, receive, send):
            print(scope["client"][0], scope["server"][0])
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})

        async def main():
            while address.hex() + " 80" not in Path("/proc/net/ipv6_route").read_text():
                await node.sleep(1)
            async with net.create_server().listen(0, "fe80::1%lo") as server:
                host, _, port = server.address()
                client = net.connect(port, host)
                connected = once(client, "connect")
                [peer] = await once(server, "connection")
                await connected
                print(host)
                for each in client, peer:
                    print(each.remote_address, each.local_address)
                    each.destroy()
            for host in "fe80::1%lo", "::":
                async with asgi.Server(app, host=host, port=0, lifespan="off") as server:
                    request = http.get(host="fe80::1%lo", port=server.address().port, agent=False)
                    [response] = await once(request, "response")
                    response.resume()

        node.run(main())
    """
    alone = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode != 0:
        pytest.skip("the test cannot have a network of its own")
    command = [*alone, sys.executable, "-c", source]
    printed = subprocess.check_output(command, text=True, timeout=30)
    # An ASGI scope has none, as Python's own sockets give it to uvicorn.
    assert printed.split() == ["fe80::1%lo"] * 5 + ["fe80::1"] * 4
