"""What tests must know of `make sanitize`."""

import os

import pytest

# Freed memory is held back there, so the size of a process tells nothing.
SANITIZED = "PYNODELOOP_SANITIZED_PYTHON" in os.environ

needs_real_forks = pytest.mark.skipif(
    ".thread." in os.environ.get("PYNODELOOP_SANITIZED_BUILD", ""),
    reason="under ThreadSanitizer vfork is fork, and a forked child can start no thread",
)
