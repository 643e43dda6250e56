"""Group: readiness, replacement and stopping."""

import itertools
import os
import sys

import pytest
from cluster_tools import PID_SERVER, get, write_script
from waiting import is_alive

import pynodeloop as node
from pynodeloop import cluster, events


@pytest.fixture
def group_of(tmp_path):
    def make(source, **options):
        command = cluster.script_command(write_script(tmp_path, source))
        return cluster.Group(command, stdio="pipe", cwd=tmp_path, **options)

    return make


def test_a_reload_waits_for_an_app_that_is_slow_to_listen(group_of, tmp_path):
    slow = "import os, pynodeloop as node\nprint('slow')\n"
    slow += "while not os.path.exists('go'): await node.sleep(10)"

    async def main():
        async with group_of(PID_SERVER, listen_timeout=60_000) as group:
            (old,), (address,) = group.workers, group.addresses
            write_script(tmp_path, slow + PID_SERVER)
            reloading = group.reload()
            await events.once(group, "output")
            await node.sleep(700)  # longer than a script that never listens is given
            assert list(group.workers) == [old]
            assert int(get(address.port)) == old.pid
            (tmp_path / "go").touch()
            await reloading
            (new,) = group.workers
            assert (new.state, new.restarts, old.process.exit_code) == ("listening", 1, 0)
            assert int(get(address.port)) == new.pid

    node.run(main())


def test_a_reload_to_a_syntax_error(group_of, tmp_path):
    async def main():
        async with group_of(PID_SERVER, must_listen=True) as group:
            before = group.workers
            write_script(tmp_path, "def (")
            with pytest.raises(cluster.StartError, match="status 1") as caught:
                await group.reload()
            assert "SyntaxError" in caught.value.output
            assert (group.state, group.workers) == ("online", before)
            assert int(get(group.addresses[0].port)) == before[0].pid

    node.run(main())


def test_wait_ready(group_of):
    source = PID_SERVER + "from pynodeloop import process\nprocess.on('message', process.send)"

    async def main():
        group = group_of(source, wait_ready=True)
        starting = group.start()
        worker, _ = await events.once(group, "listening")
        worker.send("other")
        await events.once(group, "message")
        assert (group.state, worker.ready) == ("launching", False)
        worker.send("ready")
        await starting
        assert (group.state, group.state_of(worker)) == ("online", "online")
        await group.stop()

    node.run(main())


def test_a_worker_that_is_never_ready_fails(group_of):
    group = group_of(PID_SERVER, wait_ready=True, ready_timeout=50)
    with pytest.raises(cluster.StartError, match="within 50 ms"):
        node.run(group.start())
    assert group.state == "errored"
    assert group.workers[0].is_dead()


def test_a_worker_that_keeps_dying_is_given_up():
    command = ["sh", "-c", "echo last words; sleep 0.1; exit 3"]
    group = cluster.Group(command, stdio="pipe", listen_timeout=0, max_restarts=3)
    exits, forks, given_up = [], [], []
    group.on("exit", lambda: exits.append(node.now())).on("fork", forks.append)
    group.on("errored", given_up.append)
    node.run(group.start())
    assert [worker.restarts for worker in forks] == [0, 1, 2, 3]
    delays = [worker.started_at - end for worker, end in zip(forks[1:], exits, strict=False)]
    assert delays[1] >= 90
    assert delays[2] >= 190
    assert (group.state, group.state_of(forks[-1]), given_up) == ("errored", "errored", forks[-1:])
    assert forks[-1].last_output == "last words\n"


def test_stop_ends_a_worker_that_ignores_the_signal_and_its_children(group_of):
    source = """
        import signal, subprocess, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        from pynodeloop import process
        process.send(subprocess.Popen(["sleep", "60"]).pid)
        time.sleep(60)
    """

    async def main():
        group = group_of(source, kill_timeout=100, wait_ready=True)
        starting = group.start().catch(str)
        worker, grandchild = await events.once(group, "message")
        await group.stop()
        assert await starting == "the group was stopped"
        assert (worker.process.signal_code, group.state) == ("SIGKILL", "stopped")
        assert not is_alive(grandchild)

    node.run(main())


def test_a_script_that_never_listens_can_be_scaled_stopped_and_started_again(group_of):
    source = "import pynodeloop as node\nnode.set_interval(id, 1000, 0)"

    async def main():
        async with group_of(source, listen_timeout=100) as group:
            await group.scale(2)
            answers = await node.Promise.all(
                [
                    each.ask("os:getenv", "NODE_APP_INSTANCE", timeout=40_000)
                    for each in group.workers
                ]
            )
            assert answers == ["0", "1"]
            await (await group.stop()).scale(1)
            assert [worker.is_dead() for worker in group.workers] == [True]
            with pytest.raises(ConnectionError):
                await group.workers[0].ask("os:getpid")
            await group.start()
            assert [worker.is_dead() for worker in group.workers] == [False]

    node.run(main())


def test_a_missing_program_or_directory_leaks_nothing(tmp_path):
    missing = tmp_path / "missing"
    counts = []
    for options in itertools.islice(itertools.cycle([{}, {"cwd": missing}]), 4):
        group = cluster.Group([sys.executable if options else missing], workers=2, **options)
        with pytest.raises(cluster.StartError, match=f"cannot be started.*{missing}"):
            node.run(group.start())
        counts.append(len(os.listdir("/proc/self/fd")))
    assert len(set(counts)) == 1


def test_a_unix_socket_outlives_a_reload_and_goes_with_the_group(group_of, tmp_path):
    async def main():
        async with group_of(PID_SERVER.replace("(0)", "('s')"), must_listen=True) as group:
            inode = (tmp_path / "s").stat().st_ino
            await group.reload()
            assert (tmp_path / "s").stat().st_ino == inode
            assert group.addresses == [str(tmp_path / "s")]
        assert not (tmp_path / "s").exists()

    node.run(main())


def test_a_worker_behind_a_shell_drains(tmp_path):
    hook = "\nimport time, pynodeloop\npynodeloop.process.on('shutdown', lambda: %s)"
    script = write_script(tmp_path, PID_SERVER + hook % "(time.sleep(1.3), print('finished'))")
    command = ["sh", "-c", '"$@"; true', "sh", *cluster.script_command(script)]
    group = cluster.Group(command, stdio="pipe", must_listen=True)
    node.run(group.start().then(lambda: group.stop()))
    assert group.workers[0].last_output.endswith("finished\n")


def test_a_reload_waits_for_as_many_servers_as_there_were(group_of):
    later = "import pynodeloop as node\nawait node.sleep(300)\nhttp.create_server().listen(0)"

    async def main():
        async with group_of(PID_SERVER + later, listen_timeout=60_000) as group:
            while len(group.addresses) < 2:
                await events.once(group, "listening")
            before = group.addresses
            await group.reload()
            assert group.addresses == before

    node.run(main())
