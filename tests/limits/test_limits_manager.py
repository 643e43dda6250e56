"""The process manager."""

import json
import os
import subprocess

import psutil
import pytest
from limits_tools import check_deadline, taking_at_least
from manager_tools import Manager
from raw_websocket import raw_client

from pynodeloop import net
from pynodeloop.supervisor import Refusal, client, control, home, logs, options, usage
from pynodeloop.supervisor.ecosystem import Ecosystem

pytestmark = pytest.mark.node


@pytest.mark.limit("process manager: an app's workers")
def test_an_apps_workers(default):
    assert options.parse({"instances": default}) == {"instances": default}
    with pytest.raises(Refusal, match=f"up to {default}"):
        options.parse({"instances": default + 1})


@pytest.mark.limit(
    "process manager: the wait for a worker to listen",
    "process manager: the wait for a worker to be ready",
    "process manager: the wait for a worker to end",
)
def test_the_waits_for_a_worker(tmp_path):
    """Each is longer than a command takes by itself."""
    pm = Manager(tmp_path / "site")
    pm.write("app.sh", "#!/bin/sh\ntrap '' TERM\nexec sleep 60").chmod(0o700)
    start = "start", "--listen-timeout", 1200, "--kill-timeout"
    try:
        with taking_at_least(1200):
            assert "within 1200 ms" in pm.refuses(*start, 1, "server.py", "--wait-ready")
        with taking_at_least(1200):
            assert "online" in pm(*start, 1000, "app.sh")
        with taking_at_least(1000):
            assert "stopped" in pm("stop", "app")
    finally:
        assert pm.close() == []


@pytest.mark.limit("process manager: the wait for what a stopped app had detached")
async def test_a_detached_process(default):
    command = ["sh", "-c", "trap '' TERM; echo; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as stray:
        stray.stdout.readline()
        with taking_at_least(default):
            await usage.end_strays([psutil.Process(stray.pid)])
    assert stray.returncode == -9


@pytest.mark.limit("process manager: a log; daemon.log")
def test_a_log(tmp_path):
    log = logs.LogFile(str(tmp_path / "log"), 10)
    for data, sizes in [(b"123456789", [9]), (b"\n", [10]), (b"\n", [1, 10])]:
        log.write(data)
        assert [path.stat().st_size for path in sorted(tmp_path.iterdir())] == sizes
    for _ in range(10):
        log.write(bytes(10))
    assert len(list(tmp_path.iterdir())) == 1 + 5


@pytest.mark.limit("process manager: a log's unfinished line")
async def test_an_unfinished_line(node_clock, default):
    (patience, size), written = default, []
    lines = logs.LineBuffer(written.append, None)
    lines.add(b"x" * size)
    await check_deadline(node_clock, patience, lambda: written)
    lines.add(b"x" * (size + 1))
    assert list(map(len, written)) == [size, size + 1]


@pytest.mark.limit("process manager: an ecosystem file")
def test_an_ecosystem_file(tmp_path, default):
    (path := tmp_path / "apps.json").write_text('{"script": "app.py"}'.ljust(default))
    Ecosystem(str(path))
    os.truncate(path, default + 1)
    with pytest.raises(Refusal, match="at most"):
        Ecosystem(str(path))


@pytest.mark.limit(
    "process manager: the wait for the daemon to start",
    "process manager: the wait for the daemon to end, after kill",
)
def test_a_daemon_that_holds_its_lock_and_does_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PYNODELOOP_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(client, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(client, "_EXIT_SECONDS", 0.1)
    home.prepare()
    with open(home.take_lock()):
        with taking_at_least(100), pytest.raises(Refusal, match="does not answer"):
            client.ask("list", start_daemon=True)
        with taking_at_least(100):
            client.wait_for_exit()


@pytest.fixture
async def daemon_port():
    """The daemon's side of a conversation, over TCP so that the fake clock can move."""

    async def answer():
        return "done"

    server = net.create_server(lambda peer: control._converse(peer, {"save": answer}))
    async with server.listen(0, "127.0.0.1"):
        yield server.address().port


@pytest.mark.limit("process manager: a command's request to the daemon")
async def test_the_size_of_a_request(daemon_port, default):
    request = json.dumps({"protocol": 1, "command": "save", "arguments": {}}).encode()
    for size, reply in [(default[0], b'{"result": "done"}\n'), (default[0] + 1, b"")]:
        with raw_client(daemon_port) as command:
            await command.send(request.ljust(size - 1) + b"\n")
            assert await command.rest() == reply


@pytest.mark.limit("process manager: a command's request to the daemon")
async def test_a_silent_command(node_clock, daemon_port, default):
    with raw_client(daemon_port) as command:
        await check_deadline(node_clock, default[1], command.has_input)
