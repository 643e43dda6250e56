"""What tests must know of `make sanitize`, and of the interpreter's build."""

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
