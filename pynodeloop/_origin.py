"""Where in the user's code a handle, timer or job came from."""

import os
import sys
from types import FrameType
from typing import NamedTuple

from ._native import NativeLoop

_PACKAGE = os.path.dirname(__file__) + os.sep


class ActiveHandle(NamedTuple):
    """Something pending on the loop. `file` and `line` are where it, or its callback, was made."""

    kind: str
    file: str | None
    line: int | None
    referenced: bool

    def __str__(self) -> str:
        return f"{self.kind} at {self.file}:{self.line}" if self.file else self.kind


def is_ours(frame: FrameType) -> bool:
    """Say whether the frame runs code of this package."""
    return frame.f_code.co_filename.startswith(_PACKAGE)


def find_caller() -> tuple[str, int] | None:
    """Return the file and line of the innermost frame outside this package."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_ours(frame):
        frame = frame.f_back
    return None if frame is None else (frame.f_code.co_filename, frame.f_lineno)


def _place(origin: object) -> tuple[str | None, int | None]:
    if isinstance(origin, tuple):
        return origin
    code = getattr(origin, "__code__", None)
    return (None, None) if code is None else (code.co_filename, code.co_firstlineno)


def list_holders(loop: NativeLoop) -> list[ActiveHandle]:
    """List every handle, timer, immediate and job of the loop, referenced or not."""
    return [ActiveHandle(kind, *_place(origin), ref) for kind, origin, ref in loop._holders()]


def describe_holders(loop: NativeLoop) -> list[str]:
    """Name what keeps the loop alive."""
    return [str(holder) for holder in list_holders(loop) if holder.referenced]
