"""One test's loop: running its coroutines, and finding what it left behind."""

import asyncio
import contextvars
import inspect
import sys
import time
from collections.abc import AsyncGenerator, Coroutine, Iterator
from typing import Any, Self

from .. import _native, process
from .._errors import StuckTasksError, as_exception, throw
from .._loop import Loop
from .._origin import ActiveHandle, describe, list_holders

_TIMERS = ("Timeout", "Interval")
_NEVER_CLOSE_ALONE = (*_TIMERS, "Server", "FSWatcher", "Task")
_SECONDS_TO_CLOSE = 2
_NAP = 0.001


def find_leaks(loop: Loop) -> list[ActiveHandle]:
    """List the loop's open handles, jobs and spawned tasks, and the timers that keep it alive."""
    for name in ("pynodeloop.http", "pynodeloop.https"):  # keeping these is an agent's job
        if name in sys.modules:
            sys.modules[name].global_agent.close_idle_connections()
    return [
        *(
            holder
            for holder in list_holders(loop)
            if holder.referenced or holder.kind not in (*_TIMERS, "Immediate")
        ),
        *(describe("Task", task) for task in loop._spawned),
    ]


def list_servers() -> set[str]:
    """Name the servers of the thread's default loop."""
    loop = _native.existing_loop()
    return {str(held) for held in list_holders(loop) if held.kind == "Server"} if loop else set()


class Harness:
    """Makes a new `loop` the thread's default, until the end of the `with` block closes it.

    `as_guest` says that the test will run in another asyncio loop, which outlives its errors.
    """

    def __init__(self, *, as_guest: bool = False) -> None:
        self.loop = Loop()
        """The test's own loop."""
        self._as_guest = as_guest
        self._reported: list[BaseException] = []
        self.loop.set_exception_handler(self._note_report)

    def __enter__(self) -> Self:
        self._earlier = _native.swap_default_loop(self.loop)
        _native.next_tick(id, None)  # `run()` would close a loop that only asyncio has used
        if self._as_guest:
            process.on("uncaughtExceptionMonitor", self._note_uncaught)
        return self

    def __exit__(self, *_: object) -> None:
        process.off("uncaughtExceptionMonitor", self._note_uncaught)
        successor = _native.swap_default_loop(self._earlier)  # if the test has closed ours
        self.loop.close()
        if isinstance(successor, Loop):
            successor.close()

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """Run the loop until the coroutine ends. An uncaught error cancels it, and is raised."""
        __tracebackhide__ = True
        loop = self.loop
        if loop.is_running():
            coroutine.close()
            raise RuntimeError("an async fixture must be a parameter of the test, or of a fixture")
        outcomes: list[_native.Settled] = []
        is_awaited = True

        def conclude(settled: list[_native.Settled]) -> None:
            outcomes.extend(settled)
            if is_awaited:
                loop.stop()

        _native.Promise.all_settled([_native.spawn(coroutine)]).then(conclude)
        try:
            while not outcomes:
                loop._waits_for_asyncio = True
                loop._take_turns_until_idle()
                if not (outcomes or loop._has_work() or loop._has_asyncio_work()):
                    is_awaited = False
                    loop._give_up_on_spawned()
        finally:
            is_awaited = False
            for task in list(loop._spawned):
                if task.get_coro() is coroutine:
                    task.cancel()
        if outcomes[0].status == "rejected":
            raise as_exception(outcomes[0].reason)
        return outcomes[0].value

    def run_fixture(
        self, fixture: Coroutine[Any, Any, Any] | AsyncGenerator[Any, None]
    ) -> Iterator[Any]:
        """Yield the fixture's value, with the context variables that it set, and tear it down."""
        __tracebackhide__ = True
        ready, released = self.loop.create_future(), self.loop.create_future()

        # One task does both halves, as a task group or a timeout around the `yield` requires.
        async def drive() -> None:
            if not inspect.isasyncgen(fixture):
                ready.set_result(await fixture)  # type: ignore[misc]
                return
            ready.set_result(await anext(fixture))
            try:
                await released
            finally:
                async for _ in fixture:
                    raise RuntimeError(f"the fixture {fixture.__name__} has more than one yield")

        context = contextvars.copy_context()
        task = self.loop.create_task(drive(), context=context)
        self.run(asyncio.wait([ready, task], return_when=asyncio.FIRST_COMPLETED))
        if not ready.done():
            task.result()
        tokens = [variable.set(value) for variable, value in context.items()]
        yield ready.result()
        for token in tokens:
            token.var.reset(token)
        if not released.done():
            released.set_result(None)
        while not task.done():
            try:
                self.run(asyncio.wait([task]))
            except StuckTasksError:
                raise
            except Exception as uncaught:  # the test's fault, and no reason to skip cleaning up
                self._reported.append(uncaught)
        if not task.cancelled():
            task.result()

    def raise_reported(self) -> None:
        """Raise the errors that would only have been logged."""
        __tracebackhide__ = True
        errors, self._reported = self._reported, []
        if len(errors) == 1:
            raise errors[0]
        if errors:
            raise BaseExceptionGroup("uncaught errors", errors)

    def finish(self) -> list[str]:
        """Let what is closing close, and name what is left. An uncaught error is raised."""
        __tracebackhide__ = True
        loop = self.loop
        if loop.is_closed():
            return []
        leaks = self._settle()
        loop._wind_down_asyncio()
        leaks += [describe(*holder) for holder in loop._asyncio_holders()]
        self.raise_reported()
        return list(dict.fromkeys(map(str, leaks)))

    def _settle(self) -> list[ActiveHandle]:
        """The timers' clock is stopped, or a forgotten timer would be missed if it was short."""
        loop, earlier = self.loop, self.loop._fake_time
        loop._fake_time = earlier or 1
        deadline = time.monotonic() + _SECONDS_TO_CLOSE
        try:
            if pools := sys.modules.get("pynodeloop.worker_threads._pool"):
                pools.dismiss_idle_workers(loop)  # a module's pool outlives the test
            while True:
                loop.step()
                leaks = find_leaks(loop)
                may_end = any(leak.kind not in _NEVER_CLOSE_ALONE for leak in leaks)
                if not (may_end or loop._ready_count) or time.monotonic() > deadline:
                    return leaks
                time.sleep(_NAP)
        finally:
            loop._fake_time = earlier

    def _note_report(self, _loop: object, context: dict[str, Any]) -> None:
        error = context.get("exception") or RuntimeError("asyncio reported a problem")
        error.add_note(context["message"])
        if self._as_guest or isinstance(error, Exception | asyncio.CancelledError):
            self._reported.append(error)
        else:  # a verdict, such as pytest-timeout's, must end a test that would wait for ever
            _native.next_tick(throw, error)

    def _note_uncaught(self, error: BaseException) -> None:
        if not process.listener_count("uncaughtException") and self.loop._host is not None:
            self._reported.append(error)
