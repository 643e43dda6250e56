"""The JSON that responses send."""

import dataclasses
import enum
import sys
from datetime import date, time
from typing import Any

from .._native import json_write


def _is_instance(value: object, module: str, name: str) -> bool:
    """A module that nobody has imported has no instances, and need not be loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _simplify(value: Any) -> object:
    if isinstance(value, (date, time)):
        return value.isoformat()
    if _is_instance(value, "uuid", "UUID") or _is_instance(value, "decimal", "Decimal"):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


def to_json(value: object) -> bytes:
    """Encode as `JSON.stringify` does: compactly, and with null for NaN and the infinities."""
    try:
        return json_write(value, _simplify)
    except RecursionError:
        raise ValueError("a value for JSON contains itself, or is nested too deeply") from None
