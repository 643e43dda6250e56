"""A load generator for HTTP servers, the one in this process included."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, cast

from .._native import spawn
from .._notebook import in_kernel
from .._run import may_block
from ..url import URL
from ._measurements import Interval, Sample
from ._plan import Plan
from ._result import Result
from ._session import Progress, Session, progress_bar
from ._waiting import wait_for

__all__ = ["Interval", "Plan", "Progress", "Result", "Sample", "run", "run_async"]

_ASYNC_CODE = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def run(url: str | URL, **options: Any) -> Result:
    """Send requests to `url`, and return what was measured. Ctrl-C gives the result so far.

    The loop runs meanwhile, so this process's own servers answer. In `async` code, await the call.

    `concurrency` requests are made at a time, until there have been `requests` of them or
    `duration` milliseconds have passed. With `rate`, that many start each second, however slowly
    they are answered. The other options are `keep_alive`, `timeout`, `method`, `headers`, `body`,
    `on_progress`, `signal`, `reject_unauthorized`, and those of `tls.create_secure_context`.
    """
    if _is_async(sys._getframe(1)):
        return cast(Result, run_async(url, **options))
    if not may_block():
        return cast(Result, spawn(run_async(url, **options)))
    with _session(url, options) as session:
        try:
            wait_for(session.ended)
        except KeyboardInterrupt:
            session.stop()
            wait_for(session.ended)
    return session.result()


async def run_async(url: str | URL, **options: Any) -> Result:
    """Do what `run` does, as a coroutine. Cancelling it ends the test."""
    with _session(url, options) as session:
        await session.ended
    return session.result()


@contextlib.contextmanager
def _session(url: str | URL, options: dict[str, Any]) -> Iterator[Session]:
    with progress_bar(shown=in_kernel()) as on_progress:
        session = Session(url, **{"on_progress": on_progress, **options})
        try:
            yield session
        finally:
            session.kill()


def _is_async(caller: FrameType) -> bool:
    while caller.f_code.co_name in ("<listcomp>", "<dictcomp>", "<genexpr>") and caller.f_back:
        caller = caller.f_back
    return bool(caller.f_code.co_flags & _ASYNC_CODE)
