"""Paths and other text for the kernel."""

import os
from typing import TypeAlias

from ._errors import invalid_type, invalid_value

Text: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def to_text(value: object, argument: str) -> str:
    """Return a str, bytes or a path as a str that the kernel can take."""
    if not isinstance(value, str | bytes | os.PathLike):
        raise invalid_type(argument, "a str, bytes or a path", value)
    text = os.fsdecode(value)
    if "\0" in text:
        raise invalid_value(argument, "free of null bytes", text)
    return text


def absolute(path: str) -> str:
    """As `os.path.abspath`, which raises once the working directory has been removed."""
    try:
        return os.path.abspath(path)
    except FileNotFoundError:
        return path
