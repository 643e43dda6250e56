"""What tests must know of `make sanitize`, and of the interpreter's build."""

import gc
import os
import sysconfig

import pytest

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

# Freed memory is held back there, so the size of a process tells nothing.
SANITIZED = "PYNODELOOP_SANITIZED_PYTHON" in os.environ

needs_real_forks = pytest.mark.skipif(
    ".thread." in os.environ.get("PYNODELOOP_SANITIZED_BUILD", ""),
    reason="under ThreadSanitizer vfork is fork, and a forked child can start no thread",
)


def collect_all():
    """Without a GIL, some of the memory that a collection frees is given back only by the next."""
    for _ in range(1 + FREE_THREADED):
        gc.collect()
