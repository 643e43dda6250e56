"""WebSocket: events and awaits over a `Connection`."""

import errno
from collections.abc import AsyncIterator, Generator, Iterable
from typing import Any, Final, Self

from .. import _native
from .._errors import coded
from .._native import EventEmitter, IncomingMessage, Promise, Socket, next_tick
from . import _closing, _connection
from ._connection import (
    BINARY,
    PING,
    PONG,
    TEXT,
    Callback,
    Connection,
    Data,
    Settings,
    closed_error,
)
from ._inbox import Inbox
from ._opening import Opening


class WebSocket(EventEmitter):
    """One end of a connection. Calling the class connects to a `ws://` or `wss://` URL.

    It emits `"open"`, `"message"`, `"ping"`, `"pong"`, `"error"` and `"close"`. Awaiting it waits
    until it is open, or after `close()` until it has closed. Other options go to `http.request`.
    """

    CONNECTING: Final = _connection.CONNECTING
    OPEN: Final = _connection.OPEN
    CLOSING: Final = _connection.CLOSING
    CLOSED: Final = _connection.CLOSED

    def __init__(
        self,
        url: str,
        protocols: str | Iterable[str] = (),
        *,
        max_payload: int = Settings.max_payload,
        close_timeout: float = Settings.close_timeout,
        auto_pong: bool = Settings.auto_pong,
        **options: Any,
    ) -> None:
        self._set_up(Settings(max_payload, close_timeout, auto_pong), str(url))
        self._opening: Opening | None = Opening(self, str(url), protocols, **options)

    def _set_up(self, settings: Settings, url: str | None) -> None:
        self.url = url
        """What a client connects to."""
        self.protocol = ""
        """The subprotocol that was agreed, or an empty string."""
        self.close_code: int | None = None
        """The code of the `"close"` event, and None until then."""
        self.close_reason = ""
        """The reason that the peer gave for closing."""
        self._settings = settings
        self._connection: Connection | None = None
        self._inbox = Inbox(self)
        self._error: BaseException | None = None
        self._close_called = False
        self._reports_by_raising = False
        self._waiters: list[_native.Deferred] = []

    @property
    def ready_state(self) -> int:
        """`CONNECTING`, `OPEN`, `CLOSING` or `CLOSED`."""
        if self._connection is not None:
            return self._connection.state
        if self.close_code is not None:
            return self.CLOSED
        return self.CLOSING if self._close_called else self.CONNECTING

    @property
    def buffered_amount(self) -> int:
        """How many bytes have been sent and not yet taken by the system."""
        return 0 if self._connection is None else self._connection.socket.writable_length

    @property
    def is_paused(self) -> bool:
        """Whether `pause()` is in force."""
        return self._inbox.paused

    def send(
        self,
        data: Data,
        callback: Callback | None = None,
        *,
        binary: bool | None = None,
        fin: bool = True,
    ) -> bool:
        """Send a str as text, or any buffer as binary. False asks for `await ws.drain()`.

        `callback(err)` is called once the system has taken it. `fin=False` sends a fragment.
        """
        connection = self._connection
        if connection is None or connection.state != _connection.OPEN:
            return self._refuse(callback)
        is_text = isinstance(data, str) if binary is None else not binary
        return connection.send(TEXT if is_text else BINARY, data, fin, callback)

    def ping(self, data: Data = b"", callback: Callback | None = None) -> bool:
        """Send a ping of at most 125 bytes, which the peer answers with a pong."""
        return self._send_control(PING, data, callback)

    def pong(self, data: Data = b"", callback: Callback | None = None) -> bool:
        """Send a pong. Pings are answered without this, unless `auto_pong` is off."""
        return self._send_control(PONG, data, callback)

    def drain(self) -> Promise[None]:
        """Return a promise that there is room to send. Once it is closing, that is rejected."""
        if self._connection is not None:
            return self._connection.drain()
        self._check_not_connecting()
        return Promise.reject(closed_error())

    def pause(self) -> Self:
        """Stop reading and emitting, which in time makes the peer wait."""
        self._inbox.paused = True
        if self._connection is not None:
            self._connection.hold("pause")
        return self

    def resume(self) -> Self:
        """Undo `pause()`."""
        self._inbox.paused = False
        if self._connection is not None:
            self._connection.release("pause")
            next_tick(self._inbox.review)
        return self

    def close(self, code: int | None = None, reason: str = "") -> Self:
        """Begin the closing handshake, which the peer has `close_timeout` to finish."""
        payload = _closing.encode(code, reason)
        if self._connection is None:
            return self.terminate()
        self._close_called = True
        self._connection.close(payload)
        self._inbox.note_closing()
        return self

    def terminate(self) -> Self:
        """Close the socket at once, dropping what has not gone out."""
        self._close_called = True
        if self._connection is not None:
            self._connection.terminate()
        elif self._opening is not None:
            self._opening.abort()
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        self._reports_by_raising = True
        wants_open = not self._close_called
        while self.close_code is None and (self._connection is None or not wants_open):
            waiter = Promise.with_resolvers()
            self._waiters.append(waiter)
            yield from waiter.promise.__await__()
        if wants_open and self._connection is None:
            raise self._error or closed_error()
        return self

    def __aiter__(self) -> AsyncIterator[str | bytes]:
        self._reports_by_raising = True
        return self._inbox.read()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        failed = error_type is not None and issubclass(error_type, Exception)
        self._leave(_closing.INTERNAL_ERROR if failed else _closing.NORMAL)

    async def __aenter__(self) -> Self:
        try:
            return await self
        except BaseException:
            self.terminate()
            raise

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.__exit__(error_type)
        # A task that is being cancelled must not wait on the peer.
        if error_type is None or issubclass(error_type, Exception):
            await self
        else:
            self.terminate()

    def _leave(self, code: int) -> None:
        """Close it for good: nothing may keep the peer's answer from being read."""
        self._inbox.note_closing(abandoned=True)
        self.close(code).resume()

    def _check_not_connecting(self) -> None:
        if self.ready_state == self.CONNECTING:
            message = "the WebSocket is not open yet: await it, or listen for 'open'"
            raise coded(RuntimeError(message), "ERR_INVALID_STATE")

    def _refuse(self, callback: Callback | None) -> bool:
        self._check_not_connecting()
        if callback is not None:
            _native.check_callback(callback, "callback", 1, "(err)")
            next_tick(_native.run_error_first, callback, closed_error())
        return False

    def _send_control(self, opcode: int, data: Data, callback: Callback | None) -> bool:
        if self._connection is None or self.ready_state != self.OPEN:
            return self._refuse(callback)
        return self._connection.send(opcode, data, True, callback)

    def _wake_waiters(self) -> None:
        while self._waiters:
            self._waiters.pop(0).resolve()

    def _attach(self, socket: Socket, head: bytes, protocol: str) -> None:
        self.protocol = protocol
        self._connection = Connection(socket, head, self, self._settings, self.url is not None)
        self._inbox.connection = self._connection
        if self._inbox.paused:
            self.pause()

    def _report(self, error: BaseException) -> None:
        """A program that awaits or iterates gets its errors there, and needs no listener."""
        self._error = error
        if self.listener_count("error") or not self._reports_by_raising:
            self.emit("error", error)

    # An Opening calls these three.

    def _on_upgrade(self, response: IncomingMessage) -> None:
        self.emit("upgrade", response)

    def _on_open(self, socket: Socket, head: bytes, protocol: str) -> None:
        self._opening = None
        self._attach(socket, head, protocol)
        self._wake_waiters()
        self.emit("open")

    def _on_failure(self, error: BaseException | None) -> None:
        self._opening = None
        try:
            if error is not None:
                self._report(error)
        finally:
            self._on_close(_closing.ABNORMAL, "")

    # A Connection calls the next five.

    def _on_message(self, data: str | bytes) -> None:
        self._inbox.put(data)

    def _on_ping(self, data: bytes) -> None:
        self.emit("ping", data)

    def _on_pong(self, data: bytes) -> None:
        self.emit("pong", data)

    def _on_violation(self, error: _closing.ProtocolError) -> None:
        self._report(error)

    def _on_close(self, code: int, reason: str) -> None:
        self.close_code, self.close_reason = code, reason
        if code == _closing.ABNORMAL and self._error is None and not self._close_called:
            message = "the WebSocket was cut off without a close frame"
            self._error = coded(ConnectionResetError(errno.ECONNRESET, message), "ECONNRESET")
        self._inbox.end(self._error)
        self._wake_waiters()
        self.emit("close", code, reason)
