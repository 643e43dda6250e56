"""The message channel between a parent and its child. Both ends are the same class."""

import contextvars
import errno
import os
import sys
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self

from . import _native
from ._errors import coded, invalid_value
from ._native import EventEmitter, next_tick

VARIABLE = "PYNODELOOP_CHANNEL"

_HIGH_WATER_MARK = 128 * 1024
_UNHEARD_LIMIT = 16 * 1024 * 1024
_BAD_INPUT = {
    errno.EPROTO: "the other process wrote something that is no message to the channel",
    errno.EMSGSIZE: "the other process began a message that is over the limit",
}

Callback = Callable[..., object]


class _Serializer(NamedTuple):
    encode: Callable[[Any], bytes]
    decode: Callable[[Any], Any]


def _make_serializer(name: str) -> _Serializer:
    if name == "advanced":
        import pickle

        return _Serializer(pickle.dumps, pickle.loads)
    import json

    refuse = json.JSONEncoder().default
    decode = json.JSONDecoder().decode  # json.loads would guess the encoding of every message
    return _Serializer(
        lambda value: _native.json_write(value, refuse, True), lambda data: decode(data.decode())
    )


def check_serialization(name: str) -> None:
    """Refuse a `serialization` argument that names none."""
    if name not in ("json", "advanced"):
        raise invalid_value("serialization", "'json' or 'advanced'", name)


def describe_end(descriptor: int, place: int, serialization: str) -> str:
    """Return the value of `VARIABLE` for a child that will have `descriptor` as number `place`."""
    return f"{place}:{os.fstat(descriptor).st_ino}:{serialization}"


def claim_end(variable: str = VARIABLE) -> tuple[int, str] | None:
    """Return the descriptor and serialization given to this process, and hide both from others."""
    try:
        place, inode, serialization = os.environ.pop(variable, "").split(":")
        # A process in between may have passed the variable on, and not the descriptor.
        if os.fstat(int(place)).st_ino != int(inode):
            return None
    except (ValueError, OverflowError, OSError):
        return None
    os.set_inheritable(int(place), False)
    return int(place), serialization


def closed_error() -> OSError:
    """Make the error for a message that a closed channel cannot carry."""
    error = BrokenPipeError(errno.EPIPE, "the message channel is closed")
    return coded(error, "ERR_IPC_CHANNEL_CLOSED")


class Channel:
    """Carries messages, and emits `"message"`, `"disconnect"` and `"error"` on its owner."""

    def __init__(
        self,
        owner: EventEmitter,
        descriptor: int,
        serialization: str,
        on_closed: Callable[[], object] = lambda: None,
    ) -> None:
        self.connected = True
        """Whether messages can still be sent."""
        self._owner = owner
        self._encode, self._decode = _make_serializer(serialization)
        self._on_closed = on_closed
        self._unheard: deque[object] = deque()
        self._room = _UNHEARD_LIMIT
        self._callbacks: deque[tuple[int, contextvars.Context, Callback]] = deque()
        self._native = _native.Channel(descriptor, self._receive, self._confirm, self._closed)

    def ref(self) -> Self:
        """Keep the loop alive while the channel is open."""
        self._native.set_referenced(True)
        return self

    def unref(self) -> Self:
        """Let the loop end while it is open, once all messages have been sent."""
        self._native.set_referenced(False)
        return self

    def send(self, message: object, callback: Callback | None = None) -> bool:
        """Send a message, and say whether more is welcome.

        `callback(err)` follows once the kernel has it.
        """
        return self._send(message, callback, internal=False)

    def _send(self, message: object, callback: Callback | None = None, *, internal: bool) -> bool:
        """An `internal` message is emitted as `"internalMessage"`, and waits for no listener."""
        if callback is not None:
            _native.check_callback(callback, "callback", 1, "(err)")
        payload = self._encode(message)
        if not self.connected:
            return self._fail(closed_error(), callback)
        try:
            unsent = self._native.send(payload, internal)
        except OSError as error:
            return self._fail(error, callback)
        if callback is not None:
            self._callbacks.append((self._native.accepted, contextvars.copy_context(), callback))
            self._confirm()
        return unsent < _HIGH_WATER_MARK

    def disconnect(self) -> None:
        """Close the channel, after the messages that have been sent."""
        if self.connected:
            self._native.end()
            self.connected = False
        else:
            error = RuntimeError("the message channel is disconnected already")
            self._owner.emit("error", coded(error, "ERR_IPC_DISCONNECTED"))

    def _fail(self, error: OSError, callback: Callback | None) -> bool:
        if callback is None:
            next_tick(self._owner.emit, "error", error)
        else:
            next_tick(_native.run_error_first, callback, error)
        return False

    def _confirm(self, error: OSError | None = None) -> None:
        """Call back for the messages that have been written, or with `error` for all."""
        while self._callbacks and (error or self._callbacks[0][0] <= self._native.written):
            _, context, callback = self._callbacks.popleft()
            context.run(next_tick, _native.run_error_first, callback, error)

    def _receive(self, payload: object, is_internal: bool) -> None:
        if is_internal:
            self._emit("internalMessage", payload)
        elif self._unheard or not self._owner.listener_count("message"):
            self._hold(payload)
        else:
            self._emit("message", payload)

    def _emit(self, event: str, payload: object) -> None:
        try:
            message = self._decode(payload)
        except Exception as error:
            error.add_note("while decoding a message from another process")
            self._owner.emit("error", error)
        else:
            self._owner.emit(event, message)

    def _hold(self, payload: object) -> None:
        self._unheard.append(payload)
        if len(self._unheard) == 1:
            self._watch_for_listener()
        self._add_room(-sys.getsizeof(payload))

    def _watch_for_listener(self) -> None:
        if self._unheard and self._on_new_listener not in self._owner.listeners("newListener"):
            self._owner.on("newListener", self._on_new_listener)

    def _on_new_listener(self, event: Hashable) -> None:
        if event == "message":
            next_tick(self._release)

    def _release(self) -> None:
        """Emit one held message a tick, so that a listener's error does not strand the rest."""
        if not self._unheard or not self._owner.listener_count("message"):
            return
        payload = self._unheard.popleft()
        if self._unheard:
            next_tick(self._release)
        else:
            self._owner.off("newListener", self._on_new_listener)
        self._add_room(sys.getsizeof(payload))
        self._emit("message", payload)

    def _add_room(self, size: int) -> None:
        self._room += size
        self._native.set_reading(self._room > 0)

    def _read_to_end(self) -> None:
        """The peer has exited, so no more is to come than the kernel holds."""
        self._add_room(_UNHEARD_LIMIT - min(self._room, 0))

    def _closed(self, error: OSError | None) -> None:
        self.connected = False
        self._confirm()
        self._confirm(closed_error())
        # A reset only says that the peer left some of our messages unread.
        if error is not None and error.errno != errno.ECONNRESET:
            error.strerror = _BAD_INPUT.get(error.errno or 0, error.strerror)
            next_tick(self._owner.emit, "error", error)
        next_tick(self._owner.emit, "disconnect")
        next_tick(self._on_closed)
