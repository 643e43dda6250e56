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


# JSONEncoder.encode() builds one of these for each call, which costs more than a small value does.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    None, _simplify, json.encoder.encode_basestring, None, ":", ",", False, False, False
)


def to_json(value: object) -> bytes:
    """Encode as `JSON.stringify` does: compactly, and with null for NaN and the infinities."""
    try:
        pieces = _encode(value, 0)
    except (ValueError, RecursionError):
        lenient = json.dumps(value, default=_simplify)
        pieces = _encode(json.loads(lenient, parse_constant=lambda _: None), 0)
    # For a lone surrogate, Python's escape is also JSON's.
    return "".join(pieces).encode("utf-8", "backslashreplace")
