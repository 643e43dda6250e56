"""Checking what is to be run, and putting it in the form that execve takes."""

import os
import sys
from collections.abc import Iterable, Mapping

from .._errors import invalid_type, invalid_value
from .._text import Text, to_text

_UNCHANGED = 2**32 - 1  # the uid or gid -1
# With -m, a file in the child's directory could stand in for a module that we import. The first
# entry of the path is blanked rather than removed, since the command puts the script's there.
_LAUNCH = (
    "import sys\n"
    "if not sys.flags.safe_path: sys.path[0] = '/dev/null'\n"
    "from pynodeloop.cli import main; main()"
)


def list_arguments(values: object, argument: str) -> list[str]:
    """Return the arguments as text. Numbers are welcome, as in Node."""
    if values is None:
        return []
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise invalid_type(argument, "a list", values)
    return [
        str(value) if type(value) in (int, float) else to_text(value, f"{argument}[{index}]")
        for index, value in enumerate(values)
    ]


def build_argv(command: Text, args: object, shell: bool | Text) -> list[str]:
    """Return the program to run, and then its arguments."""
    argv = [to_text(command, "command"), *list_arguments(args, "args")]
    if not argv[0]:
        raise invalid_value("command", "the name of a program", command)
    if not shell:
        return argv
    return ["/bin/sh" if shell is True else to_text(shell, "shell"), "-c", " ".join(argv)]


def own_flags() -> list[str]:
    """Return the interpreter's flags that change how code runs, for a child that runs ours.

    Those that change the import path are left out: -P would hide a script's own directory from it.
    """
    letters = "O" * sys.flags.optimize + "b" * sys.flags.bytes_warning
    letters += "B" * sys.flags.dont_write_bytecode
    extras = (name if value is True else f"{name}={value}" for name, value in sys._xoptions.items())
    return [
        *(f"-{letter}" for letter in letters),
        *(f"-W{option}" for option in sys.warnoptions if option),
        *(f"-X{extra}" for extra in extras),
    ]


def script_command(
    script: Text,
    args: Iterable[Text] | None = None,
    *,
    exec_path: Text | None = None,
    exec_argv: Iterable[Text] | None = None,
) -> list[str]:
    """Return the command of a `Group` that runs a script as `pynodeloop SCRIPT` does."""
    if exec_argv is None and not exec_path:
        exec_argv = own_flags()
    return [
        to_text(exec_path or sys.executable, "exec_path"),
        *list_arguments(exec_argv, "exec_argv"),
        *("-c", _LAUNCH, "--", to_text(script, "script")),
        *list_arguments(args, "args"),
    ]


def build_environment(env: object) -> dict[str, str]:
    """Return `env` with its values made strings, and without those that are None."""
    if not isinstance(env, Mapping):
        raise invalid_type("env", "a mapping", env)
    variables = {}
    for key, value in env.items():
        name = to_text(key, "a name in env")
        if not name or "=" in name:
            raise invalid_value("a name in env", "neither empty nor contain '='", name)
        if value is not None:
            text = os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)
            if "\0" in text:  # the value may be a secret, so it is not shown
                raise invalid_value(f"env[{name!r}]", "free of null bytes", "...\0...")
            variables[name] = text
    return variables


def list_paths(file: str, environment: Mapping[str, str]) -> tuple[bytes, ...]:
    """Return the places where the program may be. It is the child's PATH that counts."""
    name = os.fsencode(file)
    if b"/" in name:
        return (name,)
    directories = os.fsencode(environment.get("PATH", os.defpath)).split(b":")
    return tuple(b"%s/%s" % (directory or b".", name) for directory in directories)


def check_id(value: object, argument: str) -> int:
    """Return a `uid` or `gid` argument as the extension takes it."""
    if value is None:
        return _UNCHANGED
    if not isinstance(value, int) or isinstance(value, bool):
        raise invalid_type(argument, "an int", value)
    if not 0 <= value < _UNCHANGED:
        raise invalid_value(argument, f"from 0 to {_UNCHANGED - 1}", value)
    return value


def check_limit(value: object, argument: str) -> float:
    """Return a `timeout` or `max_buffer` argument, or refuse it."""
    if not isinstance(value, int | float):
        raise invalid_type(argument, "a number", value)
    if not value >= 0:
        raise invalid_value(argument, "0 or more", value)
    return value
