"""What `process` tells of the process, and of what holds it."""

import asyncio
import functools
import mmap
import os
import socket
import subprocess
import sys
import threading
import time

import pytest
from programs import outcome

import pynodeloop as node
from pynodeloop import net, process, threadpool


def test_identity():
    assert (process.pid, process.ppid) == (os.getpid(), os.getppid())
    assert (process.platform, process.exec_path) == (sys.platform, sys.executable)
    assert {"pid", "stdout"} <= set(dir(process))
    assert not hasattr(process, "absent")


def test_pid_follows_a_fork():
    source = "parent = process.pid\nif os.fork() == 0: print(process.ppid == parent != process.pid)"
    assert outcome(source + "\nelse: os.wait()") == (0, b"True\n", b"")


def test_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir("/")
    process.chdir(tmp_path)
    assert process.cwd() == os.getcwd() == str(tmp_path)
    with pytest.raises(FileNotFoundError, match="absent") as raised:
        process.chdir("absent")
    assert (raised.value.code, raised.value.syscall) == ("ENOENT", "chdir")
    tmp_path.rmdir()
    with pytest.raises(FileNotFoundError):
        process.cwd()


def test_env_is_the_real_environment(monkeypatch):
    monkeypatch.setenv("PNL_TEST", "old")
    assert process.env.PNL_TEST == process.env["PNL_TEST"] == dict(process.env)["PNL_TEST"] == "old"
    process.env.PNL_TEST = 5
    assert subprocess.check_output("echo $PNL_TEST", shell=True) == b"5\n"
    del process.env.PNL_TEST
    assert process.env.PNL_TEST is None
    assert "PNL_TEST" not in os.environ
    with pytest.raises(KeyError):
        process.env["PNL_TEST"]


def test_kill():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        assert process.kill(child.pid, 0)
        assert process.kill(child.pid)
        assert child.wait() == -15
    with pytest.raises(ProcessLookupError) as raised:
        process.kill(child.pid, 0)
    assert raised.value.code == "ESRCH"


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (process.kill, ("1", 0), "pid must be an int"),
        (process.kill, (2**40, 0), "pid must be a process id"),
        (process.kill, (os.getpid(), "SIGNOPE"), "unknown signal: 'SIGNOPE'"),
        (process.kill, (os.getpid(), 1000), "unknown signal: 1000"),
        (process.chdir, (0,), "directory must be a path"),
        (process.hrtime, (5,), "earlier result of hrtime"),
        (process.cpu_usage, (("a", "b"),), "earlier result of cpu_usage"),
    ],
)
def test_bad_arguments(function, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(*arguments)


def test_hrtime():
    before, start = time.monotonic_ns(), process.hrtime()
    seconds, nanoseconds = process.hrtime((start[0] - 2, start[1]))
    elapsed = process.hrtime.bigint() - before
    assert start[0] * 10**9 + start[1] >= before
    assert 0 <= (seconds - 2) * 10**9 + nanoseconds <= elapsed


@pytest.mark.linux_only
def test_uptime_counts_from_the_start_of_the_process():
    before = time.monotonic()
    seconds = float(outcome("await node.sleep(50); print(process.uptime())")[1])
    assert 0.05 < seconds < time.monotonic() - before + 0.02  # the start is known to a tick


def test_cpu_usage():
    before, start = time.process_time(), process.cpu_usage()
    sum(range(1_000_000))
    assert 0 < sum(process.cpu_usage(start)) <= (time.process_time() - before) * 1e6 + 10


@pytest.mark.measures_memory
def test_memory_usage():
    before = process.memory_usage()
    block = mmap.mmap(-1, 2**26, mmap.MAP_PRIVATE)  # an allocator might reuse what it holds
    block[:: mmap.PAGESIZE] = b"x" * (len(block) // mmap.PAGESIZE)
    after = process.memory_usage()
    assert after.heap_used <= after.rss <= after.peak_rss
    for field in "rss", "heap_used", "heap_total":
        assert getattr(after, field) - getattr(before, field) == pytest.approx(len(block), rel=0.1)


def holders():
    """Each holder's kind, and the text of its line."""
    with open(__file__) as file:
        lines = file.read().splitlines()
    assert {holder.file for holder in process.active_handles()} == {__file__}
    return {holder.kind: lines[holder.line - 1].strip() for holder in process.active_handles()}


def test_a_timer_is_placed_whatever_its_callback(loop):
    class Clock:
        def tick(self):
            pass

    node.set_interval(print, 500)
    node.set_timeout(functools.partial(Clock().tick), 600_000)
    assert holders() == {"Interval": "node.set_interval(print, 500)", "Timeout": "def tick(self):"}
    loop.close()


def test_a_server_is_placed():
    server = net.create_server().listen(0)
    assert set(holders().values()) == {"server = net.create_server().listen(0)"}
    server.close()
    node.run()


def test_a_promises_work_is_placed_where_it_is_waited_for():
    release, stop = threading.Event(), node.AbortController()

    async def inner():
        await node.Promise.all([threadpool.submit(release.wait)])

    async def outer():
        await inner()

    node.spawn(outer())
    node.sleep(600_000, signal=stop.signal).then(print).catch(lambda error: None)
    found = holders()
    release.set()
    stop.abort()
    node.run()
    assert found == {
        "submit": "await node.Promise.all([threadpool.submit(release.wait)])",
        "Timeout": "node.sleep(600_000, signal=stop.signal).then(print).catch(lambda error: None)",
    }


def test_asyncios_work_is_placed(loop):
    release, (near, far) = threading.Event(), socket.socketpair()

    async def nap():
        await asyncio.sleep(600)

    async def work():
        await asyncio.to_thread(release.wait)

    def on_readable():
        pass

    napping = node.spawn(nap()).catch(lambda error: None)
    node.spawn(work())
    with near, far:
        loop.add_reader(near, on_readable)
        found, descriptor = holders(), near.fileno()
        loop.remove_reader(near)
    release.set()
    for task in asyncio.all_tasks(loop):
        task.cancel()
    node.run(napping)
    assert found == {
        "asyncio timer": "await asyncio.sleep(600)",
        "asyncio executor job": "await asyncio.to_thread(release.wait)",
        f"asyncio descriptor {descriptor}": "def on_readable():",
    }
