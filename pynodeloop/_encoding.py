"""Text encodings, by Node's names and by Python's."""

import binascii
import codecs
import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol

from ._errors import invalid_type, invalid_value

_ALIASES = {"binary": "latin1", "ucs2": "utf-16le", "ucs-2": "utf-16le", "utf16le": "utf-16le"}
_TO_URL_ALPHABET = bytes.maketrans(b"+/", b"-_")
_FROM_URL_ALPHABET = str.maketrans("-_", "+/")


class Decoder(Protocol):
    """Turns bytes into text piece by piece, holding back what is not yet whole."""

    def decode(self, data: bytes, final: bool = False, /) -> str:
        """Return the text that `data` completes."""


class Codec(NamedTuple):
    """The conversions of one encoding. Bytes that are not valid become U+FFFD, as in Node."""

    encode: Callable[[str], bytes]
    decode: Callable[[bytes], str]
    new_decoder: Callable[[], Decoder]


class _GroupDecoder:
    def __init__(self, decode: Callable[[bytes], str], group_size: int) -> None:
        self._decode = decode
        self._group_size = group_size
        self._held = b""

    def decode(self, data: bytes, final: bool = False, /) -> str:
        data = self._held + data
        whole = len(data) if final else len(data) - len(data) % self._group_size
        self._held = data[whole:]
        return self._decode(data[:whole])


def _from_base64(text: str) -> bytes:
    return binascii.a2b_base64(text.translate(_FROM_URL_ALPHABET) + "==")


def _to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def _to_base64url(data: bytes) -> str:
    return binascii.b2a_base64(data).translate(_TO_URL_ALPHABET, b"=\n").decode()


_BINARY = {
    "hex": Codec(bytes.fromhex, bytes.hex, lambda: _GroupDecoder(bytes.hex, 1)),
    "base64": Codec(_from_base64, _to_base64, lambda: _GroupDecoder(_to_base64, 3)),
    "base64url": Codec(_from_base64, _to_base64url, lambda: _GroupDecoder(_to_base64url, 3)),
}


@functools.lru_cache
def find_codec(encoding: str) -> Codec:
    """Return the codec, or raise an error that names the `encoding` argument."""
    if not isinstance(encoding, str):
        raise invalid_type("encoding", "a str", encoding)
    name = _ALIASES.get(encoding.lower(), encoding.lower())
    if name in _BINARY:
        return _BINARY[name]
    try:
        "".encode(name)
        decoder = codecs.getincrementaldecoder(name)
    except LookupError:
        raise invalid_value("encoding", "the name of an encoding", encoding) from None
    return Codec(
        lambda text: text.encode(name),
        lambda data: data.decode(name, "replace"),
        lambda: decoder("replace"),
    )


def encode(text: str, encoding: str) -> bytes:
    """Return the bytes that `text` stands for."""
    return find_codec(encoding).encode(text)


def new_decoder(encoding: str) -> Decoder:
    """Make a decoder for one stream."""
    return find_codec(encoding).new_decoder()
