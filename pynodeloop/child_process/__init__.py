"""Running other programs, and Python scripts that exchange messages with this one."""

from collections.abc import Iterable
from typing import Any

from .._errors import coded
from .._ipc import Callback, Channel
from .._text import Text, to_text
from ._child import ChildProcess
from ._command import list_arguments, script_command
from ._exec import ExecError, ExecProcess, ExecResult
from ._stdio import expand_with_channel

__all__ = [
    "Channel",
    "ChildProcess",
    "ExecError",
    "ExecProcess",
    "ExecResult",
    "exec",
    "exec_file",
    "fork",
    "spawn",
]


def spawn(command: Text, args: Iterable[Text] | None = None, **options: Any) -> ChildProcess:
    """Start a program, with pipes for its standard streams. The options are `ChildProcess`'s."""
    return ChildProcess(command, args, **options)


def exec(
    command: Text, callback: Callback | None = None, *, shell: Text = "/bin/sh", **options: Any
) -> ExecProcess:
    """Run a command line in a shell, and collect its output as `exec_file` does."""
    return ExecProcess(command, None, callback, shell=shell or True, **options)


def exec_file(
    file: Text,
    args: Iterable[Text] | Callback | None = None,
    callback: Callback | None = None,
    **options: Any,
) -> ExecProcess:
    """Run a program, and call `callback(err, stdout, stderr)`. The result can also be awaited.

    It takes `encoding` and `max_buffer`, and the options of `spawn` other than `stdio`.
    """
    if callable(args) and callback is None:
        return ExecProcess(file, None, args, **options)
    return ExecProcess(file, list_arguments(args, "args"), callback, **options)


def fork(
    module_path: Text,
    args: Iterable[Text] | None = None,
    *,
    exec_path: Text | None = None,
    exec_argv: Iterable[Text] | None = None,
    silent: bool = False,
    stdio: object = None,
    **options: Any,
) -> ChildProcess:
    """Run a script as the `pynodeloop` command does, with a message channel to it.

    It shares our standard streams, unless it is `silent`. The other options are those of `spawn`.
    """
    if stdio is None:
        stdio = "pipe" if silent else "inherit"
    entries = expand_with_channel(stdio)
    if "ipc" not in entries:
        error = ValueError("the stdio of fork() must have an 'ipc' entry")
        raise coded(error, "ERR_CHILD_PROCESS_IPC_REQUIRED")
    program, *arguments = script_command(
        to_text(module_path, "module_path"), args, exec_path=exec_path, exec_argv=exec_argv
    )
    return ChildProcess(program, arguments, stdio=entries, shell=False, **options)
