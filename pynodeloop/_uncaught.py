"""Where an error goes when nothing caught it."""

import sys
import threading
import traceback
from typing import Any

from ._errors import CutByShutdown, as_exception
from ._native import EventEmitter, Promise, error_scope, existing_loop

process_events = EventEmitter()
of_thread = threading.local()
"""In a worker that is a thread, its `events` takes the place of `process_events`.

Its `blocked_host` is the loop, if any, that waits for a guest's `run()` to return.
"""


def _emit(event: str, *args: object) -> bool:
    return getattr(of_thread, "events", process_events).emit(event, *args)


def _taken_by_scope(error: BaseException) -> bool:
    """An open HTTP response answers for the errors of its handler, and of what that scheduled."""
    scope = error_scope.get(None)
    return scope is not None and scope._answer_for(error)


def show_uncaught(error: BaseException) -> None:
    """Print an error that a guest outlives."""
    print("Uncaught:\n", *traceback.format_exception(error), sep="", end="", file=sys.stderr)


def _emit_or_raise(error: BaseException, origin: str) -> None:
    if isinstance(error, CutByShutdown):
        return
    _emit("uncaughtExceptionMonitor", error, origin)
    if _emit("uncaughtException", error, origin):
        return
    loop = existing_loop()
    if loop is None or not (loop._host or getattr(of_thread, "blocked_host", None)):
        raise error
    show_uncaught(error)


def on_uncaught(error: BaseException) -> None:
    """Route an exception that left a callback. Raising ends the run."""
    if not _taken_by_scope(error):
        _emit_or_raise(error, "uncaughtException")


def on_unhandled(reason: object, promise: Promise[Any]) -> None:
    """Route a rejection that has no handler. Raising ends the run."""
    error = as_exception(reason)
    if not _taken_by_scope(error) and not _emit("unhandledRejection", reason, promise):
        _emit_or_raise(error, "unhandledRejection")
