"""The process's thread pool, which runs hashes, file operations and submitted functions."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self, TypeVar, overload

from . import _native
from ._errors import invalid_value
from ._native import Promise

__all__ = ["Configuration", "Job", "Scheduling", "Stats", "configure", "stats", "submit"]

_T = TypeVar("_T")
Scheduling = Literal["fair", "node"]
"""The type of a scheduling's name, for annotations."""


class Job(NamedTuple):
    """A finished job. Its times are milliseconds on the clock of `time.monotonic()`."""

    kind: str
    """What it was, such as `"pbkdf2"`."""
    queued: float
    """When it was handed to the pool."""
    started: float
    """When a thread took it."""
    ended: float
    """When it was done."""
    waited: float
    """How long it waited for a thread, over all of its trips."""
    thread: str
    """The thread's name."""


class Stats(NamedTuple):
    """The pool at one moment."""

    size: int
    """The configured size."""
    scheduling: Scheduling
    """`"fair"` or `"node"`."""
    threads: int
    """The threads that exist, of every kind."""
    active: int
    """The jobs that are running."""
    queued: int
    """The jobs that wait for a thread."""
    completed: int
    """The jobs that have ended."""
    recent: tuple[Job, ...]
    """The last 256 finished jobs, in the order that they ended."""


def stats() -> Stats:
    """Return the pool's settings, its load and its recent jobs."""
    *counts, recent = _native.pool_stats()
    return Stats._make([*counts, tuple(map(Job._make, recent))])


class Configuration:
    """What `configure` returns. Leaving its `with` block restores the settings that it changed."""

    def __init__(self, size: int | None, scheduling: Scheduling | None) -> None:
        self._earlier = size, scheduling

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        configure(*self._earlier)


def configure(size: int | None = None, scheduling: Scheduling | None = None) -> Configuration:
    """Change the named settings, at any time. Jobs that are running finish where they are.

    Under `"fair"`, `size` threads compute while file and DNS jobs have threads of their own.
    Under `"node"` all jobs share one queue and `size` threads, as in Node 20.
    """
    if scheduling not in (None, "fair", "node"):
        raise invalid_value("scheduling", "'fair' or 'node'", scheduling)
    earlier = stats()
    _native.pool_configure(size, None if scheduling is None else scheduling == "fair")
    return Configuration(
        None if size is None else earlier.size, None if scheduling is None else earlier.scheduling
    )


@overload
def submit(
    fn: Callable[..., _T], /, *args: Any, callback: None = None, **keywords: Any
) -> Promise[_T]: ...
@overload
def submit(
    fn: Callable[..., Any], /, *args: Any, callback: Callable[..., object], **keywords: Any
) -> None: ...
def submit(
    fn: Callable[..., _T],
    /,
    *args: Any,
    callback: Callable[..., object] | None = None,
    **keywords: Any,
) -> Promise[_T] | None:
    """Call `fn(*args, **keywords)` on a pool thread, for a promise or `callback(err, value)`.

    The function shares the GIL, so this suits calls that block rather than Python that computes.
    """
    return _native.pool_submit(fn, args, keywords, callback)
