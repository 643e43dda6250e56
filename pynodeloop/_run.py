"""Running the thread's default loop."""

import asyncio
import sys
import time
import weakref
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar, cast, overload

from . import _guest, _native, _notebook, _signals
from ._compat import running_asyncio_loop
from ._errors import CutByShutdown, ProcessExit, invalid_type
from ._loop import Loop
from ._origin import describe_undone

_T = TypeVar("_T")

# Loops whose last run ended in an exception: that their work is left undone is no news.
_cut_short: weakref.WeakSet[Loop] = weakref.WeakSet()


def get_loop() -> Loop:
    """Return the loop that calls in this thread use: the running one, otherwise the default."""
    return cast(Loop, _native.current_loop())


def now() -> int:
    """Return the milliseconds since 1970, as `Date.now()` does."""
    loop = _native.existing_loop()
    if loop is not None and loop._fake_time:
        return (loop._fake_time + cast(Loop, loop)._fake_epoch) // 1_000_000
    return time.time_ns() // 1_000_000


@overload
def run(main: None = None, *, debug: bool | None = None) -> None: ...
@overload
def run(main: Awaitable[_T], *, debug: bool | None = None) -> _T: ...
def run(main: Awaitable[_T] | None = None, *, debug: bool | None = None) -> _T | None:
    """Run the loop until nothing referenced is pending, and return the result of `main`.

    Once `main` has returned, only Node-style work keeps the loop alive: asyncio's remaining tasks
    are cancelled, as by `asyncio.run`. An uncaught error that nobody listens for is raised here.

    In a notebook it waits only for the work of the calling cell, and uncaught errors are printed.
    """
    if main is not None and not isinstance(main, Awaitable):
        raise invalid_type("main", "a coroutine or another awaitable", main)
    host = running_asyncio_loop()
    loop = get_loop()
    if host is not None:
        return _run_as_guest(loop, host, main, debug)
    _guest.forget_lost_tasks(loop)
    if debug is not None:
        loop.set_debug(debug)
    _cut_short.add(loop)
    result = None
    with _signals.keeping_interrupts():
        if main is None:
            loop.run_until_idle()
        else:
            result = _run_main(loop, main)
    _cut_short.discard(loop)
    return result


def may_block() -> bool:
    """Say whether the caller is outside the loop's own callbacks and tasks."""
    host, loop = running_asyncio_loop(), get_loop()
    return host is None or (
        loop._host is host and not loop._in_turn and asyncio.current_task() not in loop._spawned
    )


def _run_as_guest(
    loop: Loop, host: asyncio.AbstractEventLoop, main: Awaitable[_T] | None, debug: bool | None
) -> _T | None:
    if not may_block():
        raise RuntimeError(
            "pynodeloop.run() cannot be called while its loop is running: await the work instead"
        )
    if isinstance(host, asyncio.BaseEventLoop):
        return _guest.run_in(host, loop, None if main is None else as_coroutine(main))
    with _guest.host_set_aside(loop, host):
        return run(main, debug=debug)


def _run_main(loop: Loop, main: Awaitable[_T]) -> _T:
    exiting = False
    try:
        # The runner turns Ctrl-C into cancellation. It is not closed, as that closes the loop.
        result = asyncio.Runner(loop_factory=lambda: loop).run(as_coroutine(main))
        if loop._used:
            loop._run_while_alive(waits_for_asyncio=False)
        return result
    except CutByShutdown:
        loop._run_while_alive(waits_for_asyncio=False)  # the shutdown ends this, by SystemExit
        raise
    except ProcessExit:
        exiting = True
        raise
    finally:
        if not exiting:
            _wind_down(loop)


def _wind_down(loop: Loop) -> None:
    try:
        loop._wind_down_asyncio()
    finally:
        if not loop._used:
            loop.close()


def as_coroutine(awaitable: Awaitable[_T]) -> Coroutine[Any, Any, _T]:
    """Return a coroutine that gives the awaitable's result."""
    return awaitable if isinstance(awaitable, Coroutine) else _wait_for(awaitable)


async def _wait_for(awaitable: Awaitable[_T]) -> _T:
    return await awaitable


def retire(loop: Loop, *, quietly: bool = False) -> None:
    """Close a default loop whose thread or process is ending, and tell of work that never ran."""
    if loop.is_running():
        return
    loop._adopt()
    quietly = quietly or _notebook.in_kernel()
    if not quietly and loop not in _cut_short and (undone := describe_undone(loop)):
        holders = "".join(f"\n  {holder}" for holder in undone[:10])
        print(
            "pynodeloop: work was scheduled, but the loop was not run to do it. Call "
            f"pynodeloop.run(), or start the script with the pynodeloop command.{holders}",
            file=sys.stderr,
        )
    loop._drop_quietly(asyncio.all_tasks(loop))
    loop.close()
