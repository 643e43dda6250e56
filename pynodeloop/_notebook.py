"""What is particular to a Jupyter kernel: its cells, and its interrupt button."""

import contextlib
import functools
import itertools
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

from . import _native

_numbers = itertools.count(1)


def _shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def in_kernel() -> bool:
    """Say whether this process is a Jupyter kernel."""
    return hasattr(_shell(), "kernel")


def current_cell() -> int:
    """Number the cell that the running code stems from. The first to use the loop is 0."""
    return _native.cell.get(0)


def _begin_cell(_info: object) -> None:
    _native.cell.set(next(_numbers))


@functools.cache
def follow_cells() -> None:
    """Number the cells from now on. Callbacks inherit the number, as they do all context."""
    _shell().events.register("pre_run_cell", _begin_cell)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """In a cell that awaits, the kernel's interrupt would wait for the cell's next `await`."""
    with contextlib.ExitStack() as stack:
        if in_kernel() and threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, earlier)
        yield
