"""Graceful shutdown of one process."""

import contextlib
import os
import signal
import socket

import pytest
from cluster_tools import ask, connect, get, running, write_script
from websockets.exceptions import ConnectionClosedOK
from websockets.sync.client import connect as open_websocket

import pynodeloop as node
from pynodeloop import http, net

SITE = """
    import os, time
    import pynodeloop as node
    from pynodeloop import http, process, websocket

    async def answer(req, res):
        if req.url != "/":
            print(req.url, flush=True)
        if req.url == "/events":
            res.write("data: 1\\n\\n")
            return
        while req.url == "/slow" and server.listening:
            await node.sleep(10)
        while req.url == "/block" and not os.path.exists("go"):
            time.sleep(0.01)
        res.end("done")

    @process.on("shutdown")
    async def clean_up():
        await node.sleep(1)
        print("hook")

    server = http.create_server(answer).listen(0, lambda: print(server.address().port, flush=True))
    websocket.WebSocketServer(server=server)
"""


def test_sigterm_with_every_kind_of_connection_open(tmp_path):
    env = {"PYNODELOOP_SHUTDOWN_TIMEOUT": "4000"}
    with running(write_script(tmp_path, SITE), env=env) as child, contextlib.ExitStack() as stack:
        port = int(child.stdout.readline())
        events, slow, idle, reused = (stack.enter_context(connect(port)) for _ in range(4))
        peer = stack.enter_context(open_websocket(f"ws://127.0.0.1:{port}/", proxy=None))
        assert ask(idle) == ask(reused) == "done"
        for connection, path in (events, "/events"), (slow, "/slow"):
            connection.request("GET", path)
            assert child.stdout.readline() == f"{path}\n"
        child.terminate()
        response = slow.getresponse()
        assert (response.getheader("Connection"), response.read()) == ("close", b"done")
        child.terminate()  # a second changes nothing
        reused.request("GET", "/")
        response = reused.getresponse()
        assert (response.getheader("Connection"), response.read()) == ("close", b"done")
        with pytest.raises(ConnectionClosedOK, match="1001"):
            peer.recv()
        assert idle.sock.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            get(port)
        assert (child.stdout.read(), child.wait()) == ("hook\n", 0)


def test_connections_still_in_the_kernel_s_queue_are_served(tmp_path):
    with running(write_script(tmp_path, SITE), cwd=tmp_path) as child:
        port = int(child.stdout.readline())
        with contextlib.ExitStack() as stack:
            connections = []
            for path in ["/block", *["/"] * 500]:
                connections.append(stack.enter_context(connect(port)))
                connections[-1].request("GET", path)
                if path == "/block":
                    child.stdout.readline()
            child.terminate()
            (tmp_path / "go").touch()
            assert {each.getresponse().read() for each in connections} == {b"done"}
        assert child.wait() == 0


@pytest.mark.parametrize(
    ("program", "output", "complaint", "status"),
    [
        ("process.on('shutdown', lambda: print('hook'))", "hook\n", "", 0),
        (
            "process.on('shutdown', lambda: 1 / 0).on('shutdown', lambda: print('next'))",
            *("next\n", "ZeroDivisionError", 1),
        ),
        ("process.on('shutdown', lambda: time.sleep(60))", "", "did not finish in time", 1),
        (
            "net.create_server().listen(0); process.on('SIGTERM', lambda: process.exit(7))",
            "",
            "",
            7,
        ),
        ("await net.create_server().listen(0).close()", "", "", -signal.SIGTERM),
    ],
)
def test_how_it_ends(run_script, program, output, complaint, status):
    source = f"""
        import os, time
        import pynodeloop as node
        from pynodeloop import net, process
        {program}
        node.set_timeout(id, 60_000, 0)
        process.kill(os.getpid())
    """
    limit = "200" if "sleep" in program else "20000"
    result = run_script(source, env={**os.environ, "PYNODELOOP_SHUTDOWN_TIMEOUT": limit})
    assert (result.stdout, result.returncode) == (output, status)
    assert complaint in result.stderr if complaint else not result.stderr


@pytest.mark.parametrize("runner", ["node.run", "asyncio.run"])
def test_under_plain_python(run_script, runner):
    source = f"""
        import asyncio, os
        import pynodeloop as node
        from pynodeloop import http, process
        async def main():
            process.on("shutdown", lambda: print("hook"))
            async with http.create_server().listen(0):
                process.kill(os.getpid())
                await asyncio.sleep(60)
        {runner}(main())
    """
    result = run_script(source, command=False)
    assert (result.stdout, result.stderr, result.returncode) == ("hook\n", "", 0)


def test_a_bad_timeout_is_named(monkeypatch):
    monkeypatch.setenv("PYNODELOOP_SHUTDOWN_TIMEOUT", "5s")
    server = net.create_server()
    with pytest.raises(ValueError, match=r"PYNODELOOP_SHUTDOWN_TIMEOUT.*'5s'"):
        server.listen(0)
    assert not server.listening
    node.run()


def test_close_answers_a_request_that_has_arrived_unread():
    server = http.create_server(lambda req, res: res.end("served")).listen(0)
    with connect(server.address().port) as connection:
        connection.request("GET", "/")
        connection.sock.shutdown(socket.SHUT_WR)
        server.on("connection", lambda: node.next_tick(server.close))
        node.run()
        assert connection.getresponse().read() == b"served"


@pytest.mark.parametrize("hook", ["", "process.on('shutdown', clean_up)"])
@pytest.mark.parametrize("start", ["await main()", "node.run(main())"])
def test_sigterm_while_a_group_starts_is_a_shutdown_like_any_other(run_script, start, hook):
    result = run_script(f"""
        import pynodeloop as node
        from pynodeloop import cluster, process

        async def clean_up():
            await node.sleep(50)
            print("hook")

        async def main():
            group = cluster.Group(["sleep", "60"], must_listen=True)
            await group.on("fork", lambda: process.kill(process.pid)).start()
            print("started")

        {hook}
        {start}
    """)
    assert (result.stdout, result.stderr, result.returncode) == ("hook\n" if hook else "", "", 0)
