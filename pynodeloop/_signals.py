"""Signals as events of `process`.

These are ordinary Python handlers, and the loop's wake-up descriptor ends its wait for them.
asyncio dispatches from that descriptor whichever handler is installed, so both sides hear a signal
as long as the installed one is ours.
"""

import contextlib
import contextvars
import errno
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, cast

from . import _native
from ._compat import running_asyncio_loop
from ._errors import coded
from ._uncaught import process_events

_NAMES = signal.Signals.__members__
_earlier: dict[int, Any] = {}  # by number: the handler that returns with the last listener


def signal_number(value: object) -> int:
    """Return the number of a signal that is given by its name or number, or refuse it."""
    if isinstance(value, str) and value in _NAMES:
        return _NAMES[value]
    if isinstance(value, int) and 0 <= value < signal.NSIG:
        return value
    raise coded(ValueError(f"unknown signal: {value!r}"), "ERR_UNKNOWN_SIGNAL")


def _names_of(number: int) -> list[str]:
    return [name for name, value in _NAMES.items() if value == number]


def _emit(number: int) -> None:
    for name in _names_of(number):
        process_events.emit(name, name, number)


def call_soon(callback: Callable[..., object], *args: object) -> None:
    """Queue a call from a handler, which interrupts any code. In a tick, its error is uncaught."""
    loop: Any = running_asyncio_loop() or _native.current_loop()
    loop.call_soon_threadsafe(_native.next_tick, callback, *args, context=contextvars.Context())


def _on_signal(number: int, _frame: object) -> None:
    call_soon(_emit, number)


@contextlib.contextmanager
def keeping_interrupts() -> Iterator[None]:
    """Raise again a Ctrl-C that landed in a finaliser, where Python drops it.

    Before 3.12 every Task has one, so a program could otherwise run on as if nothing had come.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier, lost = sys.unraisablehook, list[KeyboardInterrupt]()

    def raise_lost() -> None:
        if lost:
            raise lost.pop()

    def notice(report: "sys.UnraisableHookArgs") -> None:
        if report.exc_type is not KeyboardInterrupt:
            earlier(report)
        elif not lost:
            lost.append(KeyboardInterrupt())
            if loop := running_asyncio_loop() or _native.existing_loop():
                cast(Any, loop).call_soon_threadsafe(raise_lost)

    sys.unraisablehook = notice
    try:
        yield
        raise_lost()
    finally:
        lost.clear()
        if sys.unraisablehook is notice:
            sys.unraisablehook = earlier


def _install(number: int) -> None:
    if signal.getsignal(number) is not _on_signal:
        replaced = signal.signal(number, _on_signal)
        _earlier[number] = signal.SIG_DFL if replaced is None else replaced


def take_back(number: int) -> None:
    """Put our handler back in front of one that asyncio has just set, if there are listeners."""
    if number in _earlier:
        _install(number)


def _number_of(event: object) -> int | None:
    if not isinstance(event, str) or event not in _NAMES:
        return None
    if threading.current_thread() is not threading.main_thread():
        raise RuntimeError(f"only the main thread can add or remove a listener for {event}")
    return _NAMES[event].value


def _on_new_listener(event: object) -> None:
    number = _number_of(event)
    if number in (signal.SIGKILL, signal.SIGSTOP):
        error = OSError(errno.EINVAL, f"{os.strerror(errno.EINVAL)}: {event} cannot be caught")
        raise coded(error, "EINVAL", syscall="sigaction")
    if number is not None:
        _native.current_loop()  # made now, rather than inside the handler
        _install(number)


def _on_removed_listener(event: object) -> None:
    number = _number_of(event)
    if number is None or any(map(process_events.listener_count, _names_of(number))):
        return
    earlier = _earlier.pop(number, None)
    if earlier is not None and signal.getsignal(number) is _on_signal:
        signal.signal(number, earlier)


def follow_listeners() -> None:
    """Have the handlers come and go with the listeners, from now on."""
    for event, hook in ("newListener", _on_new_listener), ("removeListener", _on_removed_listener):
        if hook not in process_events.listeners(event):
            process_events.prepend_listener(event, hook)
