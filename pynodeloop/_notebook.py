"""What is particular to a Jupyter kernel: its cells, and its interrupt button."""

import asyncio
import contextlib
import functools
import itertools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from . import _native

_numbers = itertools.count(1)
_servers: dict[tuple[object, int | str], tuple[int, Callable[[], object]]] = {}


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


def wake_at_interrupts(host: asyncio.AbstractEventLoop) -> None:
    """The kernel queues an awaiting cell's interrupt without waking its loop, which may be idle.

    A loop that handles any signal is woken by them all, and this one is otherwise ignored.
    """
    is_free = signal.getsignal(signal.SIGURG) == signal.SIG_DFL
    if is_free and threading.current_thread() is threading.main_thread():
        host.add_signal_handler(signal.SIGURG, int)


def _key_of(place: int | str) -> tuple[object, int | str]:
    is_file = isinstance(place, str) and not place.startswith("\0")
    return _native.current_loop(), os.path.abspath(str(place)) if is_file else place


def hold_place(
    place: int | str, give_way: Callable[[], object], *, to_any_cell: bool = False
) -> Callable[[], object]:
    """Note a cell's server on a port or path, until the function returned is called."""
    if not in_kernel():
        return lambda: None
    key = _key_of(place)
    _servers[key] = -1 if to_any_cell else current_cell(), give_way
    return lambda: _servers.pop(key, None)


def free_place(place: int | str) -> None:
    """Close an earlier cell's server there: to run a cell again is to ask for that."""
    held = _servers.get(_key_of(place)) if _servers else None
    if held is not None and held[0] < current_cell():
        held[1]()
        where = place if isinstance(place, str) else f"port {place}"
        print(f"pynodeloop: replaced an earlier cell's server on {where}", file=sys.stderr)


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """In a cell that awaits, the kernel's interrupt would wait for the cell's next `await`."""
    with contextlib.ExitStack() as stack:
        if in_kernel() and threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, earlier)
        yield
