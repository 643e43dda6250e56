"""What a worker and its parent say to each other: a pickle, and then one byte for its kind.

A payload is a list of parts. Large bytes are a part of their own, which saves copying them.
"""

import io
import pickle
from collections.abc import Iterator
from typing import Any

from .._shipping import pack_in_pieces

Payload = list[bytes]

MESSAGE, ONLINE, FAILURE, JOB, RESULT = b"M", b"O", b"F", b"J", b"R"

_SMALLEST_APART = 256 * 1024
_LARGEST_PART = 128 * 1024 * 1024  # a part must fit in one of the channel's frames


def encode(value: object, what: str, kind: bytes) -> Payload:
    """Return the payload for a value. `what` names it, should it be unable to travel."""
    pieces = pack_in_pieces(value, what)
    if len(pieces) == 1:
        return [pieces[0] + kind]
    return [
        part[start : start + _LARGEST_PART]
        for part in _join_the_small([*pieces, kind])
        for start in range(0, len(part), _LARGEST_PART)
    ]


def _join_the_small(pieces: list[bytes]) -> Iterator[bytes]:
    start = 0
    for index, piece in enumerate(pieces):
        if type(piece) is bytes and len(piece) >= _SMALLEST_APART:
            yield b"".join(pieces[start:index])
            yield piece
            start = index + 1
    yield b"".join(pieces[start:])


def kind_of(payload: Payload) -> bytes:
    """Return the kind that it was encoded with."""
    return payload[-1][-1:]


def decode(payload: Payload) -> Any:
    """Return a copy of the value that was encoded."""
    return pickle.loads(payload[0]) if len(payload) == 1 else pickle.load(_Reader(payload))


class _Reader:
    """The parts as one file, for pickle, which asks for exact amounts."""

    def __init__(self, payload: Payload) -> None:
        self._parts = map(io.BytesIO, payload)
        self._part = next(self._parts)

    def read(self, size: int, /) -> bytes:
        data = self._part.read(size)  # the whole of a part is no copy
        while len(data) < size and (part := next(self._parts, None)) is not None:
            self._part = part
            data += part.read(size - len(data))
        return data

    def readinto(self, buffer: memoryview, /) -> int:
        filled = self._part.readinto(buffer)
        while filled < len(buffer) and (part := next(self._parts, None)) is not None:
            self._part = part
            filled += part.readinto(buffer[filled:])
        return filled

    def readline(self) -> bytes:
        raise pickle.UnpicklingError("a binary pickle has no lines")
