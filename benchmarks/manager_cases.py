"""The cases of the process manager. A program here gives a `Manager`, not a command line."""

import collections
import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks import managers
from benchmarks.managers import WORKERS
from benchmarks.model import Case, Peer
from benchmarks.report import AtMost, Faster
from benchmarks.servers import Server
from benchmarks.visitors import FAILURES, Visitors, ask_pid, connect, wait_for

RELOADS = 5


def has_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def reload_once(manager, visitors):
    """Returns the seconds until both new workers have answered, and until the old have gone."""
    old = set(visitors.first_answered.copy()) | manager.workers
    began = time.monotonic()
    finish = manager.reload()
    wait_for(lambda: all(map(has_gone, old)), "the old workers to go")
    gone = time.monotonic()
    new = visitors.wait_for_workers(WORKERS, besides=old)
    finish()
    return max(visitors.first_answered[pid] for pid in new) - began, gone - began


def failed_in_reloads(manager, effort):
    with manager, Visitors(manager.port) as visitors:
        visitors.wait_for_answers(100)
        for _ in range(RELOADS):
            reload_once(manager, visitors)
    return len(visitors.failures)


def reload_times(manager):
    with manager, Visitors(manager.port) as visitors:
        visitors.wait_for_answers(100)
        return reload_once(manager, visitors)


def failed_after_bad_reload(manager, effort):
    def fails(_):
        connection = connect(manager.port)
        connection.timeout = 1
        try:
            return not ask_pid(connection, keep_alive=False)
        except FAILURES:
            return True

    with manager, ThreadPoolExecutor(20) as pool:
        manager.app.write_text("this is (no program")
        finish = manager.reload()
        time.sleep(2)
        finish()
        return sum(pool.map(fails, range(20)))


def unevenness(manager, effort):
    with manager, contextlib.ExitStack() as stack:
        connections = [connect(manager.port) for _ in range(64)]
        for connection in connections:
            stack.enter_context(contextlib.closing(connection)).connect()
        return max(collections.Counter(map(ask_pid, connections)).values()) - 64 // WORKERS


def replacement_time(manager, effort):
    with manager, Visitors(manager.port, 16) as visitors:
        visitors.wait_for_answers(100)
        began = time.monotonic()
        os.kill(min(manager.workers), signal.SIGKILL)
        [new] = visitors.wait_for_workers(1, besides=manager.workers)
        return visitors.first_answered[new] - began


def memory(manager, effort):
    with manager:
        return Server(manager.pid, manager.port).resident_bytes()


def list_time(manager, effort):
    with manager:
        began = time.monotonic()
        for _ in range(5):
            manager.run("list")
        return (time.monotonic() - began) / 5


def case(name, title, measure, target=None, unit="s", others=("uvicorn", "gunicorn", "Granian")):
    peers = [Peer(other, getattr(managers, other.lower())) for other in others]
    peers.insert(0, Peer("PM2", managers.pm2, target))
    return Case(f"manager_{name}", title, measure, managers.pynodeloop, peers, unit, is_slow=True)


# fmt: off
MANAGER_CASES = [
    case("failed", "failed requests over five reloads of two workers, 32 clients that never retry",
         failed_in_reloads, AtMost(0), "count"),
    case("bad_reload", "failed requests, of 20, after a reload to a syntax error",
         failed_after_bad_reload, AtMost(0), "count"),
    case("new_workers", "from `reload` until both new workers have answered",
         lambda manager, _: reload_times(manager)[0], AtMost(0.5)),
    case("old_workers", "the same, until every old worker has gone",
         lambda manager, _: reload_times(manager)[1]),
    case("replacement", "from killing a worker until its replacement has answered",
         replacement_time, AtMost(0.3)),
    case("balance", "of 64 connections over two workers, those beyond an even share",
         unevenness, AtMost(2), "count"),
    case("memory", "the resident memory of the daemon or primary",
         memory, AtMost(30 * 2**20), "B"),
    case("list", "the `list` command", list_time, Faster(1), others=()),
]
# fmt: on
