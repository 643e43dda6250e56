"""A worker as a process."""

import fcntl
import functools
import io
import os
import select
import signal
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from .._native import ON_LINUX, set_timeout
from .._shipping import Shipment
from ._inside import live
from ._link import BlockingLink

_LINK, _LIFELINE = 3, 4
_OUTPUTS = ("stdout", "stderr")
_LAST_OUTPUT_WAIT = 200  # a child of the worker may hold its pipes for much longer

_lifelines: weakref.WeakSet["ProcessHost"] = weakref.WeakSet()


def _exit_once_orphaned(timeout: float | None) -> None:
    if select.select([_LIFELINE], [], [], timeout)[0]:
        os._exit(1)


def _die_with_parent() -> None:
    """End when the parent's end closes. Linux kills us then, whatever we are doing."""
    if not ON_LINUX:
        threading.Thread(target=_exit_once_orphaned, args=[None], daemon=True).start()
        return
    fcntl.fcntl(_LIFELINE, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(_LIFELINE, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(_LIFELINE, fcntl.F_SETFL, os.O_ASYNC)
    _exit_once_orphaned(0)


def _main(*plan: Any) -> NoReturn:
    _die_with_parent()
    for descriptor in _LINK, _LIFELINE:
        os.set_inheritable(descriptor, False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # being terminated must not lose a print
    live(BlockingLink(_LINK), *plan)


def _let_go_of_lifelines() -> None:
    """A forked copy of the parent must not keep its workers alive."""
    for host in _lifelines:
        with open(os.devnull, "rb") as nothing:
            if host.has_lifeline():
                os.dup2(nothing.fileno(), host.lifeline, inheritable=False)
    _lifelines.clear()


os.register_at_fork(after_in_child=_let_go_of_lifelines)


def _print(name: str, text: str) -> None:
    if (file := getattr(sys, name)) is not None:
        file.write(text)


class ProcessHost:
    """Runs `live` on a copy of the descriptor. Until `wait`, nothing of it keeps the loop alive."""

    def __init__(self, descriptor: int, plan: tuple[Any, ...], cut: Callable[[], None]) -> None:
        # What has replaced sys.stdout, as in a notebook, gets a thread's prints, and so gets these.
        outputs = [
            "inherit" if getattr(sys, name) is getattr(sys, f"__{name}__") else "pipe"
            for name in _OUTPUTS
        ]
        # A session of its own keeps it from the interrupt that a whole process group is sent.
        self._child = child = Shipment(_main, *plan).spawn(
            stdio=["ignore", *outputs, descriptor, "pipe"], detached=True
        )
        self.id = child.pid or -1
        for name, stream in zip(_OUTPUTS, child.stdio[1:], strict=False):
            if stream is not None:
                stream.set_encoding("utf8").on("data", functools.partial(_print, name)).unref()
        self._lifeline = child.stdio[_LIFELINE]
        if self._lifeline is not None and child.pid is not None:
            self.lifeline = self._lifeline.unref()._descriptor() or -1
            self._inode = os.fstat(self.lifeline).st_ino
            _lifelines.add(self)
        self.error: BaseException | None = None
        self._code: int | None = None
        self._on_end: Callable[[int], object] | None = None
        self._cut = cut
        child.unref().on("error", self._failed).on("exit", self._exited).on("close", self._closed)

    def has_lifeline(self) -> bool:
        """Whether the number `lifeline` is still ours: a loop that closes does not tell us."""
        try:
            return os.fstat(self.lifeline).st_ino == self._inode
        except OSError:
            return False

    def kill(self) -> None:
        """End it now."""
        self._child.kill("SIGKILL")

    def wait(self, on_end: Callable[[int], object]) -> None:
        """Call back with the exit code, once it has gone and its output has been passed on."""
        self._on_end = on_end
        self._child.ref()
        if self._code is not None:
            self._closed()

    def _failed(self, error: BaseException) -> None:
        self.error = error

    def _exited(self) -> None:
        self._cut()
        if self._lifeline is not None:
            self._lifeline.destroy()
        timer = set_timeout(self._closed, _LAST_OUTPUT_WAIT)
        self._child.on("close", lambda: timer.close())

    def _closed(self) -> None:
        code, name = self._child.exit_code, self._child.signal_code
        if name is not None and name in signal.Signals.__members__:
            self._code = 128 + signal.Signals[name]
        else:
            self._code = code if code is not None and code >= 0 else 1
        on_end, self._on_end = self._on_end, None
        if on_end is not None:
            on_end(self._code)
