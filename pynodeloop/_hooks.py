"""The Python objects that the C code calls: policy stays on this side."""

import asyncio
import warnings

from . import _compat, _errors, _guest, _native, _origin, _run, _uncaught
from ._loop import Loop


def _warn_of_listeners(emitter: object, event: object, count: int) -> None:
    warnings.warn(
        f"{count} {event!r} listeners were added to one {type(emitter).__name__}, which may be a "
        "leak; set_max_listeners() raises the limit",
        _errors.MaxListenersExceededWarning,
        stacklevel=2,
    )


def install() -> None:
    """Hand the hooks to the extension."""
    _native.install_hooks(
        AggregateError=_errors.AggregateError,
        CancelledError=asyncio.CancelledError,
        Future=asyncio.Future,
        PromiseRejection=_errors.PromiseRejection,
        Task=asyncio.Task,
        as_coroutine=_run.as_coroutine,
        base_create_task=asyncio.BaseEventLoop.create_task,
        current_task=_compat.current_task,
        enter_task=_compat.enter_task,
        find_caller=_origin.find_caller,
        join_host=_guest.join,
        leave_task=_compat.leave_task,
        new_default_loop=Loop,
        on_uncaught=_uncaught.on_uncaught,
        on_unhandled=_uncaught.on_unhandled,
        retire_loop=_run.retire,
        running_loop=_compat.running_asyncio_loop,
        set_running_loop=_compat.set_running_asyncio_loop,
        warn_of_listeners=_warn_of_listeners,
    )
