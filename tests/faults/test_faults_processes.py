"""A worker, a primary or the daemon is killed, or the daemon runs short."""

import contextlib
import resource
import signal
from pathlib import Path

import psutil
import pytest
from asgi_support import Program
from manager_tools import Manager
from waiting import wait_until_gone

from benchmarks.visitors import wait_for

APP = """
import os

async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"%d" % os.getpid()})
"""


@contextlib.contextmanager
def serving(port=0):
    Path("main.py").write_text(APP)
    flags = ["--port", str(port), "--workers", "2", "--lifespan", "off"]
    program = Program(".", "-m", "pynodeloop", "serve", "main:app", *flags)
    try:
        yield program.ready()
    finally:
        program.end()


def child_of(parent, pid):
    return next(each for each in psutil.Process(parent).children(True) if each.pid == pid)


@pytest.fixture
def pm(tmp_path):
    manager = Manager(tmp_path / "site")
    manager.env["PYTHONDONTWRITEBYTECODE"] = "1"  # a full disk would cut it short
    yield manager
    assert manager.close() == []


def test_serve_replaces_a_killed_worker_and_starts_again_after_a_killed_primary():
    with serving() as program:
        first = child_of(program.process.pid, int(program.get()))
        first.kill()
        program.expect(rf"\b{first.pid}\b.*SIGKILL")
        second = child_of(program.process.pid, int(program.get()))
        assert program.end(signal.SIGKILL)[0] == -signal.SIGKILL
        wait_until_gone(second.pid)
    with serving(program.port) as successor:
        assert int(successor.get()) not in (first.pid, second.pid)


def test_a_command_says_that_the_daemon_was_killed_and_the_next_starts_another(pm):
    pm.write(
        "unready.py", "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(60)"
    )
    command, written = pm.spawn("start", "unready.py", "--wait-ready"), pm.directory / "pid"
    wait_for(lambda: written.exists() and written.read_text(), "the app's start")
    child_of(command.pid, pm.daemon_pid()).kill()
    assert "the daemon has ended" in command.communicate(timeout=50)[1]
    assert command.returncode == 1
    wait_until_gone(int(written.read_text()))
    pm("start", "server.py")
    assert [pm.answer()] == pm.pids()


def test_a_daemon_that_runs_short_says_so_and_keeps_its_apps_and_its_saved_list(pm):
    pm("start", "server.py")
    pm("save")
    (saved,) = pm.home.glob("*.json")
    before, daemon, worker = saved.read_bytes(), psutil.Process(pm.daemon_pid()), pm.answer()
    limits = {kind: daemon.rlimit(kind) for kind in (resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)}

    def lower(kind, limit):
        daemon.rlimit(kind, (limit, limits[kind][1]))

    lower(resource.RLIMIT_FSIZE, 10)
    assert "File too large" in pm.refuses("save")
    assert [each.read_bytes() for each in pm.home.glob("*.json*")] == [before]
    lower(resource.RLIMIT_NOFILE, daemon.num_fds() + 2)
    assert "Too many open files" in pm.refuses("reload", "server")
    assert pm.answer() == worker
    for kind, limit in limits.items():
        daemon.rlimit(kind, limit)
    pm("reload", "server")
    assert [pm.answer()] == pm.pids() != [worker]
