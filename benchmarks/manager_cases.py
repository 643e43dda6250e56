"""The cases of the process manager. A program here gives a `Manager`, not a command line."""

import collections
import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

from benchmarks import managers
from benchmarks.managers import WORKERS
from benchmarks.model import MIB, Case, Peer, Program
from benchmarks.report import AtMost, Faster
from benchmarks.servers import Server
from benchmarks.visitors import FAILURES, Visitors, ask_pid, connect, wait_for

RELOADS = 5
GRACE = 5  # seconds for the last answers: PM2 never gives some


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


def reloads(manager):
    with Visitors(manager.port, grace=GRACE) as visitors:
        visitors.wait_for_answers(100)
        new, old = zip(*(reload_once(manager, visitors) for _ in range(RELOADS)), strict=True)
    return {
        "failed": len(visitors.failures),
        "new_workers": median(new),
        "old_workers": median(old),
    }


def failed_after_bad_reload(manager):
    def fails(_):
        connection = connect(manager.port)
        connection.timeout = 1
        try:
            return not ask_pid(connection, keep_alive=False)
        except FAILURES:
            return True

    with ThreadPoolExecutor(20) as pool:
        manager.app.write_text("this is (no program")
        finish = manager.reload()
        time.sleep(2)
        finish()
        return sum(pool.map(fails, range(20)))


def unevenness(manager):
    with contextlib.ExitStack() as stack:
        connections = [connect(manager.port) for _ in range(64)]
        for connection in connections:
            stack.enter_context(contextlib.closing(connection)).connect()
        return max(collections.Counter(map(ask_pid, connections)).values()) - 64 // WORKERS


def replacement_time(manager):
    with Visitors(manager.port, 16, grace=GRACE) as visitors:
        visitors.wait_for_answers(100)
        began = time.monotonic()
        os.kill(min(manager.workers), signal.SIGKILL)
        [new] = visitors.wait_for_workers(1, besides=manager.workers)
        return visitors.first_answered[new] - began


def session(manager, effort):
    """One start serves every figure. The bad reload is last, as most do not survive it."""
    with manager:
        return {
            "memory": Server(manager.pid, manager.port).resident_bytes(),
            "balance": unevenness(manager),
            "replacement": replacement_time(manager),
            **reloads(manager),
            "bad_reload": failed_after_bad_reload(manager),
        }


def list_time(manager, effort):
    with manager:
        while True:
            began = time.monotonic()
            manager.run("list")
            yield time.monotonic() - began


PYNODELOOP = Program("python", managers.pynodeloop)
PM2 = Program("node", managers.pm2)
PYTHON_PEERS = [
    Peer(name, Program("python", getattr(managers, name.lower())))
    for name in ("uvicorn", "gunicorn", "Granian")
]


def case(figure, title, target=None, unit="s", remains=""):
    peers = [Peer("PM2", PM2, target), *PYTHON_PEERS]
    options = {"figure": figure, "rounds": 1, "remains": remains}
    return Case(f"manager_{figure}", title, session, PYNODELOOP, peers, unit, **options)


FRESH = "gunicorn forks; ours is a new interpreter"

# fmt: off
MANAGER_CASES = [
    case("failed", "failed requests over five reloads of two workers, 32 clients that never retry",
         AtMost(0), "count"),
    case("bad_reload", "failed requests, of 20, after a reload to a syntax error",
         AtMost(0), "count"),
    case("new_workers", "from `reload` until both new workers have answered",
         AtMost(0.5), remains=FRESH),
    case("old_workers", "the same, until every old worker has gone", remains=FRESH),
    case("replacement", "from killing a worker until its replacement has answered",
         AtMost(0.3), remains=FRESH),
    case("balance", "of 64 connections over two workers, those beyond an even share",
         AtMost(2), "count"),
    case("memory", "the resident memory of the daemon or primary", AtMost(30 * MIB), "B"),
    Case("manager_list", "the `list` command", list_time, PYNODELOOP,
         [Peer("PM2", PM2, Faster(1))]),
]
# fmt: on
