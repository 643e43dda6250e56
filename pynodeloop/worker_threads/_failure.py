"""Bringing an exception, and its traceback, from a worker to its parent."""

import linecache
import pickle
import re
import traceback
from collections.abc import Iterator
from typing import Any

from .._shipping import DataCloneError, pack
from ..cli.script import trim_traceback
from ._payload import FAILURE, Payload, decode, encode

_FRAME_WITHOUT_SOURCE = r'(?m)^  File "(.*)", line (\d+), in .*\n(?!    )'


class WorkerError(Exception):
    """The text of a worker's traceback.

    It is the `__cause__` of the worker's exception, or stands in for one that cannot be copied.
    """


class WorkerExitError(Exception):
    """A pool's worker ended before its job did."""

    code = "ERR_WORKER_EXITED"
    exit_code: int | None = None
    """As for a worker's `"exit"` event. None if the job had not begun."""


class _Bare:
    """Pickles as the exception without a call of its constructor, whose parameters may differ."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self._error), self._error.args, vars(self._error))


def _rebuild(cls: type[BaseException], args: tuple[Any, ...], attributes: dict[str, Any]) -> object:
    error = cls.__new__(cls, *args)
    error.args = args
    vars(error).update(attributes)
    return error


def _pickles_of(error: BaseException) -> Iterator[bytes]:
    # A class that says how it is pickled knows best. Otherwise calling it with `args` may fail, or
    # build its message a second time.
    is_plain = type(error).__reduce__ is BaseException.__reduce__
    has_own_init = hasattr(type(error).__init__, "__code__")
    for form in (_Bare(error),) if is_plain and has_own_init else (error, _Bare(error)):
        try:
            yield pack(form, "the error")
        except DataCloneError:
            continue


def pack_failure(error: BaseException) -> Payload:
    """Return the payload that tells the parent of an exception."""
    text = "".join(traceback.format_exception(trim_traceback(error))).rstrip()
    return encode((text, list(_pickles_of(error))), "the error", FAILURE)


def _add_source(frame: re.Match[str]) -> str:
    """The text of a notebook's cell is known only here."""
    line = linecache.getline(frame[1], int(frame[2])).strip()
    return f"{frame[0]}    {line}\n" if line else frame[0]


def unpack_failure(payload: Payload) -> BaseException:
    """Return the exception that `pack_failure` was given, as nearly as it can be rebuilt here."""
    text, pickles = decode(payload)
    origin = WorkerError(f"in the worker:\n{re.sub(_FRAME_WITHOUT_SOURCE, _add_source, text)}")
    for candidate in pickles:
        try:
            error: BaseException = pickle.loads(candidate)
            error.__cause__ = origin
        except Exception:
            continue
        return error
    return origin
