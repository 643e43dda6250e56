"""Several processes that serve the same ports.

Every server built on `net.Server` shares its port in a worker, and drains at a shutdown. Any other
kind gets its sockets from `pynodeloop.net._listening`, and takes part in a drain with `enlist`.
"""

import sys
from collections.abc import Iterable

from .._shutdown import enlist
from .._text import Text, to_text
from ..child_process import _LAUNCH
from ..child_process._command import list_arguments
from ._group import Group
from ._readiness import StartError
from ._worker import Worker

__all__ = ["Group", "StartError", "Worker", "enlist", "script_command"]


def script_command(
    script: Text,
    args: Iterable[Text] | None = None,
    *,
    exec_path: Text | None = None,
    exec_argv: Iterable[Text] | None = None,
) -> list[str]:
    """Return the command of a `Group` that runs a script as `pynodeloop SCRIPT` does."""
    return [
        to_text(exec_path or sys.executable, "exec_path"),
        *list_arguments(exec_argv, "exec_argv"),
        *("-c", _LAUNCH, "--", to_text(script, "script")),
        *list_arguments(args, "args"),
    ]
