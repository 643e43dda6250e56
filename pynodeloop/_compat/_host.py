"""The private names that it takes to run inside a callback of somebody else's loop."""

import asyncio
import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def _outside_task(host: asyncio.AbstractEventLoop) -> Iterator[None]:
    """No Task can take a step while another is the current one."""
    task = asyncio.current_task()
    if task is not None:
        asyncio.tasks._leave_task(host, task)
    try:
        yield
    finally:
        if task is not None:
            asyncio.tasks._enter_task(host, task)


@contextlib.contextmanager
def reentered(host: Any) -> Iterator[None]:
    """Allow `take_turn` on a stock loop from inside one of its turns."""
    # The outer turn has counted its handles, and will take that many whatever has become of them.
    counted = len(host._ready)
    try:
        with _outside_task(host):
            yield
    finally:
        nothing = asyncio.Handle(int, (), host)
        nothing.cancel()
        host._ready.extend([nothing] * (counted - len(host._ready)))


@contextlib.contextmanager
def suspended(host: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Let another loop run in this thread."""
    with _outside_task(host):
        asyncio._set_running_loop(None)
        try:
            yield
        finally:
            asyncio._set_running_loop(host)


def take_turn(host: Any) -> None:
    """Wait for a stock loop's next events, and run their callbacks."""
    host._run_once()


def is_stopping(host: Any) -> bool:
    """Say whether a stock loop has been told to stop."""
    return bool(host._stopping)


def is_reentrant(host: object) -> bool:
    """Say whether nest_asyncio has made the loop one that anybody may run from inside it."""
    return hasattr(host, "_nest_patched")


def cancellation_of(task: Any) -> asyncio.CancelledError:
    """Make the error that a Task's next `await` would raise. anyio knows its own by the message."""
    message = task._cancel_message
    return asyncio.CancelledError() if message is None else asyncio.CancelledError(message)


def starting_context(task: Any) -> contextvars.Context:
    """Return the context in which an unfinished Task was spawned: that of its first callback."""
    return task._callbacks[0][1] if task._callbacks else contextvars.Context()
