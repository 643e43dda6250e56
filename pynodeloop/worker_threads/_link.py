"""What a worker and its parent say to each other: a pickle, and then one byte for its kind.

A payload that is too large for one frame is cut up, and all frames but its last are internal.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator

from .. import _ipc, _native
from .._native import EventEmitter

MESSAGE, ONLINE, FAILURE, RESULT = b"M", b"O", b"F", b"R"

_LARGEST_FRAME = 64 * 1024 * 1024


def _split(payload: bytes) -> Iterator[tuple[bytes, bool]]:
    for start in range(0, len(payload), _LARGEST_FRAME):
        end = start + _LARGEST_FRAME
        yield payload[start:end], end < len(payload)


class Link(_ipc.Channel):
    """An end on a loop. It emits `"message"` on its owner, and hands `on_other` the other kinds."""

    def __init__(
        self,
        owner: EventEmitter,
        descriptor: int,
        on_other: Callable[[bytes], object],
        on_closed: Callable[[], object],
    ) -> None:
        super().__init__(owner, descriptor, "advanced", on_closed)
        self._on_other = on_other
        self._parts: list[bytes] = []
        self._room = sys.maxsize  # results and errors come behind the messages that nobody hears

    def post(self, payload: bytes) -> bool:
        """Send a payload without waiting. False if the other end has gone."""
        try:
            if len(payload) <= _LARGEST_FRAME:
                self._native.send(payload, False)
            else:
                for frame in _split(payload):
                    self._native.send(*frame)
        except (BrokenPipeError, ConnectionResetError):
            return False
        return True

    def _receive(self, payload: bytes, is_internal: bool) -> None:
        if is_internal or self._parts:
            self._parts.append(payload)
            if is_internal:
                return
            payload, self._parts = b"".join(self._parts), []
        if payload[-1:] == MESSAGE:
            super()._receive(payload, False)
        else:
            self._on_other(payload)


class BlockingLink:
    """The worker's end, for when it cannot count on its loop. Any thread may post."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._lock = threading.Lock()

    def post(self, payload: bytes) -> None:
        """Send a payload, and wait until the kernel has it. A parent that has gone is no error."""
        with self._lock:
            if self.descriptor < 0:
                return
            try:
                if len(payload) <= _LARGEST_FRAME:
                    _native.write_frame(self.descriptor, payload, False)
                else:
                    for frame in _split(payload):
                        _native.write_frame(self.descriptor, *frame)
            except (BrokenPipeError, ConnectionResetError):
                pass

    def close(self) -> None:
        """Close the descriptor. A thread that the worker has left behind may still post."""
        with self._lock:
            os.close(self.descriptor)
            self.descriptor = -1

    def receive(self) -> bytes | None:
        """Wait for a payload. None once the parent has closed its end."""
        parts, has_more = [], True
        try:
            while has_more:
                part, has_more = _native.read_frame(self.descriptor)
                parts.append(part)
        except (BrokenPipeError, ConnectionResetError):
            return None
        return b"".join(parts)
