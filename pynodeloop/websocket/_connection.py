"""An open WebSocket connection over a socket: flow control, pongs and the closing handshake."""

import contextvars
import errno
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Protocol

from .._errors import check_number, coded, invalid_value
from .._native import Framer, Promise, Socket, Timeout, clear_timeout, set_timeout
from . import _closing
from ._closing import ProtocolError

CONNECTING: Final = 0
OPEN: Final = 1
CLOSING: Final = 2
CLOSED: Final = 3

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10

Data = str | bytes | bytearray | memoryview
Callback = Callable[..., object]


def check_amount(value: float, argument: str) -> None:
    """Refuse what is not a size or a duration."""
    if not 0 <= check_number(value, argument) < math.inf:
        raise invalid_value(argument, "finite and not negative", value)


def closed_error() -> OSError:
    """Make the error for sending too late."""
    return coded(BrokenPipeError(errno.EPIPE, "the WebSocket is closing or closed"), "EPIPE")


@dataclass(frozen=True)
class Settings:
    """The options that both ends have. A limit of 0 is no limit."""

    max_payload: int = 100 * 1024 * 1024
    close_timeout: float = 30_000
    auto_pong: bool = True

    def __post_init__(self) -> None:
        check_amount(self.max_payload, "max_payload")
        check_amount(self.close_timeout, "close_timeout")


class Receiver(Protocol):
    """What a `Connection` tells its user, always from the loop and never from within a call."""

    def _on_message(self, data: str | bytes) -> None: ...

    def _on_ping(self, data: bytes) -> None: ...

    def _on_pong(self, data: bytes) -> None: ...

    def _on_violation(self, error: ProtocolError) -> None: ...

    def _on_close(self, code: int, reason: str) -> None:
        """Comes once, and last. The code is the peer's, or 1006 if it sent no close frame."""


class Connection:
    """Takes over a socket whose opening handshake is done. `head` is what was read beyond that.

    The receiver is called in the context in which this was made.
    """

    def __init__(
        self, socket: Socket, head: bytes, receiver: Receiver, settings: Settings, is_client: bool
    ) -> None:
        self.socket = socket
        self.state = OPEN
        self._receiver = receiver
        self._settings = settings
        self._is_client = is_client
        self._holds: set[str] = set()  # the reasons for not reading
        self._congested = False
        self._owed_pong: bytes | None = None
        self._outcome = _closing.ABNORMAL, ""
        self._deadline: Timeout | None = None
        while socket.readable_length:
            head += socket.read()
        limit = min(math.ceil(settings.max_payload), sys.maxsize)
        self._framer = Framer(socket, bytes(head), self, is_client, limit)
        context = contextvars.copy_context()
        socket.on("close", lambda: context.run(self._on_close)).on("drain", self._on_drain)
        socket.set_timeout(0).set_no_delay()

    def send(
        self, opcode: int, data: Data, fin: bool = True, callback: Callback | None = None
    ) -> bool:
        """Send one frame while it is open. False asks the caller to await `drain`."""
        if self._framer.send(opcode, data, fin, callback):
            return True
        self._congested = self.socket.writable_length >= self.socket.writable_high_water_mark
        return False

    def drain(self) -> Promise[None]:
        """Return a promise that there is room to send, which is rejected if that will never be."""
        return self.socket.drain() if self.state == OPEN else Promise.reject(closed_error())

    def close(self, payload: bytes) -> None:
        """Send a close frame, if it is open, and give the peer until the deadline to answer."""
        if self.state == OPEN:
            self.send(CLOSE, payload)
            self._begin_closing()

    def terminate(self) -> None:
        """Close the socket at once."""
        if self.state != CLOSED:
            self._framer.stop()
            self.state = CLOSING
            self.socket.destroy()

    def hold(self, reason: str) -> None:
        """Deliver and read nothing until every reason has been released."""
        self._framer.set_held(True)
        self._holds.add(reason)

    def release(self, reason: str) -> None:
        """Undo `hold`."""
        if reason in self._holds:
            self._framer.set_held(len(self._holds) > 1)
            self._holds.remove(reason)

    def _answer_ping(self, payload: bytes) -> None:
        """RFC 6455 5.5.3: of the pings that cannot be answered yet, only the last need be."""
        self._owed_pong = payload if self._congested else None
        if self.state == OPEN and not self._congested:
            self.send(PONG, payload)

    def _answer_close(self, payload: bytes) -> None:
        try:
            self._outcome = _closing.decode(payload)
        except ProtocolError as error:
            self._fail(error)
        else:
            self._hang_up(payload)

    def _fail(self, error: ProtocolError) -> None:
        self._hang_up(_closing.encode(error.close_code))
        self._receiver._on_violation(error)

    def _begin_closing(self) -> None:
        if self.state == OPEN:
            self.state = CLOSING
            if self._settings.close_timeout:
                self._deadline = set_timeout(self.terminate, self._settings.close_timeout)

    def _hang_up(self, payload: bytes) -> None:
        """Reading goes on to the peer's end, since unread input would make the close a reset."""
        self.close(payload)
        self._framer.stop()
        if self.socket.writable:
            self.socket.end()

    def _on_drain(self) -> None:
        self._congested = False
        if self._owed_pong is not None:
            self._answer_ping(self._owed_pong)
        self.release("congestion")

    def _on_close(self) -> None:
        clear_timeout(self._deadline)
        self.state = CLOSED
        self._receiver._on_close(*self._outcome)

    # The C code calls these four.

    def _on_message(self, data: str | bytes) -> None:
        self._receiver._on_message(data)
        # A client that sends without reading is paused, not buffered. If clients did the same, two
        # ends that both had much to say would wait on each other for ever.
        if self._congested and not self._is_client and self.state == OPEN:
            self.hold("congestion")

    def _on_control(self, opcode: int, payload: bytes) -> None:
        if opcode == CLOSE:
            self._answer_close(payload)
        elif opcode == PONG:
            self._receiver._on_pong(payload)
        else:
            if self._settings.auto_pong:
                self._answer_ping(payload)
            self._receiver._on_ping(payload)

    def _on_fault(self, message: str, close_code: int, code: str) -> None:
        self._fail(ProtocolError(message, close_code, code))

    def _on_end(self) -> None:
        self._begin_closing()
        self.socket.destroy_soon()
