"""Node's overloaded positional arguments: a port or a path, and a callback that may come early."""

import os
from collections.abc import Callable
from typing import Any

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


def is_path(value: object) -> bool:
    """Say whether what was passed as a port names a Unix socket."""
    if isinstance(value, str):
        return not value.strip().isdecimal()
    return isinstance(value, os.PathLike)
