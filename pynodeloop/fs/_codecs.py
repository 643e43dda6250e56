"""Node's names for encodings, and Python's."""

import base64
import codecs
import functools
from collections.abc import Callable

from .._errors import invalid_value

Codec = tuple[Callable[[str], bytes], Callable[[bytes], str]]

_ALIASES = {"binary": "latin1", "ucs2": "utf-16le", "ucs-2": "utf-16le", "utf16le": "utf-16le"}


def _from_base64(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")


_BINARY: dict[str, Codec] = {
    "hex": (bytes.fromhex, bytes.hex),
    "base64": (_from_base64, lambda data: base64.b64encode(data).decode()),
    "base64url": (_from_base64, lambda data: base64.urlsafe_b64encode(data).decode().rstrip("=")),
}


@functools.lru_cache
def find_codec(encoding: str) -> Codec:
    """Return the functions from text to bytes and back."""
    name = _ALIASES.get(encoding.lower(), encoding.lower())
    if name in _BINARY:
        return _BINARY[name]
    try:
        codecs.lookup(name)
        "".encode(name)
    except LookupError:
        raise invalid_value("encoding", "the name of an encoding", encoding) from None
    return lambda text: text.encode(name), lambda data: data.decode(name, "replace")
