"""Worker."""

import contextlib
import functools
import os
import socket
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from .._errors import invalid_type
from .._native import Deferred, EventEmitter, Promise, next_tick
from .._shipping import pack
from .._text import Text, to_text
from ..child_process._command import list_arguments
from . import _inside
from ._failure import unpack_failure
from ._link import Link
from ._payload import MESSAGE, ONLINE, Payload, encode, kind_of

if TYPE_CHECKING:
    from ._in_process import ProcessHost
    from ._in_thread import ThreadHost

_SOCKET_BUFFER = 4 * 1024 * 1024  # the kernel may grant less


def _choose_host() -> "type[ProcessHost | ThreadHost]":
    """Asked each time, since importing an extension can bring the GIL back."""
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        from ._in_process import ProcessHost

        return ProcessHost
    from ._in_thread import ThreadHost

    return ThreadHost


def _cut(end: socket.socket, parent: int) -> None:
    """Give both sides the end of their input, whoever else has a copy of the descriptors."""
    if os.getpid() == parent:  # to a forked copy of it, the worker is somebody else's
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class BaseWorker(EventEmitter):
    """The parent's side of a worker, from its start to its `"exit"`."""

    thread_id: int
    """The system's number for its thread or process, and -1 once it has ended."""

    def __init__(self, program: _inside.Program, data: object, argv: list[str]) -> None:
        plan = [sys.executable, *argv], pack(program, "the program"), pack(data, "worker_data")
        self._exit_code: int | None = None
        self._is_terminated = False
        self._end: Deferred | None = None
        ours, theirs = socket.socketpair()
        self._release = weakref.finalize(self, ours.close)
        self._cut = functools.partial(_cut, ours, os.getpid())
        with theirs:
            for end in ours, theirs:
                end.setblocking(True)
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
            self._link = Link(self, ours.fileno(), self._receive, self._disconnected)
            try:
                self._host = _choose_host()(theirs.fileno(), plan, self._cut)
            except BaseException:
                self._link._on_closed = self._release
                self._link.disconnect()
                raise
        self.thread_id = self._host.id

    def terminate(self) -> Promise[int]:
        """Stop it now, even in an endless loop. The promise gives its exit code once it has."""
        if self._exit_code is None:
            self._is_terminated = True
            self._host.kill()
        return self._ended()

    def _ended(self) -> Promise[int]:
        if self._exit_code is not None:
            return Promise.resolve(self._exit_code)
        # Not at once: a script that ends by closing its workers has left no work undone.
        self._link.unref()
        next_tick(self._link.ref)
        self._end = self._end or Promise.with_resolvers()
        return self._end.promise

    def _receive(self, payload: Payload) -> None:
        if kind_of(payload) == ONLINE:
            self.emit("online")
        else:
            self.emit("error", unpack_failure(payload))

    def _disconnected(self) -> None:
        self._cut()  # if it was our end that failed, the worker does not know yet
        self._host.wait(self._exited)

    def _exited(self, code: int) -> None:
        self._exit_code = 1 if self._is_terminated else code
        self.thread_id = -1
        self._release()
        if self._end is not None:
            self._end.resolve(self._exit_code)
        if self._host.error is not None:
            next_tick(self.emit, "error", self._host.error)
        next_tick(self.emit, "exit", self._exit_code)


class Worker(BaseWorker):
    """Runs a script or a function in parallel, on a loop of its own.

    It emits `"online"`, `"message"`, `"error"` for an uncaught exception, and `"exit"`. With
    `eval`, `target` is source code. `argv` is added to the worker's `process.argv`.
    """

    def __init__(
        self,
        target: Text | Callable[[], object],
        *,
        worker_data: Any = None,
        argv: Iterable[Text] | None = None,
        eval: bool = False,
    ) -> None:
        name = "[worker]"
        if eval:
            if not isinstance(target, str):
                raise invalid_type("target", "a str of code when eval is true", target)
            program = functools.partial(_inside.run_source, target)
        elif callable(target):
            program = functools.partial(_inside.call_function, pack(target, "the function"))
        elif isinstance(target, str | bytes | os.PathLike):
            name = os.path.abspath(to_text(target, "target"))
            program = functools.partial(_inside.run_file, name)
        else:
            raise invalid_type("target", "a function or the path of a script", target)
        super().__init__(program, worker_data, [name, *list_arguments(argv, "argv")])

    def post_message(self, value: object) -> None:
        """Send a copy of `value` to the worker's `parent_port`. One that has ended ignores it."""
        self._link.post(encode(value, "the message", MESSAGE))

    def ref(self) -> Self:
        """Keep the loop alive until the worker ends, as at first."""
        self._link.ref()
        return self

    def unref(self) -> Self:
        """Let the program end without it, which ends the worker too."""
        if self._end is None:
            self._link.unref()
        return self

    def __repr__(self) -> str:
        return f"<Worker thread_id={self.thread_id}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.terminate()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.terminate()
