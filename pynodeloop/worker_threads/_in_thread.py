"""A worker as a thread, for a Python that has no GIL."""

import contextvars
import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any, cast

from .. import _native
from .._errors import ProcessExit
from .._loop import Loop
from .._run import retire
from ..threadpool import submit
from . import _own_process
from ._inside import live
from ._link import BlockingLink

_BLOWS = 5
_SECONDS_BETWEEN_BLOWS = 0.05

_current = threading.local()


class _Terminated(ProcessExit):
    """Raised in a worker's thread, wherever it has got to."""


def _raise_in(ident: int | None, error: type[BaseException] | None) -> None:
    """None withdraws one that has yet to be raised."""
    argument = None if error is None else ctypes.py_object(error)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(ident or 0), argument)


class ThreadHost:
    """Runs `live` on a copy of the descriptor. Until `wait`, nothing of it keeps the loop alive."""

    error: BaseException | None = None

    def __init__(self, descriptor: int, plan: tuple[Any, ...], cut: Callable[[], None]) -> None:
        self._code = 1
        self._cut = cut
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._is_killed = self._is_interruptible = False
        self._process = _own_process.OwnProcess()
        self._children: set[ThreadHost] = set()
        self._siblings: set[ThreadHost] = getattr(_current, "children", set())
        link = BlockingLink(os.dup(descriptor))
        self._thread = threading.Thread(
            target=contextvars.Context().run, args=(self._main, link, plan), daemon=True
        )
        self._siblings.add(self)
        try:
            self._thread.start()
        except BaseException:
            link.close()
            raise
        self.id = self._thread.native_id or -1

    def kill(self) -> None:
        """Raise an exception in it. One that waits in a C function gets that when it returns."""
        if os.getpid() != self._pid:  # a forked copy has no such thread, and maybe a held lock
            return
        with self._lock:
            self._is_killed = self._process.is_exiting = True
            if self._is_interruptible:
                _raise_in(self._thread.ident, _Terminated)
        self._cut()

    def wait(self, on_end: Callable[[int], object]) -> None:
        """Call back with the exit code, once it has gone or has been killed to no effect."""
        # A thread of the pool does the joining, since a test may have replaced the timers' clock.
        submit(self._join).then(lambda: on_end(self._code))

    def _join(self) -> None:
        for _ in range(_BLOWS):
            self._thread.join(_SECONDS_BETWEEN_BLOWS)
            if self._is_killed:
                self.kill()  # a bare `except` or a finaliser may have swallowed the last

    def _main(self, link: BlockingLink, plan: tuple[Any, ...]) -> None:
        _current.children = self._children
        self._process.enter()
        try:
            self._run(link, plan)
        except _Terminated:
            self._stop_interruptions()
        finally:
            self._siblings.discard(self)
            for child in list(self._children):
                child.kill()
            if (loop := _native.existing_loop()) is not None:
                retire(cast(Loop, loop), quietly=True)
            self._cut()
            link.close()

    def _run(self, link: BlockingLink, plan: tuple[Any, ...]) -> None:
        try:
            _native.current_loop()  # a kill that came while it was being made would leak it
        except (OSError, MemoryError) as error:
            self.error = error
            return
        try:
            with self._lock:
                self._is_interruptible = not self._is_killed
            if self._is_interruptible:
                live(link, *plan)
        except SystemExit as request:
            self._code = request.code & 0xFF if isinstance(request.code, int) else 1
        finally:
            self._stop_interruptions()

    def _stop_interruptions(self) -> None:
        with self._lock:
            self._is_interruptible = False
            _raise_in(self._thread.ident, None)
