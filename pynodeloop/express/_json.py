"""The JSON that responses send."""

import dataclasses
import enum
import json
import sys
from datetime import date, time
from typing import Any


def _is_instance(value: object, module: str, name: str) -> bool:
    """A module that nobody has imported has no instances, and need not be loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _simplify(value: Any) -> object:
    if isinstance(value, date | time):
        return value.isoformat()
    if _is_instance(value, "uuid", "UUID") or _is_instance(value, "decimal", "Decimal"):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    raise TypeError(f"a {type(value).__name__} cannot be sent as JSON")


_OPTIONS: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":"), "default": _simplify}
_encode = json.JSONEncoder(allow_nan=False, **_OPTIONS).encode


def to_json(value: object) -> bytes:
    """Encode as `JSON.stringify` does: compactly, and with null for NaN and the infinities."""
    try:
        text = _encode(value)
    except ValueError:
        text = _encode(json.loads(json.dumps(value, **_OPTIONS), parse_constant=lambda _: None))
    # For a lone surrogate, Python's escape is also JSON's.
    return text.encode("utf-8", "backslashreplace")
