"""Watching a thread's loop for stalls."""

import atexit
import collections
import contextlib
import gc
import logging
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from .. import _native
from .._errors import invalid_type, invalid_value
from ._stall import Raw, Stall, judge

_STALLS_KEPT = 100
_FRAMES_LOGGED = 8
_HANG_TIME = 10_000
_GREATEST_THRESHOLD = 1e9
_logger = logging.getLogger("pynodeloop.trace")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.watches: list[Watch] = []


_here = _Thread()
atexit.register(_native.watchdog_exit)


def _log(stall: Stall, opening: str = "") -> None:
    stack = "".join(stall.stack.format()[-_FRAMES_LOGGED:])
    _logger.warning("%s", f"pynodeloop: {opening}{stall}\n{stack}".rstrip(), extra={"stall": stall})


def _warn_of_hang(fields: tuple[Any, ...]) -> None:
    """On the watchdog's thread, while the stall goes on."""
    if stall := judge(Raw(*fields), 1):
        _log(stall, "still going on: ")


def _tell(fields: tuple[Any, ...]) -> None:
    raw = Raw(*fields)
    watches = [watch for watch in _here.watches if raw.duration >= watch.threshold]
    stall = judge(raw, min(watch.threshold for watch in _here.watches)) if watches else None
    if stall is None:
        return
    listeners: list[Callable[..., object]] = []
    for watch in watches:
        watch._stalls.append(stall)
        if watch._on_stall not in listeners:  # two watches that both log make one entry
            listeners.append(watch._on_stall)
    for listener in listeners:
        _native.run_callback(listener, stall)


def _leave_collector() -> None:
    with contextlib.suppress(ValueError):  # the program may have cleared the list
        gc.callbacks.remove(_native.watchdog_collection)
    if _native.watchdog_collection not in gc.callbacks:
        # A finaliser may be what leaves, and that collection would seem to go on for ever.
        _native.watchdog_collection("stop", {})


def _apply() -> None:
    """A thread has one watchdog, which goes by the lowest threshold."""
    if _here.watches:
        _native.watchdog_start(
            min(watch.threshold for watch in _here.watches), _tell, _HANG_TIME, _warn_of_hang
        )
    else:
        _native.watchdog_stop()


class Watch:
    """What `watch` returns. It goes on until `stop()`, or the end of its `with` block."""

    def __init__(self, threshold: float, on_stall: Callable[..., object] | None) -> None:
        if not isinstance(threshold, int | float) or isinstance(threshold, bool):
            raise invalid_type("threshold", "a number of milliseconds", threshold)
        if not threshold >= 1:
            raise invalid_value("threshold", "at least 1 millisecond", threshold)
        self._on_stall = _log if on_stall is None else on_stall
        _native.check_callback(self._on_stall, "on_stall", 1, "(stall)")
        self._threshold = min(threshold, _GREATEST_THRESHOLD)
        self._stalls: collections.deque[Stall] = collections.deque(maxlen=_STALLS_KEPT)
        self._neighbours = _here.watches
        gc.callbacks.append(_native.watchdog_collection)
        self._leave_collector = weakref.finalize(self, _leave_collector)  # its thread may just end
        _here.watches.append(self)
        _apply()

    @property
    def threshold(self) -> float:
        """The milliseconds from which a stall is reported."""
        return self._threshold

    @property
    def stalls(self) -> list[Stall]:
        """The latest hundred stalls, oldest first."""
        return list(self._stalls)

    def stop(self) -> None:
        """Report a stall that is going on, and watch no longer."""
        if self not in self._neighbours:
            return
        if self._neighbours is not _here.watches:
            raise RuntimeError(
                "only the thread that began a watch can stop it: "
                "reach it with loop.call_soon_threadsafe()"
            )
        try:
            for fields in _native.watchdog_take():
                _tell(fields)
        finally:
            if self in _here.watches:  # a listener may have stopped it
                _here.watches.remove(self)
                self._leave_collector()
                _apply()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def watch(threshold: float = 100, on_stall: Callable[..., object] | None = None) -> Watch:
    """Report each time that one callback holds this thread's loop for `threshold` milliseconds.

    `on_stall(stall)` is called on the loop once the stall is over. Without it, stalls are logged as
    warnings to "pynodeloop.trace". Watching does not keep the loop alive.
    """
    return Watch(threshold, on_stall)
