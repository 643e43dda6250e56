"""The running process: its arguments, environment, events and exit."""

import atexit
import os
import sys
from typing import NoReturn, cast

from .. import _native, _run
from .._errors import ProcessExit, invalid_type
from .._loop import Loop
from .._native import next_tick
from .._origin import ActiveHandle, list_holders
from .._uncaught import process_events as _events
from ._env import Environment

__all__ = [
    "ActiveHandle",
    "active_handles",
    "argv",
    "emit",
    "env",
    "exit",
    "exit_code",
    "listener_count",
    "listeners",
    "next_tick",
    "off",
    "on",
    "once",
    "remove_all_listeners",
    "remove_listener",
]

argv = [sys.executable, *map(os.path.abspath, sys.argv[:1]), *sys.argv[1:]]
"""The interpreter, the script, and then the script's arguments."""

env = Environment()
"""The real environment, by key or by attribute."""

exit_code: int | None = None
"""The status that `exit()` and the `pynodeloop` command end with, unless they are given another."""

on = _events.on
once = _events.once
off = remove_listener = _events.off
remove_all_listeners = _events.remove_all_listeners
emit = _events.emit
listeners = _events.listeners
listener_count = _events.listener_count

_exiting = False


def active_handles() -> list[ActiveHandle]:
    """List what keeps the loop alive, each with the file and line that it came from."""
    return [holder for holder in list_holders(_run.get_loop()) if holder.referenced]


def _emit_exit(code: int) -> None:
    global _exiting
    if not _exiting:
        _exiting = True
        emit("exit", code)


def exit(code: int | None = None) -> NoReturn:
    """Emit `"exit"` and end the program by raising `SystemExit`. No pending callback is called."""
    global exit_code
    if code is not None:
        if not isinstance(code, int):
            raise invalid_type("code", "an int", code)
        exit_code = code
    _emit_exit(exit_code or 0)
    raise ProcessExit(exit_code or 0)


@atexit.register
def _at_exit() -> None:
    crashed = hasattr(sys, "last_value")
    expected = _exiting or crashed
    try:
        _emit_exit(exit_code or int(crashed))
    finally:
        loop = _native.existing_loop()
        if loop is not None:
            _run.retire(cast(Loop, loop), quietly=expected)
