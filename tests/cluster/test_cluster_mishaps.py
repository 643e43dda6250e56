"""Changes that cross each other, and workers that misbehave."""

import contextlib
import os
import socket
import subprocess

import pytest
from cluster_tools import PID_SERVER, ask, connect, running, write_script
from waiting import PATIENCE, is_alive

import pynodeloop as node
from pynodeloop import _native, cluster, events

SLEEPER = ["sleep", "60"]


def test_replacing_a_worker_that_has_left_starts_nothing():
    async def main():
        async with cluster.Group(SLEEPER, listen_timeout=0) as group:
            first = group.workers
            await node.Promise.all([group.reload(first), group.reload(first)])
            assert [worker.restarts for worker in group.workers] == [1]
            await node.Promise.all([group.stop(), group.reload(group.workers)])
            assert group.state == "stopped"

    node.run(main())


def test_scaling_down_to_workers_that_were_given_up_ends_the_group():
    async def main():
        async with cluster.Group(SLEEPER, workers=2, listen_timeout=0, max_restarts=0) as group:
            group.workers[0].kill()
            await events.once(group, "errored")
            assert (await group.scale(1)).state == "errored"

    node.run(main())


def test_refused_options_change_nothing():
    group = cluster.Group(SLEEPER)
    with pytest.raises(ValueError, match="max_restarts"):
        group.configure(["true"], max_restarts=-1)
    assert group.command == SLEEPER


def test_a_primary_outlives_whatever_its_worker_asks(run_script):
    result = run_script("""
        import os
        from pynodeloop import _primary, cluster, net
        if cluster.is_primary:
            cluster.fork()
        else:
            os.write(_primary._line, b"[" * 10_000)
            _primary.tell("listening", address=1, is_secure=True)
            print(_primary.ask("listen", place=1, options=None)[0]["details"]["code"])
            net.create_server().on("error", lambda error: print(error.code)).listen("x" * 20_000)
            await net.create_server().listen(0, backlog=2**40, ipv6_only="yes")
            cluster.worker.disconnect()
    """)
    assert (result.stdout, result.stderr, result.returncode) == ("EINVAL\nENAMETOOLONG\n", "", 0)


@pytest.mark.linux_only
def test_the_shared_table_cannot_be_shortened():
    with open(_native.new_table(), "rb") as table, pytest.raises(PermissionError):
        os.ftruncate(table.fileno(), 0)


def test_only_an_abandoned_socket_file_is_replaced(tmp_path):
    script = write_script(tmp_path, PID_SERVER.replace("(0)", "('s')"))
    command = cluster.script_command(script)
    group = cluster.Group(command, cwd=tmp_path, stdio="pipe", must_listen=True)
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(tmp_path / "s"))
        other.listen()
        with pytest.raises(cluster.StartError, match="already in use"):
            node.run(group.start())
    node.run(group.start().then(lambda: group.stop()))
    assert not (tmp_path / "s").exists()


def test_nobody_waits_for_a_worker_that_is_out_of_descriptors(capsys):
    def serve():
        import resource

        from pynodeloop import http

        http.create_server(lambda req, res: res.end(str(os.getpid()))).listen(0)
        if os.environ["NODE_APP_INSTANCE"] == "0":
            resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
            with contextlib.suppress(OSError):
                while True:
                    os.dup(0)

    def listeners_in_first_seats():
        memory = os.pread(group._group._ports._table, 2 * 128, 128)
        entries = memoryview(memory).cast("I")
        return {entries[2], entries[32 + 2]}

    with cluster.start(serve, workers=2) as group, contextlib.ExitStack() as stack:
        assert len(listeners_in_first_seats()) == 1
        while "cannot be accepted" not in capsys.readouterr().err:
            assert int(ask(stack.enter_context(connect(group.port)))) == group.pids[1]
        assert len(listeners_in_first_seats()) == 2


def test_start_waits_for_every_server_that_was_asked_to_listen():
    def serve():
        import time

        from pynodeloop import net

        net.create_server().listen(0, lambda: time.sleep(0.2))
        net.create_server().listen(0)

    with cluster.start(serve, workers=1) as group:
        assert len(group.addresses) == 2


STREAMER = """
    import os
    import pynodeloop as node
    from pynodeloop import cluster, http, process
    if cluster.is_primary:
        {start}
    else:
        @process.on("shutdown")
        async def clean_up():
            await node.sleep(100)
            print("hook")
        http.create_server(lambda req, res: res.write(f"{{os.getpid()}}\\n")).listen(0)
"""


@pytest.mark.parametrize(
    "start",
    ["cluster.fork()", "(group := cluster.Group(cluster.script_command(__file__))).start(); group"],
    ids=["fork", "group"],
)
def test_a_primary_waits_for_the_listeners_of_a_worker_that_had_to_cut(tmp_path, start):
    start += '.on("listening", lambda *news: print(news[-1].port, flush=True))'
    script = write_script(tmp_path, STREAMER.format(start=start))
    with running(script, env={"PYNODELOOP_SHUTDOWN_TIMEOUT": "5000"}) as primary:
        with connect(int(primary.stdout.readline())) as connection:
            connection.request("GET", "/")
            pid = int(connection.getresponse().readline())
            primary.terminate()
            primary.wait()
            assert not is_alive(pid)
        assert primary.stdout.read() == "hook\n"


def test_a_primary_s_forked_child_keeps_neither_workers_nor_ports(tmp_path):
    start = (
        'cluster.fork().on("listening", lambda address: print(address.port, flush=True)'
        " if os.fork() else os._exit(len(os.read(0, 1))))"
    )
    script = write_script(tmp_path, STREAMER.format(start=start))
    with running(script, stdin=subprocess.PIPE) as primary:
        port = int(primary.stdout.readline())
        primary.kill()
        assert primary.stdout.readline() == "hook\n"
        with pytest.raises(ConnectionRefusedError), connect(port):
            pass


def test_forking_at_every_exit_does_not_go_on_through_a_shutdown(run_script):
    result = run_script("""
        import pynodeloop as node
        from pynodeloop import cluster, process
        if cluster.is_primary:
            cluster.on("exit", lambda: print(cluster.fork().id))
            cluster.fork().on("online", lambda: process.kill(process.pid))
            cluster.enlist(lambda: node.sleep(500))
    """)
    assert (result.stdout, result.stderr, result.returncode) == ("2\n", "", 0)


def test_sigterm_ends_a_server_that_is_stuck_in_c(tmp_path):
    stuck = (
        "import ctypes\nctypes.PyDLL(None).system(b'echo; while kill -0 $PPID; do sleep 0.1; done')"
    )
    script = write_script(tmp_path, PID_SERVER + stuck)
    env = {"PYNODELOOP_SHUTDOWN_TIMEOUT": "200"}
    with running(script, env=env, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.terminate()
        assert child.wait(PATIENCE) == 1
        assert "did not finish in time" in child.stderr.read()


def test_a_limit_that_is_raised_after_listen_counts(run_script):
    source = """
        import os
        import pynodeloop as node
        from pynodeloop import net, process
        net.create_server().listen(0)
        os.environ["PYNODELOOP_SHUTDOWN_TIMEOUT"] = "30000"
        process.on("shutdown", lambda: node.sleep(700))
        process.kill(os.getpid())
    """
    result = run_script(source, env={**os.environ, "PYNODELOOP_SHUTDOWN_TIMEOUT": "400"})
    assert (result.stderr, result.returncode) == ("", 0)
