"""asyncio's TLS layer, with short paths for an established connection and no buffer of its own.

The user's `SSLContext` is driven only through `wrap_bio`: Python may embed another OpenSSL than
the extension's. Handshakes, flow control and shutdown are the stock code's.
"""

import contextvars
import ssl
from asyncio import sslproto
from typing import Any

_stock: Any = sslproto
_StockProtocol: Any = _stock.SSLProtocol
_StockTransport: Any = _stock._SSLProtocolTransport
_ESTABLISHED = _stock.SSLProtocolState.WRAPPED
_AGAIN = (ssl.SSLWantReadError, ssl.SSLSyscallError)
_RECORD = 16384  # the most plain text in one record, so a read leaves none behind in OpenSSL
_FAILED = "Fatal error on SSL protocol"


class SSLTransport(_StockTransport):  # type: ignore[misc]
    """What the application writes to."""

    def write(self, data: bytes | bytearray | memoryview) -> None:
        """Encrypt the bytes and send them now, and queue what the socket does not take."""
        tls = self._ssl_protocol
        if (
            type(data) is not bytes
            or not data
            or tls is None
            or tls._state is not _ESTABLISHED
            or tls._write_backlog
            or tls._ssl_writing_paused
            or tls._app_writing_paused
            or not tls._outgoing_high_water
        ):
            super().write(data)
            return
        try:
            try:
                count = tls._session.write(data)
            except _AGAIN:
                count = 0
            tls._transport.write(tls._outgoing.read())
        except Exception as error:
            tls._fatal_error(error, _FAILED)
            return
        if count < len(data):
            super().write(data[count:])


class SSLProtocol(_StockProtocol):  # type: ignore[misc]
    """What the socket's transport feeds."""

    max_size = _RECORD

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._shorten_paths()

    @classmethod
    def take_over(cls, protocol: Any) -> None:
        """Make one of these out of the stock protocol that `start_tls` has made, and holds."""
        protocol.__class__ = cls
        protocol._shorten_paths()

    def _shorten_paths(self) -> None:
        self._ssl_buffer = self._ssl_buffer_view = b""  # get_buffer() would make another
        # A context may name a class of its own, whose methods must then be called.
        is_plain = type(self._sslobj) is ssl.SSLObject
        self._session = self._sslobj._sslobj if is_plain else self._sslobj
        self._reading_context = contextvars.copy_context()
        if self._app_transport is not None:  # the stock constructor has made it, naming its class
            self._app_transport.__class__ = SSLTransport

    def _resume_reading(self) -> None:
        """The read that this schedules must not see the caller's variables."""
        self._reading_context.copy().run(super()._resume_reading)

    def data_received(self, data: bytes) -> None:
        """Decrypt what has come, and hand it to the application."""
        incoming = self._incoming
        incoming.write(data)
        if (
            self._state is not _ESTABLISHED
            or self._app_reading_paused
            or self._ssl_reading_paused
            or self._app_protocol_is_buffer
            or self._write_backlog
        ):
            self.buffer_updated(0)
            return
        try:
            self._do_read__copied()
            if self._outgoing.pending:
                self._process_outgoing()
        except Exception as error:
            self._fatal_error(error, _FAILED)

    def _do_read__copied(self) -> None:
        """Stop when the input is used up: asking once more would cost an exception."""
        session, incoming, chunks, ended = self._session, self._incoming, [], False
        try:
            while chunk := session.read(_RECORD):
                chunks.append(chunk)
                if not incoming.pending and not session.pending():
                    break
            else:
                ended = True
        except _AGAIN:
            pass
        if chunks:
            self._app_protocol.data_received(b"".join(chunks))
        if ended:
            self._call_eof_received()
            self._start_shutdown()
