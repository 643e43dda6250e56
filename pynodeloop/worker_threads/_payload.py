"""What a worker and its parent say to each other: a pickle, and then one byte for its kind.

A payload is a list of parts, and most have one. Otherwise large bytes and text come first, each
the very object that was sent or will be received. The pickle's parts follow, and the last part
holds the persistent ids of those objects, and the kind.
"""

import io
import marshal
import pickle
from collections.abc import Iterator
from typing import Any

from .._shipping import pack_in_pieces

Payload = list[Any]

MESSAGE, ONLINE, FAILURE, JOB, RESULT = b"M", b"O", b"F", b"J", b"R"

_SMALLEST_UNJOINED = 256 * 1024
_LARGEST_PART = 128 * 1024 * 1024  # a part must fit in one of the channel's frames


def encode(value: object, what: str, kind: bytes) -> Payload:
    """Return the payload for a value. `what` names it, should it be unable to travel."""
    pieces, apart = pack_in_pieces(value, what, True)
    if len(pieces) == 1 and not apart:
        return [pieces[0] + kind]
    parts = [
        part[start : start + _LARGEST_PART]
        for part in _join_the_small(pieces)
        for start in range(0, len(part), _LARGEST_PART)
    ]
    return [*apart.values(), *parts, marshal.dumps(list(apart)) + kind]


def _join_the_small(pieces: list[bytes]) -> Iterator[bytes]:
    start = 0
    for index, piece in enumerate(pieces):
        if type(piece) is bytes and len(piece) >= _SMALLEST_UNJOINED:
            yield b"".join(pieces[start:index])
            yield piece
            start = index + 1
    yield b"".join(pieces[start:])


def kind_of(payload: Payload) -> bytes:
    """Return the kind that it was encoded with."""
    kind: bytes = payload[-1][-1:]
    return kind


def decode(payload: Payload) -> Any:
    """Return a copy of the value that was encoded."""
    if len(payload) == 1:
        return pickle.loads(payload[0])
    ids = marshal.loads(payload[-1])
    return _Unpickler(payload[len(ids) : -1], dict(zip(ids, payload, strict=False))).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, parts: Payload, apart: dict[int, object]) -> None:
        super().__init__(_Reader(parts))
        self._apart = apart

    def persistent_load(self, pid: int) -> object:
        return self._apart[pid]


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
