"""The stock socket transports, with their common paths in C."""

import asyncio
import contextvars
import socket
from asyncio import selector_events, sslproto
from typing import Any

from .. import _native
from ._tls import SSLProtocol

_StockStream: Any = selector_events._SelectorSocketTransport  # type: ignore[attr-defined]
_StockDatagram: Any = selector_events._SelectorDatagramTransport  # type: ignore[attr-defined]


class SocketTransport(_native.StreamPaths, _StockStream):  # type: ignore[misc]
    """A TCP or Unix connection."""

    _stock_write = _StockStream.write
    _stock_writelines = _StockStream.writelines
    _reading_context: contextvars.Context | None = None

    def _add_reader(self, descriptor: int, callback: object) -> None:
        """Keep one context: the variables of a request that resumes reading are not the next's."""
        if not self.is_reading():
            return
        handle = self._loop._add_reader(descriptor, callback)
        if self._reading_context is None:
            self._reading_context = handle._context
        handle._context = self._reading_context

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        """Hand what is read from now on to another protocol."""
        if type(protocol) is sslproto.SSLProtocol:  # from start_tls(), which names the class
            SSLProtocol.take_over(protocol)
        super().set_protocol(protocol)
        self._reads_into = (
            isinstance(protocol, asyncio.BufferedProtocol) and type(protocol) is not SSLProtocol
        )


class DatagramTransport(_native.DatagramPaths, _StockDatagram):  # type: ignore[misc]
    """A UDP endpoint."""

    _stock_sendto = _StockDatagram.sendto

    def __init__(self, loop: asyncio.AbstractEventLoop, sock: socket.socket, *rest: Any) -> None:
        super().__init__(loop, sock, *rest)
        self._connected = bool(self._extra["peername"])
        self._is_v4 = sock.family == socket.AF_INET
