"""Node.js's runtime model for Python: the event loop, timers, promises and the thread pool."""

from . import _hooks, _primary, process
from ._abort import AbortController, AbortSignal
from ._errors import AbortError, AggregateError, PromiseRejection, StuckTasksError
from ._fetch import Headers, Response, fetch
from ._loop import Loop, new_event_loop
from ._native import (
    Deferred,
    Immediate,
    Promise,
    Settled,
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
    "Deferred",
    "Headers",
    "Immediate",
    "Loop",
    "Promise",
    "PromiseRejection",
    "Response",
    "Settled",
    "StuckTasksError",
    "Timeout",
    "clear_immediate",
    "clear_interval",
    "clear_timeout",
    "fetch",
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
_primary.join()
