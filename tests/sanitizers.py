"""Under `make sanitize` freed memory is held back, so a process's size tells nothing."""

import os

SANITIZED = "PYNODELOOP_SANITIZED_PYTHON" in os.environ
