"""Where in the user's code a handle, timer or job came from."""

import asyncio
import gc
import os
import sys
from collections.abc import Sequence
from contextvars import Context
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ._native import NativeLoop

PACKAGE = os.path.dirname(__file__) + os.sep
RUNTIME = (PACKAGE, asyncio.__path__[0] + os.sep)
"""The directories whose code is not the user's."""

_SEARCH_LIMIT = 100
_SHARED = (type, ModuleType, Context, NativeLoop)  # these lead to everything, and so tell nothing

_Place = tuple[str, int]


class ActiveHandle(NamedTuple):
    """Something pending on the loop."""

    kind: str
    """What it is, such as `"Server"` or `"Interval"`."""
    file: str | None
    """Where it, or its callback, was made."""
    line: int | None
    """The line in `file`."""
    referenced: bool
    """Whether it keeps the loop alive."""

    def __str__(self) -> str:
        return f"{self.kind} at {self.file}:{self.line}" if self.file else self.kind


def is_ours(frame: FrameType) -> bool:
    """Say whether the frame runs code of this package."""
    return frame.f_code.co_filename.startswith(PACKAGE)


def find_caller() -> tuple[str, int] | None:
    """Return the file and line of the innermost frame outside this package."""
    frame: FrameType | None = sys._getframe().f_back
    while frame is not None and is_ours(frame):
        frame = frame.f_back
    return None if frame is None else (frame.f_code.co_filename, frame.f_lineno)


def _is_users(code: CodeType) -> bool:
    return not code.co_filename.startswith(RUNTIME)


def _suspended_at(task: asyncio.Task[Any]) -> _Place | None:
    """Return the user's innermost `await`."""
    place = None
    step: object = task.get_coro()
    while (frame := getattr(step, "cr_frame", None)) is not None:
        if _is_users(frame.f_code):
            place = frame.f_code.co_filename, frame.f_lineno
        step = getattr(step, "cr_await", None)
    return place


def _own_place(item: object) -> _Place | None:
    if type(item) is FunctionType and _is_users(item.__code__):
        return item.__code__.co_filename, item.__code__.co_firstlineno
    return _suspended_at(item) if isinstance(item, asyncio.Task) else None


def _leads_of(item: object) -> Sequence[object]:
    if type(item) is FunctionType:
        return item.__closure__ or ()
    return () if isinstance(item, _SHARED) else gc.get_referents(item)


def _search(origin: object) -> _Place | None:
    """Find the nearest function or task of the user's that `origin` would call or wake.

    Following references now spares every timer and promise the cost of recording its place.
    """
    found, seen = [origin], {id(origin)}
    for item in found:
        if place := _own_place(item):
            return place
        for lead in _leads_of(item):
            if id(lead) not in seen and len(found) < _SEARCH_LIMIT:
                seen.add(id(lead))
                found.append(lead)
    return None


def describe(kind: str, origin: object, referenced: bool = True) -> ActiveHandle:
    """`origin` is a file and line, or else what the holder would call or settle."""
    place = origin if isinstance(origin, tuple) else _search(origin)
    file, line = place or (None, None)
    return ActiveHandle(kind, file, line, referenced)


def list_holders(loop: NativeLoop) -> list[ActiveHandle]:
    """List every handle, timer, immediate and job of the loop, referenced or not."""
    return [describe(*row) for row in loop._holders()]


def describe_undone(loop: NativeLoop) -> list[str]:
    """Name the user's work that awaits a run. Our own steps, such as those of closing, are none."""
    work = [holder for holder in list_holders(loop) if holder.referenced]
    work += [describe("Task", task) for task in loop._spawned]
    for callback in loop._queued_callbacks():
        place = _own_place(callback.__func__ if type(callback) is MethodType else callback)
        if place is not None or callback is print:
            work.append(describe("Callback", place))
    if loop._has_rejections():
        work.append(describe("Unhandled rejection", None))
    return list(dict.fromkeys(map(str, work)))
