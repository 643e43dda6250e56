"""Where the stock loop's code meets the C queues, and what callbacks need of Python."""

import asyncio
import concurrent.futures
import contextlib
import functools
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _native
from ._selector import SelectorView

if TYPE_CHECKING:

    class _Stock(asyncio.SelectorEventLoop):
        def __getattr__(self, private_name: str) -> Any: ...

else:
    _Stock = asyncio.SelectorEventLoop

_internals: Any = asyncio


class _ReadyView:
    """What asyncio, and libraries that look inside it, do with the queue of handles."""

    def __init__(self, loop: _native.AsyncioLoop) -> None:
        self._loop = loop

    def __len__(self) -> int:
        return self._loop._ready_count

    def append(self, handle: asyncio.Handle) -> None:
        self._loop._add_callback(handle)

    def clear(self) -> None:
        """Only `close()` asks for this, when the queue has been emptied."""


class CallbackLoop(_native.AsyncioLoop, _Stock):
    """Debug mode, failed callbacks and executors."""

    def __init__(self) -> None:
        self._executor_jobs: dict[asyncio.Future[Any], concurrent.futures.Future[Any]] = {}
        super().__init__(SelectorView(weakref.proxy(self)))  # type: ignore[arg-type]

    @property
    def _ready(self) -> _ReadyView:
        return _ReadyView(self)

    @_ready.setter
    def _ready(self, _unused: object) -> None:
        pass

    def set_debug(self, enabled: bool) -> None:
        """Turn asyncio's debug mode on or off."""
        super().set_debug(bool(enabled))  # the C code asks only whether it is False

    def _vet(self, callback: object, method: str) -> traceback.StackSummary:
        """Make the checks of debug mode, and return where the call came from."""
        self._check_closed()
        if method != "call_soon_threadsafe":
            self._check_thread()
        self._check_callback(callback, method)
        caller = sys._getframe().f_back
        stack: traceback.StackSummary = _internals.format_helpers.extract_stack(caller)
        return stack

    def _run_handle(self, handle: Any) -> None:
        """Run a handle that Python made, or any in debug mode."""
        if handle._cancelled:
            return
        self._current_handle, started = handle, self.time()
        try:
            handle._run()
        finally:
            self._current_handle = None
        if self._debug and (took := self.time() - started) >= self.slow_callback_duration:
            name = _internals.base_events._format_handle(handle)
            _internals.log.logger.warning("Executing %s took %.3f seconds", name, took)

    def _callback_failed(self, handle: Any, error: BaseException) -> None:
        source = _internals.format_helpers._format_callback_source(handle._callback, handle._args)
        self.call_exception_handler(
            {"message": f"Exception in callback {source}", "exception": error, "handle": handle}
        )

    def run_in_executor(  # type: ignore[override]
        self, executor: Any, func: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        """Run `func(*args)` in an executor. The loop stays alive until it has returned."""
        self._check_closed()
        if self._debug:
            self._check_callback(func, "run_in_executor")
        job = (self._own_executor() if executor is None else executor).submit(func, *args)
        if not isinstance(job, concurrent.futures.Future):
            return asyncio.wrap_future(job, loop=self)
        future = self.create_future()
        self._executor_jobs[future] = job
        future.add_done_callback(self._forget_job)
        job.add_done_callback(functools.partial(self._job_ended, future))
        return future

    def _own_executor(self) -> Any:
        self._check_default_executor()
        if self._default_executor is None:
            pool = concurrent.futures.ThreadPoolExecutor(thread_name_prefix="asyncio")
            self._default_executor: Any = pool
        return self._default_executor

    def _job_ended(self, future: asyncio.Future[Any], job: concurrent.futures.Future[Any]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop may close at any moment
            self.call_soon_threadsafe(_internals.futures._copy_future_state, job, future)

    def _forget_job(self, future: asyncio.Future[Any]) -> None:
        job = self._executor_jobs.pop(future)
        if future.cancelled():
            job.cancel()
