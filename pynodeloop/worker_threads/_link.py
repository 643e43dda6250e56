"""The ends of the socket between a worker and its parent.

Each part of a payload is a frame, and all but the last are marked as internal.
"""

import os
import sys
import threading
from collections.abc import Callable
from itertools import repeat
from typing import Any

from .. import _ipc, _native
from .._native import EventEmitter
from ._payload import MESSAGE, Payload, decode, kind_of


def _send_parts(send: Callable[[Any, Any, bool], object], end: object, payload: Payload) -> None:
    if len(payload) == 1:
        send(end, payload[0], False)
    else:  # with no bytecode between the frames, where a signal's handler could raise
        list(map(send, repeat(end), payload, [True] * (len(payload) - 1) + [False]))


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
            _send_parts(_native.Channel.send, self._native, payload)
        except ConnectionError:
            return False
        except Exception:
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
                _send_parts(_native.write_frame, self.descriptor, payload)
            except ConnectionError:
                return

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
