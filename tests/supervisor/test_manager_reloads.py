"""Reloading, by command and otherwise, under clients that never retry."""

import shutil
import signal

import pytest
from manager_tools import SERVER
from waiting import is_alive, wait_until_gone

from benchmarks.managers import ASGI_APP
from benchmarks.visitors import Visitors, wait_for

# It holds the GIL, as a slow import does, for as long as a file is there.
GATE = """
import ctypes, os
print("starting")
while os.path.exists("gate"):
    ctypes.PyDLL(None).usleep(20_000)
"""


def test_reloads_lose_nothing_even_two_at_once(pm):
    pm("start", "server.py", "-i", 2)
    with Visitors(pm.port) as visitors:
        visitors.wait_for_workers(2)
        for _ in range(3):
            pm("reload", "server")
        assert [c.wait() for c in [pm.spawn("reload", "server") for _ in range(2)]] == [0, 0]
        visitors.wait_for_answers(100)
    assert visitors.failures == []
    assert [row["pm2_env"]["restart_time"] for row in pm.rows()] == [5, 5]
    assert set(filter(is_alive, visitors.first_answered)) == set(pm.pids())


def test_the_old_workers_serve_until_slow_new_ones_listen(pm):
    pm.write("app.py", GATE + SERVER)
    pm("start", "app.py", "--listen-timeout", 1)
    pm.wait_for_log("app-out", "starting")
    wait_for(lambda: pm.rows()[0]["addresses"], "the first worker to listen")
    old = pm.answer()
    gate = pm.write("gate", "")
    with Visitors(pm.port, 4) as visitors:
        reload = pm.spawn("reload", "app")
        pm.wait_for_log("app-out", "starting\n" * 2)
        visitors.wait_for_answers(150)
        assert (set(visitors.answers), reload.poll()) == ({old}, None)
        gate.unlink()
        assert reload.wait() == 0
    assert visitors.failures == []
    assert pm.answer() != old
    assert pm.log("app-out") == "starting\n" * 2


def test_an_app_that_holds_the_gil_at_import_is_started_once(pm):
    pm.write("app.py", "import ctypes; print('starting'); ctypes.PyDLL(None).sleep(2)\n" + SERVER)
    pm("start", "app.py", "--listen-timeout", 100, "--kill-timeout", 100, "--min-uptime", 100)
    [pid] = pm.pids()
    wait_for(lambda: pm.rows()[0]["addresses"], "it to listen")
    assert (pm.answer(), pm.log("app-out")) == (pid, "starting\n")


def test_a_syntax_error_is_shown_and_the_old_workers_and_settings_stay(pm):
    pm("start", "server.py", "-i", 2)
    before = pm.pids()
    pm.write("broken.py", "def broken(:\n")
    pm.write("apps.toml", '[[apps]]\nname = "server"\nscript = "broken.py"\ninstances = 1')
    with Visitors(pm.port, 8) as visitors:
        complaint = pm.refuses("reload", "apps.toml")
        visitors.wait_for_answers(20)
    assert 'broken.py", line 1' in complaint
    assert "SyntaxError" in complaint
    assert "server keeps its old workers" in complaint.splitlines()[-1]
    assert (visitors.failures, pm.pids()) == ([], before)
    pm("reload", "server")
    assert pm.statuses() == [("server", "online")] * 2


def test_a_reload_follows_the_link_to_a_new_release(pm):
    site, current = pm.directory, pm.directory / "current"
    for release in "ab":
        pm.write(f"{release}/app.py", f"print({release!r})\n" + SERVER)
    current.symlink_to("a")
    pm.directory = current
    pm("start", "app.py", env={"PWD": str(current)})
    current.unlink()
    current.symlink_to(site / "b")
    pm("reload", "app.py")
    assert pm.log("app-out") == "a\nb\n"


def test_wait_ready_waits_for_the_message_and_delete_need_not(pm):
    ready = """
import pynodeloop
timer = pynodeloop.set_interval(lambda: os.path.exists("ready") and process.send("ready"), 10)
"""
    pm.write("app.py", SERVER + ready)
    assert "within 1 ms" in pm.refuses("start", "app.py", "--wait-ready", "--listen-timeout", 1)
    for action, status in [(lambda: pm("delete", "app"), 1), (lambda: pm.write("ready", ""), 0)]:
        start = pm.spawn("start", "app.py", "--wait-ready")
        wait_for(lambda: any(row["addresses"] for row in pm.rows()), "it to listen")
        assert pm.statuses() == [("app", "launching")]
        action()
        assert start.wait() == status
    assert pm.statuses() == [("app", "online")]


def test_watch_reloads_for_code_and_outlasts_a_mistake(pm):
    pm("start", "server.py", "--watch", "--watch-delay", 0.02, "--ignore-watch", "uploads")
    first = pm.answer()
    daemon_log = pm.home / "daemon.log"
    pm.write("package/module.py", "")
    wait_until_gone(first)
    second = pm.answer()
    pm.write("server.py", "def broken(:\n")
    wait_for(lambda: "keeps its old workers" in daemon_log.read_text(), "the failure")
    assert pm.answer() == second
    pm.write("server.py", SERVER)
    wait_until_gone(second)
    assert pm.answer() != second


@pytest.mark.limit("process manager: a worker's resident memory")
def test_a_worker_over_its_memory_is_replaced_without_loss(pm):
    swell = """
import signal
signal.signal(signal.SIGUSR1, lambda *_: globals().update(ballast=b"x" * 100_000_000))
"""
    pm.write("app.py", swell + SERVER)
    pm("start", "app.py", "-i", 2, "--max-memory-restart", "100M")
    swollen, other = pm.pids()
    with Visitors(pm.port, 8) as visitors:
        [worker] = [process for process in pm.processes() if process.pid == swollen]
        worker.send_signal(signal.SIGUSR1)
        wait_until_gone(swollen)
    assert visitors.failures == []
    assert pm.pids()[0] != swollen
    assert pm.pids()[1] == other


def test_a_program_that_opens_its_own_port_ends_before_its_successor_starts(pm):
    script = pm.write(
        "own.sh", "mkdir lock || exit 1\ntrap 'rmdir lock; exit' TERM\nsleep 600 & wait"
    )
    pm("start", script)
    [first] = pm.pids()
    wait_for((pm.directory / "lock").exists, "the lock")
    pm("reload", "own")
    assert pm.statuses() == [("own", "online")]
    assert not is_alive(first)


def test_an_asgi_app_takes_uvicorns_flags(pm):
    shutil.copy(ASGI_APP, pm.directory)
    flags = ["--port", pm.port, "--header", "a:b", "--log-level", "warning"]
    pm("start", *flags, "pid_asgi:app", "-i", 2, env={"WEB_CONCURRENCY": "3"})
    with Visitors(pm.port, 8) as visitors:
        old = visitors.wait_for_workers(2)
        assert old == set(pm.pids())
        pm("reload", "pid_asgi")
        visitors.wait_for_workers(2, besides=old)
    assert visitors.failures == []
    assert pm.log("pid_asgi-out") == ""
    assert "--no-such-flag" in pm.refuses("start", "pid_asgi:app", "-n", "b", "--no-such-flag")
    [line] = pm.refuses("start", "pid_asgi:app", "-n", "b", *flags).splitlines()
    assert str(pm.port) in line
