"""The stock socket transports, with their common paths in C."""

import asyncio
import contextvars
import socket
from asyncio import selector_events, sslproto
from typing import Any

from .. import _native
from ._tls import SSLProtocol

_StockBase: Any = selector_events._SelectorTransport  # type: ignore[attr-defined]
_StockStream: Any = selector_events._SelectorSocketTransport  # type: ignore[attr-defined]
_StockDatagram: Any = selector_events._SelectorDatagramTransport  # type: ignore[attr-defined]


class _Numeric(socket.socket):
    """A socket whose family and type are numbers, where the base class looks up an enum."""

    __slots__ = ()
    family: Any = socket.SocketType.family
    type: Any = socket.SocketType.type


def open_transport(loop: object, sock: Any, *rest: object) -> "SocketTransport":
    """Make a `SocketTransport`. A third of that would go on the enums, to decide on TCP_NODELAY."""
    usual = type(sock)
    if usual is not _Numeric.__base__ or not isinstance(sock, socket.SocketType):  # as under gevent
        return SocketTransport(loop, sock, *rest)
    sock.__class__ = _Numeric
    try:
        return SocketTransport(loop, sock, *rest)
    finally:
        sock.__class__ = usual


class SocketTransport(_native.StreamPaths, _StockStream):  # type: ignore[misc]
    """A TCP or Unix connection."""

    _stock_write = _StockStream.write
    _stock_writelines = _StockStream.writelines
    _reading_context: contextvars.Context | None = None

    def _queue(self, chunks: list[bytes | memoryview]) -> None:
        if len(chunks) == 1:
            self._stock_write(chunks[0])
        else:
            self._stock_writelines(chunks)
            self._maybe_pause_protocol()  # early releases of 3.12 and 3.13 forget to

    def _add_reader(self, descriptor: int, callback: object) -> None:
        """Keep one context: the variables of a request that resumes reading are not the next's."""
        if self._closing or self._paused:
            return
        handle = self._loop._add_reader(descriptor, callback)
        if self._reading_context is None:
            self._reading_context = handle._context
        handle._context = self._reading_context

    def set_protocol(self, protocol: asyncio.BaseProtocol) -> None:
        """Hand what is read from now on to another protocol."""
        if type(protocol) is sslproto.SSLProtocol:  # from start_tls(), which names the class
            SSLProtocol.take_over(protocol)
        # Its subclass would add a bound method that C has no use for, and with it a cycle.
        _StockBase.set_protocol(self, protocol)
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
