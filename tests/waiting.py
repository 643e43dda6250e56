"""Waiting for what gives no event, such as the end of a process that is not our child."""

import os
import signal
import time
from pathlib import Path

PATIENCE = 40  # seconds


def wait_until(condition, complaint="waited in vain"):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, complaint
        time.sleep(0.01)
    return value


def state_of(task):
    """The system's letter for the process or thread of that number, or None once it has gone."""
    try:
        return Path(f"/proc/{task}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None


def is_alive(task):
    return state_of(task) not in (None, "Z")


def wait_until_gone(*tasks):
    wait_until(lambda: not any(map(is_alive, tasks)), f"one of {tasks} is still running")


def must_end(pid):
    """For a process that would otherwise spin on for ever after a failure."""
    try:
        wait_until_gone(pid)
    finally:
        if is_alive(pid):
            os.kill(pid, signal.SIGKILL)
