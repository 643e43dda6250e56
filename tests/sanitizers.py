"""What tests must know of `make sanitize`, and of the interpreter's build."""

import gc
import os
import sysconfig
import time

import pytest
from waiting import state_of

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

# Freed memory is held back there, so the size of a process tells nothing.
SANITIZED = "PYNODELOOP_SANITIZED_PYTHON" in os.environ

needs_real_forks = pytest.mark.skipif(
    ".thread." in os.environ.get("PYNODELOOP_SANITIZED_BUILD", ""),
    reason="under ThreadSanitizer vfork is fork, and a forked child can start no thread",
)


def prepare_to_fork():
    """A thread that is at work may hold a lock of the sanitizer's, which a child would keep."""
    deadline = time.monotonic() + 1
    while SANITIZED and _count_running_threads() > 1 and time.monotonic() < deadline:
        time.sleep(0.001)


def _count_running_threads():
    return sum(state_of(thread) not in (None, "S") for thread in os.listdir("/proc/self/task"))


def collect_all():
    """Without a GIL, some of the memory that a collection frees is given back only by the next."""
    for _ in range(1 + FREE_THREADED):
        gc.collect()
