"""The ends of the socket between a worker and its parent.

Each part of a payload is a frame, and all but the last are marked as internal.
"""

import os
import sys
import threading
from collections.abc import Callable
from itertools import repeat

from .. import _ipc, _native
from .._native import EventEmitter
from ._payload import MESSAGE, Payload, decode, kind_of


class Link(_ipc.Channel):
    """An end on a loop. It emits `"message"` on its owner, and hands `on_other` the other kinds."""

    def __init__(
        self,
        owner: EventEmitter,
        descriptor: int,
        on_other: Callable[[Payload], object],
        on_closed: Callable[[], object],
    ) -> None:
        super().__init__(owner, descriptor, "advanced", on_closed)
        self._decode = decode  # the channel holds a payload without looking into it
        self._on_other = on_other
        self._parts: Payload = []
        self._room = sys.maxsize  # results and errors come behind the messages that nobody hears

    def post(self, payload: Payload) -> bool:
        """Send a payload without waiting. False if the other end has gone."""
        try:
            for part in payload[:-1]:
                self._native.send(part, True)
            self._native.send(payload[-1], False)
        except ConnectionError:
            return False
        except BaseException:
            if len(payload) > 1:  # the next payload would be taken for the rest of this one
                self._native.end()
            raise
        return True

    def _receive(self, payload: object, is_internal: bool) -> None:
        parts = self._parts
        parts.append(payload)
        if is_internal:
            return
        self._parts = []
        if kind_of(parts) == MESSAGE:
            super()._receive(parts, False)
        else:
            self._on_other(parts)


class BlockingLink:
    """The worker's end, for when it cannot count on its loop. Any thread may post."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._lock = threading.Lock()

    def post(self, payload: Payload) -> None:
        """Send a payload, and wait until the kernel has it. A parent that has gone is no error."""
        with self._lock:
            if self.descriptor < 0:
                return
            try:
                if len(payload) == 1:
                    _native.write_frame(self.descriptor, payload[0], False)
                else:
                    # No bytecode may run between the frames, since a signal's handler could raise.
                    has_more = [True] * (len(payload) - 1) + [False]
                    list(map(_native.write_frame, repeat(self.descriptor), payload, has_more))
            except ConnectionError:
                pass

    def receive(self) -> Payload | None:
        """Wait for a payload. None once the parent has closed its end."""
        parts, has_more = [], True
        try:
            while has_more:
                part, has_more = _native.read_frame(self.descriptor)
                parts.append(part)
        except ConnectionError:
            return None
        return parts

    def close(self) -> None:
        """Close the descriptor. A thread that the worker has left behind may still post."""
        with self._lock:
            os.close(self.descriptor)
            self.descriptor = -1
