"""The running process: its arguments, environment, standard streams, events and exit."""

import atexit
import os
import sys
from collections.abc import Hashable
from typing import TYPE_CHECKING, NoReturn, cast

from .. import _native, _run, _shutdown, _signals
from .._errors import ProcessExit, invalid_type
from .._loop import Loop
from .._native import next_tick
from .._origin import ActiveHandle
from .._text import absolute
from .._uncaught import process_events as _events
from . import _channel, _stdio
from ._env import Environment
from ._stdio import StandardInput, StandardOutput
from ._system import (
    CpuUsage,
    MemoryUsage,
    chdir,
    cpu_usage,
    cwd,
    hrtime,
    kill,
    memory_usage,
    uptime,
)

__all__ = [
    "ActiveHandle",
    "CpuUsage",
    "MemoryUsage",
    "StandardInput",
    "StandardOutput",
    "active_handles",
    "argv",
    "channel",
    "chdir",
    "connected",
    "cpu_usage",
    "cwd",
    "disconnect",
    "emit",
    "env",
    "exec_path",
    "exit",
    "exit_code",
    "hrtime",
    "kill",
    "listener_count",
    "listeners",
    "memory_usage",
    "next_tick",
    "off",
    "on",
    "once",
    "pid",
    "platform",
    "ppid",
    "remove_all_listeners",
    "remove_listener",
    "send",
    "stderr",
    "stdin",
    "stdout",
    "uptime",
]

argv = [sys.executable, *map(absolute, sys.argv[:1]), *sys.argv[1:]]
"""The interpreter, the script, and then the script's arguments."""

exec_path = sys.executable
"""The interpreter."""

platform = sys.platform
"""The operating system, such as `"linux"`."""

env = Environment()
"""The real environment, by key or by attribute."""

exit_code: int | None = None
"""The status that `exit()` and the `pynodeloop` command end with, unless they are given another."""

on = _events.on
once = _events.once
off = remove_listener = _events.off
emit = _events.emit
listeners = _events.listeners
listener_count = _events.listener_count

send = _channel.send if _channel.exists() else None
"""Sends a message to the parent. None unless the process was started with a channel."""

disconnect = _channel.disconnect if _channel.exists() else None
"""Closes the channel to the parent. None if there never was one."""

_exiting = False


def _follow_listeners() -> None:
    _signals.follow_listeners()
    _channel.follow_listeners()
    _shutdown.follow_listeners()


_follow_listeners()

if TYPE_CHECKING:
    from .._ipc import Channel

    channel: Channel | None
    """The channel to the parent, or None."""
    connected: bool
    """Whether messages can be sent to the parent."""
    pid: int
    """This process's id."""
    ppid: int
    """Its parent's id."""
    stdin: StandardInput
    """Standard input, as a readable stream."""
    stdout: StandardOutput
    """Standard output, as a writable stream."""
    stderr: StandardOutput
    """Standard error, as a writable stream."""
else:

    def __getattr__(name: str) -> object:
        if name in _stdio.NAMES:
            return _stdio.get_stream(name, exit)
        if name in ("pid", "ppid"):  # a fork changes both
            return os.getpid() if name == "pid" else os.getppid()
        if name == "connected":
            return _channel.is_connected()
        if name == "channel":
            return _channel.get_channel() if _channel.exists() else None
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def remove_all_listeners(event: Hashable | None = None) -> _native.EventEmitter:
    """Remove the listeners of one event, or of all."""
    _events.remove_all_listeners(event)
    _follow_listeners()
    return _events


def active_handles() -> list[ActiveHandle]:
    """List what keeps the loop alive, each with the file and line that it came from."""
    return _run.get_loop()._active_handles()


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
    failure = _stdio.finish_output()
    raise ProcessExit(exit_code or failure)


@atexit.register
def _at_exit() -> None:
    crashed = hasattr(sys, "last_value")
    expected = _exiting or crashed
    try:
        _emit_exit(exit_code or int(crashed))
    finally:
        interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        _stdio.finish_output(patient=not interrupted)
        loop = _native.existing_loop()
        if loop is not None:
            _run.retire(cast(Loop, loop), quietly=expected)
