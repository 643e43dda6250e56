"""Shutdown, groups of workers, children and their messages. Most are small programs, not Python."""

import os
import socket

import pytest
from limits_tools import check_deadline, taking_at_least
from on_the_loop import turns, until
from raw_http import request
from raw_websocket import raw_client
from waiting import is_alive

import pynodeloop as node
from pynodeloop import _ipc, _shutdown, cluster, http
from pynodeloop.child_process import spawn
from pynodeloop.cluster import _group
from pynodeloop.events import EventEmitter, once

pytestmark = pytest.mark.node
IDLE = ["sleep", "60"]


@pytest.fixture
def quiet(tmp_path):
    """The command of a script whose loop runs, and listens on nothing."""
    (script := tmp_path / "app.py").write_text("import pynodeloop\npynodeloop.sleep(600_000)")
    return cluster.script_command(script)


@pytest.mark.limit("shutdown: all of it", "shutdown: draining")
def test_a_shutdown_that_does_not_end(run_script):
    source = """
        import time
        from pynodeloop import http, net, process

        def answer(req, res):
            process.on("shutdown", lambda start=time.monotonic(): hang(start))
            process.kill(process.pid)

        def hang(start):
            print(time.monotonic() - start, flush=True)
            time.sleep(60)

        server = http.create_server(answer).listen(0)
        net.connect(server.address().port).on("error", id).write("GET / HTTP/1.0\\r\\n\\r\\n")
    """
    with taking_at_least(3000):
        result = run_script(source, env={**os.environ, _shutdown.VARIABLE: "3000"})
    assert float(result.stdout) >= 2.4
    assert (result.returncode, "did not finish in time" in result.stderr) == (1, True)


@pytest.mark.limit("shutdown: an idle connection's silence")
@pytest.mark.parametrize("whole", [30_000, 2000])
async def test_an_idle_connection_at_a_shutdown(node_clock, monkeypatch, default, whole):
    monkeypatch.setenv(_shutdown.VARIABLE, str(whole))
    server = http.create_server(lambda req, res: res.end()).listen(0, "127.0.0.1")
    with raw_client(server.address().port) as client:
        await client.ask(request())
        drained = _shutdown.drain()
        await check_deadline(node_clock, min(default, whole / 4), client.has_input)
        await drained


@pytest.mark.limit("cluster: a group's workers")
def test_a_groups_workers(default):
    assert cluster.Group(IDLE, workers=default).size == default
    with pytest.raises(ValueError, match=f"from 1 to {default}"):
        cluster.Group(IDLE, workers=default + 1)
    with pytest.raises(ValueError, match=f"from 1 to {default}"):
        cluster.Group(IDLE).scale(default + 1)


@pytest.mark.limit("cluster: the wait for a worker to listen")
async def test_a_worker_that_does_not_listen(quiet):
    for command, timeout, least in [(IDLE, 200, 200), (quiet, 600_000, 500)]:
        with taking_at_least(least):
            group = await cluster.Group(command, listen_timeout=timeout).start()
        assert group.state_of(group.workers[0]) == "online"
        await group.stop()


@pytest.mark.limit("cluster: the wait for a worker to be ready")
async def test_a_worker_that_is_never_ready():
    group = cluster.Group(IDLE, must_listen=True, listen_timeout=1, ready_timeout=200)
    with taking_at_least(200), pytest.raises(cluster.StartError, match="within 200 ms"):
        await group.start()
    assert (group.state, group.workers[0].is_dead()) == ("errored", True)


async def shell_group(script, **options):
    """Returns once the script has printed something."""
    group = cluster.Group(["sh", "-c", script], stdio="pipe", listen_timeout=0, **options)
    printed = once(group, "output")
    await group.start()
    return group, (await printed)[2]


@pytest.mark.limit("cluster: the wait for a worker to end")
async def test_a_worker_that_will_not_end(monkeypatch, default):
    assert default == ()  # the page gives no number: it is the shutdown's time
    monkeypatch.setenv(_shutdown.VARIABLE, "200")
    for options, least in [({}, 200), ({"kill_timeout": 300}, 300)]:
        group, _ = await shell_group("trap '' TERM; echo; exec sleep 60", **options)
        with taking_at_least(least):
            await group.stop()
        assert group.workers[0].process.signal_code == "SIGKILL"


@pytest.mark.limit("cluster: the wait for what an ended worker had started")
async def test_what_a_worker_leaves(default):
    group, pid = await shell_group("""sh -c 'trap "" TERM; echo $$; exec sleep 60' & wait""")
    with taking_at_least(default):
        await group.stop()
    await until(lambda: not is_alive(int(pid)))


async def delays_until_given_up(monkeypatch, **options):
    """Each worker is killed at once, and each delay is noted rather than waited for."""

    def note(restart, delay, *args):
        delays.append(delay)
        return node.set_timeout(restart, 0, *args)

    delays = []
    monkeypatch.setattr(_group, "set_timeout", note)
    async with cluster.Group(IDLE, listen_timeout=0, **options) as group:
        group.on("fork", lambda worker: worker.kill("SIGKILL")).workers[0].kill("SIGKILL")
        await once(group, "errored")
    return delays


@pytest.mark.limit("cluster: short-lived restarts in a row")
async def test_restarts(monkeypatch, default):
    count, uptime = default
    assert len(await delays_until_given_up(monkeypatch)) == count
    for age, state in [(uptime, "online"), (uptime - 1, "errored")]:
        async with cluster.Group(IDLE, listen_timeout=0, max_restarts=1) as group:
            for _ in range(2):
                (worker,) = group.workers
                await until(lambda worker=worker: worker.ready)
                monkeypatch.setattr(_group, "now", lambda at=worker.started_at + age: at)
                worker.kill("SIGKILL")
                await node.Promise.race([once(group, "fork"), once(group, "errored")])
            assert group.state == state


@pytest.mark.limit("cluster: the delay before such a restart")
async def test_the_delay_before_a_restart(monkeypatch, default):
    first, longest = default
    delays = await delays_until_given_up(monkeypatch, max_restarts=11, restart_delay=7)
    assert [delay - 7 for delay in delays] == [0, *(first << n for n in range(8)), longest, longest]


@pytest.mark.limit("cluster: the answer to ask")
async def test_a_question(quiet):
    async with cluster.Group(quiet, kill_timeout=1) as group:
        (worker,) = group.workers
        assert await worker.ask("time:sleep", 0.1, timeout=40_000) is None
        with taking_at_least(100), pytest.raises(TimeoutError):
            await worker.ask("time:sleep", 60, timeout=100)


@pytest.mark.limit("cluster: a worker's last_output")
async def test_a_workers_last_output(default):
    for size, kept in [(default, "a"), (default + 1, " ")]:
        script = f"printf a%{size - 1}s ''; exit 1"
        with pytest.raises(cluster.StartError) as caught:
            await cluster.Group(["sh", "-c", script], stdio="pipe", must_listen=True).start()
        assert caught.value.worker.last_output == kept.ljust(default)


@pytest.mark.limit("child_process: output that nothing has read when a child exits")
async def test_output_that_outlasts_a_child(default):
    """A child can leave only what its pipe holds, so this is what a grandchild writes."""
    for size in (default - 1, default * 2):
        child = spawn("sh", ["-c", f"head -c {size} /dev/zero &"])
        closed = once(child, "close")
        await until(lambda child=child: child.stdout.readable_length >= default - 1)
        if size < default:
            await closed
        else:
            assert await node.Promise.race([closed, node.sleep(100, "open")]) == "open"
        assert child.stdout.readable_length < default * 1.1
        assert sum([len(chunk) async for chunk in child.stdout]) == size
        await closed


@pytest.fixture
async def channels():
    """Both ends of one, in this process, and the emitter of the second."""
    ends, owner = socket.socketpair(), EventEmitter()
    with ends[0], ends[1]:
        sender = _ipc.Channel(EventEmitter(), ends[0].fileno(), "json")
        receiver = _ipc.Channel(owner, ends[1].fileno(), "json")
    yield sender, receiver, owner
    sender.disconnect()
    await once(owner, "disconnect")


@pytest.mark.limit("messages: one, when serialised", mib=1536)
async def test_a_message(channels, default):
    sender, receiver, owner = channels
    sender._encode, receiver._decode = bytes, len  # JSON would take seconds over it
    sender.send(default)
    assert await once(owner, "message") == [default]
    with pytest.raises(ValueError, match="message"):
        sender.send(default + 1)


@pytest.mark.limit("messages: those that wait to be sent")
async def test_messages_that_wait_to_be_sent(channels, default):
    sender, _, owner = channels
    owner.on("message", lambda: None)
    while sender.send("x" * 1000):
        pass
    waiting = sender._native.accepted - sender._native.written
    assert waiting == pytest.approx(default / 1007, abs=1)  # with its quotes and its frame's head


@pytest.mark.limit("messages: those that wait for a listener")
async def test_messages_that_wait_for_a_listener(channels, default):
    sender, receiver, owner = channels
    send, heard = node.promisify(sender.send), []
    for message in ["x" * (default - 100), "x" * 100]:
        await send(message)
    await until(lambda: len(receiver._unheard) == 2)
    await send("past")
    await turns()
    assert len(receiver._unheard) == 2
    owner.on("message", lambda message: heard.append(len(message)))
    await until(lambda: heard == [default - 100, 100, 4])


@pytest.mark.limit("messages: the wait at an exit for the other side to take some")
@pytest.mark.parametrize("takes", [True, False])
def test_messages_at_an_exit(run_script, default, takes):
    child = "sleep 0.3; cat <&3" if takes else "cat"
    source = f"""
        from pynodeloop import child_process, process
        stdio = ["pipe", "ignore", "ignore", "ipc"]
        child_process.spawn("sh", ["-c", {child!r}], stdio=stdio).send("x" * 4_000_000)
        process.exit()
    """
    with taking_at_least(300 if takes else default):
        assert ("messages were lost" in run_script(source).stderr) != takes
