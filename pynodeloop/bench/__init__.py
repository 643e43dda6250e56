"""A load generator for HTTP servers, the one in this process included."""

import inspect
import sys
from types import FrameType
from typing import Any, cast

from .._native import spawn
from ..url import URL
from ._measurements import Interval, Sample
from ._plan import Plan
from ._result import Result
from ._session import Progress, Session
from ._waiting import may_block, wait_for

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
    session = Session(url, **options)
    try:
        try:
            wait_for(session.ended)
        except KeyboardInterrupt:
            session.stop()
            wait_for(session.ended)
    finally:
        session.kill()
    return session.result()


async def run_async(url: str | URL, **options: Any) -> Result:
    """Do what `run` does, as a coroutine. Cancelling it ends the test."""
    session = Session(url, **options)
    try:
        await session.ended
    finally:
        session.kill()
    return session.result()


def _is_async(caller: FrameType) -> bool:
    while caller.f_code.co_name in ("<listcomp>", "<dictcomp>", "<genexpr>") and caller.f_back:
        caller = caller.f_back
    return bool(caller.f_code.co_flags & _ASYNC_CODE)
