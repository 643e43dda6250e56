"""Graceful shutdown: drain whatever has enlisted, await the `"shutdown"` listeners, and exit."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from . import _native, _notebook, _signals, _systemd
from ._errors import invalid_value
from ._native import Promise, next_tick, set_timeout
from ._uncaught import process_events

VARIABLE = "PYNODELOOP_SHUTDOWN_TIMEOUT"
DEFAULT_TIMEOUT = 30_000
LONGEST_TIMEOUT = 2**31 - 1

_IDLE_GRACE = 1000
_SHARE_FOR_DRAINING = 0.8  # the rest of the time is the listeners'

Step = Callable[[], object]


class _Member(NamedTuple):
    drain: Step
    cut: Step | None


_begun = False
_stragglers: list[Promise[Any]] = []


def timeout() -> int:
    """Return the milliseconds that a shutdown may take."""
    text = os.environ.get(VARIABLE, "").strip() or str(DEFAULT_TIMEOUT)
    if not text.isdecimal() or int(text) > LONGEST_TIMEOUT:
        raise invalid_value(VARIABLE, "a whole number of milliseconds", text)
    return int(text)


def idle_grace() -> int:
    """Return how long a draining server waits for a kept-alive connection's next request."""
    return max(min(_IDLE_GRACE, timeout() // 4), 1)


def has_begun() -> bool:
    """Say whether the process is shutting down."""
    return _begun


def _members() -> dict[object, _Member]:
    """They are kept on their loop, so that they go when it does."""
    loop = _native.existing_loop()
    return {} if loop is None else vars(loop).setdefault("_enlisted", {})


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def enlist(drain: Step, cut: Step | None = None) -> Callable[[], None]:
    """Take part in a graceful shutdown, until the function that this returns is called.

    At SIGTERM `drain()` is called, and what it returns is awaited. If time runs out first, `cut()`
    is called. Then come the listeners of `process.on("shutdown")`. Only the main thread takes part.
    """
    if not _on_main_thread():
        return lambda: None
    _native.current_loop()
    members, key = _members(), object()
    if not members:
        _take_signal()
    members[key] = _Member(drain, cut)
    if _begun:
        next_tick(lambda: key in members and _attempt(drain))

    def leave() -> None:
        if members.pop(key, None) and _on_main_thread():
            _release_signal()

    return leave


def enlist_children(stop: Callable[[], Promise[Any]]) -> Callable[[], None]:
    """Enlist other processes. They cut their own work short, so the exit still waits for them."""
    return enlist(stop, lambda: _stragglers.append(stop()))


def _is_needed() -> bool:
    return _begun or bool(_members()) or process_events.listener_count("shutdown") > 0


def _take_signal() -> None:
    """A notebook's kernel is not ours to shut down."""
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL and not _notebook.in_kernel():
        limit = timeout()  # a bad setting is told now, rather than at the signal
        signal.signal(signal.SIGTERM, _on_signal)
        _native.guard_sigterm(limit)


def _release_signal() -> None:
    if not _is_needed() and signal.getsignal(signal.SIGTERM) is _on_signal:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _on_signal(number: int, _frame: object) -> None:
    if _is_needed():
        begin()
    else:
        _release_signal()
        signal.raise_signal(number)


def begin() -> None:
    """Shut down, unless that has begun. This may interrupt any code, so it only queues."""
    global _begun
    if not _begun:
        _begun = True
        _native.set_exit_deadline(timeout())
        _signals.call_soon(_run)


def _attempt(step: Step) -> Promise[Any]:
    """Give whether the step failed. One that does must not keep the others from their turn."""

    def report(error: object) -> bool:
        if isinstance(error, BaseException):
            sys.excepthook(type(error), error, error.__traceback__)
        else:
            print(f"pynodeloop: a step of the shutdown failed: {error!r}", file=sys.stderr)
        return True

    return Promise.resolve().then(lambda: step()).then(lambda: False, report)


def drain() -> Promise[Any]:
    """Drain all that has enlisted, and give a list that says for each whether it failed."""
    return Promise.all([_attempt(member.drain) for member in _members().values()])


def _run() -> None:
    _systemd.notify("STOPPING=1")
    overdue = Promise.with_resolvers()
    timers = [
        set_timeout(overdue.resolve, timeout() * _SHARE_FOR_DRAINING, []),
        set_timeout(id, timeout(), None),  # a listener may wait for something that holds no loop
    ]

    def leave(failures: list[bool]) -> None:
        for timer in timers:
            timer.close()
        # Not process.exit(): run() is to cancel its main task, so that that can clean up too.
        _native.set_immediate(sys.exit, int(any(failures)))

    Promise.race([drain(), overdue.promise]).then(_finish).then(leave)


def _finish(failures: list[bool]) -> Promise[Any]:
    def call_listeners() -> Promise[Any]:
        outcome = Promise.all([*failures, *map(_attempt, process_events.listeners("shutdown"))])
        return Promise.all_settled(_stragglers).then(lambda: outcome)

    cuts = [_attempt(member.cut) for member in _members().values() if member.cut]
    return Promise.all(cuts).then(call_listeners)


def _on_new_listener(event: Hashable) -> None:
    if event == "shutdown" and _on_main_thread():
        _native.current_loop()  # made now, rather than inside the handler
        _take_signal()


def follow_listeners() -> None:
    """Have a listener of `"shutdown"` make SIGTERM graceful, from now on."""
    if _on_new_listener not in process_events.listeners("newListener"):
        process_events.on("newListener", _on_new_listener)


def _forget_in_child() -> None:
    """A forked child has none of the servers, and `terminate()` must end it."""
    global _begun
    _begun = False
    if signal.getsignal(signal.SIGTERM) is _on_signal:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


os.register_at_fork(after_in_child=_forget_in_child)
