"""The loop, and its rule for staying alive."""

import asyncio
from collections.abc import Callable
from typing import Any

from . import _guest, _signals
from ._compat import InheritedLoop
from ._errors import ProcessExit, StuckTasksError
from ._native import Timeout
from ._origin import ActiveHandle, describe, is_ours, list_holders

_THREAD_CHECK_SECONDS = 0.25


class Loop(InheritedLoop):
    """An event loop with Node's phases. It is an asyncio loop too, whose methods take seconds."""

    # A test's clock sets these along with `_fake_time`.
    _fake_epoch: int
    _fake_wait: Callable[[int], None]

    def __init__(self) -> None:
        self._waits_for_asyncio = True
        self._thread_check: Timeout | None = None
        super().__init__()

    def step(self, *, wait: bool = False) -> bool:
        """Take one turn, and say whether work is still pending.

        With `wait`, the poll phase blocks until there is something to do.
        """
        with self._as_running(), self._woken_by_signals():
            self._waits_for_asyncio = self._stop_when_idle = True
            self._stopping = not wait
            try:
                self._run_once()
            finally:
                self._stop_when_idle = self._stopping = False
        return self._has_work() or self._has_asyncio_work()

    def run_until_idle(self) -> None:
        """Take turns until nothing referenced is pending."""
        self._run_while_alive(waits_for_asyncio=True)

    def close(self) -> None:
        """Close the loop and every handle on it. No pending callback is called."""
        _guest.leave_hosts(self)
        super().close()

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Report an error to asyncio's handler. A task that called `process.exit()` is none."""
        if not isinstance(context.get("exception"), ProcessExit):
            super().call_exception_handler(context)

    def add_signal_handler(  # type: ignore[override]
        self, sig: int, callback: Callable[..., object], *args: Any
    ) -> None:
        """Call `callback(*args)` at the signal, as well as any listeners of `process`."""
        super().add_signal_handler(sig, callback, *args)
        _signals.take_back(sig)

    def remove_signal_handler(self, sig: int) -> bool:
        """Remove the handler that `add_signal_handler` set, and say whether there was one."""
        removed = super().remove_signal_handler(sig)
        if removed:
            _signals.take_back(sig)
        return removed

    def _active_handles(self) -> list[ActiveHandle]:
        holders = [holder for holder in list_holders(self) if holder.referenced]
        if self._spawned or self._waits_for_asyncio:
            holders += [describe(kind, origin) for kind, origin in self._asyncio_holders()]
        if self._spawned and not holders and self._can_be_woken():
            holders += [describe("Task", task) for task in self._spawned]
        return holders

    def _run_while_alive(self, *, waits_for_asyncio: bool) -> None:
        self._check_running()
        self._waits_for_asyncio = waits_for_asyncio
        self._take_turns_until_idle()
        if self._spawned and not (self._has_work() or self._has_asyncio_work()):
            self._give_up_on_spawned()

    def _take_turns_until_idle(self) -> None:
        self._stop_when_idle = True
        try:
            self.run_forever()
        finally:
            self._stop_when_idle = False

    def _has_asyncio_work(self) -> bool:
        """The C loop asks this whenever it has no Node-style work left."""
        if not self._spawned:
            return self._waits_for_asyncio and self._asyncio_is_busy()
        if self._asyncio_is_busy():
            return True
        if not self._can_be_woken():
            return self._asyncio_is_busy()  # a thread may have left work just before it ended
        # The end of a thread is not an event, so look again now and then.
        if self._thread_check is not None:
            self._thread_check.close()
        self._thread_check = self._schedule_at(self.time() + _THREAD_CHECK_SECONDS, id, None)
        return True

    def _give_up_on_spawned(self) -> None:
        stuck = list(self._spawned)
        places = "".join(sorted(f"\n  {_waiting_place(task)}" for task in stuck))
        for task in stuck:
            task.cancel()
        self._take_turns_until_idle()
        raise StuckTasksError(f"nothing is left that could wake these tasks:{places}")


def _waiting_place(task: asyncio.Task[Any]) -> str:
    for frame in task.get_stack():
        if not is_ours(frame):
            return f"{frame.f_code.co_qualname}() at {frame.f_code.co_filename}:{frame.f_lineno}"
    return repr(task)


def new_event_loop() -> Loop:
    """Make a `Loop`, for `asyncio.Runner(loop_factory=...)` and the like."""
    return Loop()
