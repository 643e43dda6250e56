"""Node's overloaded positional arguments: a port or a path, and a callback that may come early."""

import os
from collections.abc import Callable
from typing import Any

from .._errors import invalid_value

Listener = Callable[..., object]
Place = int | str | os.PathLike[str] | None


def split_callback(
    arguments: list[Any], callback: Listener | None
) -> tuple[list[Any], Listener | None]:
    """Take the callback from among the positional arguments."""
    for index, argument in enumerate(arguments):
        if callback is None and callable(argument):
            callback, arguments[index] = argument, None
    return arguments, callback


def check_path(path: str | os.PathLike[str]) -> str:
    """Return a Unix socket's path. For an empty one the kernel would make up a name."""
    text = os.fsdecode(path)
    if not text or ("\0" in text and not text.startswith("\0")):
        raise invalid_value("path", "the path of a Unix socket", path)
    return text


def is_path(value: object) -> bool:
    """Say whether what was passed as a port names a Unix socket."""
    if isinstance(value, str):
        return not value.strip().isdecimal()
    return hasattr(value, "__fspath__")
