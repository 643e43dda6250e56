"""Percent-encoding, and the query strings and forms that use it."""

import re
from typing import Any

from .._native import percent_encode, query_pairs

_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_NESTED_KEY = re.compile(r"([^\[\]]+)((?:\[[^\[\]]*\])+)")


def encode_url(url: str) -> str:
    """Escape what a URL may not hold, leaving the escapes that it already has."""
    data = _BAD_ESCAPE.sub("%25", url).encode(errors="replace")
    return percent_encode(data, "/.-_~!#$%&'()*+,:;=?@[\\]^|")


def encode_component(text: str) -> str:
    """Escape text as JavaScript's `encodeURIComponent` does."""
    return percent_encode(text, "-._~!'()*")


def add_value(fields: dict[str, Any], name: str, value: Any) -> None:
    """Store a value. A name that comes again collects a list."""
    if name not in fields:
        fields[name] = value
    elif isinstance(fields[name], list):
        fields[name].append(value)
    else:
        fields[name] = [fields[name], value]


def parse_flat(text: str, limit: int = 1000, charset: str = "utf-8") -> dict[str, Any]:
    """Parse the first `limit` pairs of a query string, in UTF-8 or else Latin-1."""
    pairs = query_pairs(text.encode(charset), limit, charset != "utf-8")
    fields: dict[str, Any] = dict(pairs)
    if len(fields) < len(pairs):
        fields.clear()
        for name, value in pairs:
            add_value(fields, name, value)
    return fields


def _with_lists(value: Any) -> Any:
    """Turn each dict whose keys are all indexes into a list, without gaps."""
    if not isinstance(value, dict):
        return [_with_lists(item) for item in value] if isinstance(value, list) else value
    if all(key.isascii() and key.isdigit() and len(key) <= 4 for key in value):
        return [_with_lists(value[key]) for key in sorted(value, key=int)]
    return {key: _with_lists(item) for key, item in value.items()}


def _branch(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """Give the dict under `name`. Values that were there stay, under their indexes."""
    earlier = fields.setdefault(name, {})
    if isinstance(earlier, dict):
        return earlier
    values = earlier if isinstance(earlier, list) else [earlier]
    fields[name] = branch = {str(index): value for index, value in enumerate(values)}
    return branch


def nest(flat: dict[str, Any], depth: int = 32) -> dict[str, Any]:
    """Read keys such as `a[b]`, `a[0]` and `a[]` as structure. `ValueError` past `depth`."""
    fields: dict[str, Any] = {}
    for key, values in flat.items():
        parts = _NESTED_KEY.fullmatch(key)
        names = [parts[1], *parts[2][1:-1].split("][")] if parts else [key]
        if len(names) - 1 > depth:
            raise ValueError(f"a key is nested more than {depth} deep")
        for value in values if isinstance(values, list) else [values]:
            place, name = fields, names[0]
            for inner in names[1:]:
                place = _branch(place, name)
                name = inner or str(len(place))
            add_value(place, name, value)
    return {name: _with_lists(value) for name, value in fields.items()}
