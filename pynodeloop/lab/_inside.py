"""A trial's own process: how it starts, and what its program measures and reports with."""

import importlib
import inspect
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import pynodeloop as node
from pynodeloop import crypto

Row = dict[str, Any]

ITERATIONS = 100_000
ON_LINUX = node.process.platform == "linux"


def main() -> None:
    """Carry out the order on stdin."""
    order = json.loads(sys.stdin.readline())
    if order["cores"] and ON_LINUX:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: order["cores"]])
    threading.Thread(target=_end_with_caller, daemon=True).start()
    if order["twin"]:
        size = {"UV_THREADPOOL_SIZE": str(order["arguments"].get("threads", 4))}
        twin = subprocess.run(
            order["twin"], input=json.dumps(order), text=True, env=os.environ | size
        )
        sys.exit(twin.returncode)
    program = getattr(importlib.import_module(order["module"]), order["function"])
    outcome = program(**order["arguments"])
    node.run(outcome if inspect.isawaitable(outcome) else None)


def _end_with_caller() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def report(**row: object) -> None:
    """Add a row to the experiment's data."""
    row = {
        key: round(value, 2) if isinstance(value, float) else value for key, value in row.items()
    }
    print(json.dumps({"row": row}), flush=True)


def report_progress(fraction: float) -> None:
    """Move the bar, during a long trial."""
    print(json.dumps({"progress": min(fraction, 1)}), flush=True)


def clock() -> float:
    """Return milliseconds on the clock that the pool and all processes share."""
    return time.monotonic() * 1000


def stopwatch() -> Callable[[], float]:
    """Return a function that gives the milliseconds since now."""
    start = clock()
    return lambda: clock() - start


def peak_memory() -> float:
    """Return the most MiB that have been resident."""
    return node.process.memory_usage().peak_rss / 2**20


def hash_on_pool(iterations: int) -> node.Promise[bytes]:
    """Start the hash of the classic experiments."""
    return crypto.pbkdf2("a", "b", iterations, 512, "sha512")
