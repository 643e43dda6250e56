"""The default loop as a guest of another asyncio loop, its host. See csrc/core/guest.h."""

import asyncio
import contextlib
import contextvars
import functools
import weakref
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar, cast

from . import _native, _notebook, _signals
from ._compat import _host
from ._native import NativeLoop
from ._uncaught import of_thread, show_uncaught

_T = TypeVar("_T")
_Host = asyncio.AbstractEventLoop
_Hosts = weakref.WeakKeyDictionary[_Host, tuple[int, ...]]

# Queued steps belong to no cell, and another cell's may never run out. A cell's last few fit here.
_TURNS_FOR_LAST_STEPS = 16


def _hosts_of(loop: NativeLoop) -> _Hosts:
    """Each host that has run the loop, with the descriptors that it still watches."""
    return cast(_Hosts, vars(loop).setdefault("_hosts", weakref.WeakKeyDictionary()))


def join(loop: NativeLoop, host: _Host, descriptors: tuple[int, ...]) -> None:
    """Have the host visit whenever one of the descriptors is ready."""
    if host not in _hosts_of(loop):
        for descriptor in descriptors:
            contextvars.Context().run(host.add_reader, descriptor, _visit, loop, host)
        _hosts_of(loop)[host] = descriptors
        forget_lost_tasks(loop)
    _visit_soon(loop, host)
    if _notebook.in_kernel():
        _notebook.follow_cells()
        _notebook.wake_at_interrupts(host)


def _leave(loop: NativeLoop, host: _Host) -> None:
    for descriptor in _hosts_of(loop).pop(host, ()):
        if not host.is_closed():
            host.remove_reader(descriptor)


def leave_hosts(loop: NativeLoop) -> None:
    """For closing the loop: its descriptors must leave the hosts' pollers first."""
    if not loop._in_turn and not loop._is_inherited():
        for host in list(_hosts_of(loop)):
            _leave(loop, host)


def forget_lost_tasks(loop: NativeLoop) -> None:
    """Stop waiting for the Tasks of hosts that were closed."""
    loop._spawned.difference_update([t for t in loop._spawned if t.get_loop().is_closed()])


def _visit_soon(loop: NativeLoop, host: _Host) -> asyncio.Handle:
    return host.call_soon(_visit, loop, host, context=contextvars.Context())


def _visit(loop: NativeLoop, host: _Host) -> None:
    if _native.existing_loop() is not loop:  # it was closed, or one of the two changed threads
        _leave(loop, host)
        return
    try:
        if _host.is_reentrant(host):
            _visit_reentrantly(loop, host)
        else:
            _native.visit(loop)
    except (KeyboardInterrupt, SystemExit) as request:
        _visit_soon(loop, host)  # before libuv's first poll, its doorbell is not connected
        if getattr(of_thread, "blocked_host", None) or not _notebook.in_kernel():
            raise
        show_uncaught(request)  # it would end the kernel
    except BaseException as error:
        show_uncaught(error)


def _visit_reentrantly(loop: NativeLoop, host: _Host) -> None:
    """A Task that this visit resumes may run the host again, which must then visit too."""
    spare = _visit_soon(loop, host)
    try:
        _native.call_outside_contexts(functools.partial(_native.visit, loop))
    finally:
        spare.cancel()


@contextlib.contextmanager
def _blocking(host: _Host) -> Iterator[None]:
    outer, of_thread.blocked_host = getattr(of_thread, "blocked_host", None), host
    try:
        with _notebook.interruptible(), _signals.keeping_interrupts():
            yield
    finally:
        of_thread.blocked_host = outer


def run_in(
    host: asyncio.BaseEventLoop,
    loop: NativeLoop,
    main: Coroutine[Any, Any, _T] | None,
    *,
    drains: bool = True,
) -> _T | None:
    """Take the host's turns from inside one of its callbacks, until the caller's work is done.

    Unless it `drains`, that work is `main` alone.
    """
    caller = asyncio.current_task()
    cancellations = caller.cancelling() if caller else 0
    cell = _notebook.current_cell()

    # The caller may have been resumed by a visit, which arranges the next one only as it ends.
    visit_once = functools.cache(lambda: _visit_soon(loop, host))

    def take_turn() -> None:
        visit_once()
        if _host.is_stopping(host):
            raise RuntimeError("the event loop was stopped before pynodeloop.run() had finished")
        if caller is not None and caller.cancelling() > cancellations:
            raise _host.cancellation_of(caller)
        _host.take_turn(host)

    task = None if main is None else host.create_task(main)
    with _blocking(host), _host.reentered(host):
        if task is not None:
            _native.call_outside_contexts(functools.partial(_finish, task, take_turn))
        result = None if task is None else task.result()
        if drains:
            _native.call_outside_contexts(functools.partial(_drain, loop, cell, take_turn))
    return result


def _finish(task: asyncio.Task[Any], take_turn: Callable[[], None]) -> None:
    try:
        while not task.done():
            take_turn()
    except BaseException:
        task.cancel()
        while not task.done() and not _host.is_stopping(task.get_loop()):
            _host.take_turn(task.get_loop())  # a second interrupt leaves it behind
        if task.done() and not task.cancelled():
            task.exception()  # the interrupt is the news
        raise


def _drain(loop: NativeLoop, cell: int, take_turn: Callable[[], None]) -> None:
    spare_turns = _TURNS_FOR_LAST_STEPS
    while True:
        held, ready = _native.pending_work(loop, cell)
        if held or _has_tasks_of(loop, cell):
            spare_turns = _TURNS_FOR_LAST_STEPS
        elif ready and spare_turns:
            spare_turns -= 1
        else:
            return
        take_turn()


def _has_tasks_of(loop: NativeLoop, cell: int) -> bool:
    return any(
        cell == 0 or task.done() or _host.starting_context(task).get(_native.cell) == cell
        for task in loop._spawned
    )


@contextlib.contextmanager
def host_set_aside(loop: NativeLoop, host: _Host) -> Iterator[None]:
    """For a host that cannot be re-entered, such as uvloop: the loop runs by itself meanwhile."""
    if any(task.get_loop() is host for task in loop._spawned):
        raise RuntimeError(
            f"pynodeloop.run() cannot finish tasks of {type(host).__module__}'s loop while it "
            "blocks that loop: await the work instead"
        )
    try:
        with _blocking(host), _host.suspended(host):
            yield
    finally:
        _native.current_loop()  # which finds the host again
