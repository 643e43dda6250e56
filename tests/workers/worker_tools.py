import time
from pathlib import Path


def is_running(task):
    """`task` is the system's number for a process or a thread."""
    try:
        return Path(f"/proc/{task}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until_gone(task):
    deadline = time.monotonic() + 30
    while is_running(task):
        assert time.monotonic() < deadline, f"{task} is still running"
        time.sleep(0.005)
