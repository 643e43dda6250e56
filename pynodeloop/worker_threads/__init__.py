"""Running Python in parallel: in a process where there is a GIL, otherwise in a thread."""

from typing import TYPE_CHECKING, Any

from .._shipping import DataCloneError
from . import _identity
from ._failure import WorkerError, WorkerExitError
from ._pool import WorkerPool
from ._port import ParentPort
from ._worker import Worker

__all__ = [
    "DataCloneError",
    "ParentPort",
    "Worker",
    "WorkerError",
    "WorkerExitError",
    "WorkerPool",
    "is_main_thread",
    "parent_port",
    "thread_id",
    "worker_data",
]

if TYPE_CHECKING:
    is_main_thread: bool
    """Whether this code runs outside any worker."""
    parent_port: ParentPort | None
    """A worker's line to its parent. None in the main program."""
    thread_id: int
    """The system's number for this worker's process or thread. 0 in the main program."""
    worker_data: Any
    """A copy of what this worker was started with. None in the main program."""
else:

    def __getattr__(name: str) -> Any:
        """Answer for whichever worker asks, since those that are threads share this module."""
        if name in _identity.Identity._fields:
            return getattr(_identity.current(), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
