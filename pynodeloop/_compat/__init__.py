"""Every private name of asyncio that the Python layer depends on."""

import asyncio
import contextlib
import signal
import sys
import threading
import weakref
from collections.abc import Coroutine, Iterable, Iterator
from typing import Any

from ._connections import ConnectionLoop

running_asyncio_loop = asyncio._get_running_loop
set_running_asyncio_loop = asyncio._set_running_loop
enter_task = asyncio.tasks._enter_task
leave_task = asyncio.tasks._leave_task
if sys.version_info >= (3, 12):
    current_task = asyncio.current_task
else:
    current_task = asyncio.tasks._current_tasks.get  # type: ignore[attr-defined]


class InheritedLoop(ConnectionLoop):
    """The stock selector loop, with its turn, its queues and its selector taken over by C."""

    # nest_asyncio skips a loop with this mark. Its patch would replace our turn, and hang.
    _nest_patched = True
    _closed = True  # for the finaliser of a loop that could not be made

    def __init__(self) -> None:
        self._children: weakref.WeakSet[asyncio.SubprocessTransport] = weakref.WeakSet()
        try:
            super().__init__()
        except OSError:  # out of descriptors: give back those that it has
            self._closed = True
            self._shut_down()
            if hasattr(self, "_csock"):
                self._ssock.close()
                self._csock.close()
            raise
        self._go_ahead = self.create_future()
        self._go_ahead.set_result(None)

    def run_forever(self) -> None:
        """Take turns until `stop()` is called."""
        self._check_closed()
        self._check_running()
        try:
            self._enter()
            with self._woken_by_signals():
                super().run_forever()
        finally:
            self._leave()

    def close(self) -> None:
        """Close the loop and every handle on it. No pending callback is called."""
        if not self.is_running():
            self._drop_quietly(self._spawned)
        self._shut_down()
        super().close()

    def remove_signal_handler(self, sig: int) -> bool:
        """Remove the handler that `add_signal_handler` set, and say whether there was one."""
        removed = super().remove_signal_handler(sig)
        if removed and self.is_running():
            self._claim_wakeup_descriptor()  # asyncio gives it up with the last handler
        return removed

    @staticmethod
    def _drop_quietly(tasks: Iterable[asyncio.Task[Any]]) -> None:
        """Keep asyncio from logging each of these as it is destroyed."""
        for task in tasks:
            task._log_destroy_pending = False  # type: ignore[attr-defined]
            task._log_traceback = False

    async def _make_subprocess_transport(self, *args: Any, **options: Any) -> Any:
        transport = await super()._make_subprocess_transport(*args, **options)  # type: ignore[misc]
        self._children.add(transport)
        return transport

    def _claim_wakeup_descriptor(self) -> int:
        return signal.set_wakeup_fd(self._csock.fileno(), warn_on_full_buffer=False)

    @contextlib.contextmanager
    def _woken_by_signals(self) -> Iterator[None]:
        """libuv polls again after EINTR, so a signal has to end the wait by a descriptor."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        ours, previous = self._csock.fileno(), self._claim_wakeup_descriptor()
        try:
            yield
        finally:
            if not self._signal_handlers:
                signal.set_wakeup_fd(-1 if previous == ours else previous)

    @contextlib.contextmanager
    def _as_running(self) -> Iterator[None]:
        """Look to asyncio as `run_forever` does, without taking turns."""
        self._check_closed()
        self._check_running()
        self._enter()
        hooks = sys.get_asyncgen_hooks()
        try:
            self._thread_id = threading.get_ident()
            sys.set_asyncgen_hooks(self._asyncgen_firstiter_hook, self._asyncgen_finalizer_hook)
            asyncio._set_running_loop(self)
            yield
        finally:
            asyncio._set_running_loop(None)
            sys.set_asyncgen_hooks(*hooks)
            self._thread_id = None
            self._leave()

    def _start_task_early(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        with self._as_running():
            return self._start_task(coroutine)

    def _asyncio_is_busy(self) -> bool:
        return bool(
            self._ready_count
            or self._timer_count
            or self._watch_count > 1  # the one is the self-pipe
            or self._asyncio_awaits_an_end()
        )

    def _asyncio_awaits_an_end(self) -> bool:
        """Whether an executor's job or a subprocess is running."""
        return bool(self._executor_jobs) or any(
            child.get_returncode() is None for child in self._children
        )

    def _asyncio_holders(self) -> Iterator[tuple[str, object]]:
        """Name what `_asyncio_is_busy` counts for longer than a turn, each with what it wakes."""
        yield from (("asyncio timer", timer) for timer in self._timers())
        yield from (("asyncio executor job", future) for future in self._executor_jobs)
        for key in self._selector.get_map().values():
            if key.fd != self._ssock.fileno():
                yield f"asyncio descriptor {key.fd}", [handle for handle in key.data if handle]
        for child in self._children:
            if child.get_returncode() is None:
                yield f"asyncio subprocess {child.get_pid()}", child

    def _can_be_woken(self) -> bool:
        """Whether a signal handler, or a thread that is not ours, could still schedule work."""
        ours = {threading.current_thread(), *getattr(self._default_executor, "_threads", ())}
        return bool(self._signal_handlers) or any(
            thread not in ours and not isinstance(thread, threading._DummyThread)
            for thread in threading.enumerate()
        )

    def _wind_down_asyncio(self) -> None:
        """Do all that `asyncio.run` does before it closes its loop, and stay usable."""
        asyncio.runners._cancel_all_tasks(self)  # type: ignore[attr-defined]
        try:
            if self._asyncgens:
                self.run_until_complete(self.shutdown_asyncgens())
            if self._default_executor is not None:
                self.run_until_complete(self.shutdown_default_executor())
        finally:
            self._asyncgens_shutdown_called = self._executor_shutdown_called = False
            self._default_executor: Any = None
            for timer in self._timers():
                timer.cancel()
            for number in list(self._signal_handlers):
                self.remove_signal_handler(number)
