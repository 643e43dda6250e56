"""Several processes that serve the same ports.

Every server built on `net.Server` shares its port in a worker, and drains at a shutdown. Any other
kind gets its sockets from `pynodeloop.net._listening`, and takes part in a drain with `enlist`.
"""

from typing import TYPE_CHECKING

from .. import _primary
from .._shutdown import enlist
from ..child_process._command import script_command
from . import _forking
from ._background import Cluster, start
from ._forking import OwnWorker, Settings, disconnect, fork, setup_primary
from ._group import Group
from ._readiness import StartError
from ._worker import Worker

__all__ = [
    "Cluster",
    "Group",
    "OwnWorker",
    "Settings",
    "StartError",
    "Worker",
    "disconnect",
    "enlist",
    "fork",
    "is_master",
    "is_primary",
    "is_worker",
    "off",
    "on",
    "once",
    "script_command",
    "settings",
    "setup_master",
    "setup_primary",
    "start",
    "worker",
    "workers",
]

is_worker = _primary.exists()
"""Whether this process was started by `fork()`, `start()` or a `Group`."""

is_primary = is_master = not is_worker
"""Whether this process is no worker."""

worker = OwnWorker() if is_worker else None
"""In a worker, that worker."""

workers = _forking.workers
"""The living workers that `fork()` started, by their id."""

on = _forking.events.on
once = _forking.events.once
off = _forking.events.off
setup_master = setup_primary

if TYPE_CHECKING:
    settings: Settings
    """What `fork()` runs, as `setup_primary()` has left it."""
else:

    def __getattr__(name: str) -> object:
        if name == "settings":
            return _forking.settings
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
