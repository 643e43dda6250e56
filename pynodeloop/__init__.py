"""Node.js's runtime model for Python: the event loop, timers, promises and the thread pool."""

from typing import TYPE_CHECKING

from . import _hooks, _primary, process
from ._abort import AbortController, AbortSignal
from ._errors import AbortError, AggregateError, PromiseRejection, StuckTasksError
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

if TYPE_CHECKING:
    from ._fetch import Headers, Response, fetch
else:

    def __getattr__(name: str) -> object:
        """Load the HTTP client only for a program that uses it."""
        if name not in ("Headers", "Response", "fetch"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _fetch

        globals()[name] = getattr(_fetch, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
