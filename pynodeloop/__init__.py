"""Node.js's runtime model for Python: the event loop, timers, promises and the thread pool."""

from . import _hooks, process
from ._abort import AbortController, AbortSignal
from ._errors import AbortError, AggregateError, PromiseRejection, StuckTasksError
from ._loop import Loop, new_event_loop
from ._native import (
    Immediate,
    Promise,
    Timeout,
    clear_immediate,
    clear_interval,
    clear_timeout,
    next_tick,
    queue_microtask,
    set_immediate,
    set_interval,
    set_timeout,
    spawn,
)
from ._promises import promisify, sleep
from ._run import get_loop, now, run

__version__ = "0.1.0"

__all__ = [
    "AbortController",
    "AbortError",
    "AbortSignal",
    "AggregateError",
    "Immediate",
    "Loop",
    "Promise",
    "PromiseRejection",
    "StuckTasksError",
    "Timeout",
    "clear_immediate",
    "clear_interval",
    "clear_timeout",
    "get_loop",
    "new_event_loop",
    "next_tick",
    "now",
    "process",
    "promisify",
    "queue_microtask",
    "run",
    "set_immediate",
    "set_interval",
    "set_timeout",
    "sleep",
    "spawn",
]

_hooks.install()
