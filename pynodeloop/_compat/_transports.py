"""The stock socket transports, with their common paths in C."""

import asyncio
import collections
import contextvars
import itertools
import os
import socket
from asyncio import selector_events, sslproto
from typing import Any

from .. import _native
from ._tls import SSLProtocol

_StockBase: Any = selector_events._SelectorTransport  # type: ignore[attr-defined]
_StockStream: Any = selector_events._SelectorSocketTransport  # type: ignore[attr-defined]
_StockDatagram: Any = selector_events._SelectorDatagramTransport  # type: ignore[attr-defined]
_set_result_unless_cancelled = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]
_MOST_CHUNKS = os.sysconf("SC_IOV_MAX")


class SocketTransport(_native.StreamPaths, _StockStream):  # type: ignore[misc]
    """A TCP or Unix connection.

    The backlog is ours: from 3.12 the stock one is measured anew at every write, in quadratic time.
    """

    _buffer_factory = collections.deque  # as it is from 3.12
    _backlog_size = 0  # stale while `_buffer` is empty, since the stock code may clear that
    _reading_context: contextvars.Context | None = None

    def __init__(
        self, loop: Any, sock: Any, protocol: Any, waiter: Any, extra: Any, server: Any
    ) -> None:
        _StockBase.__init__(self, loop, sock, protocol, extra, server)
        self._eof, self._empty_waiter = False, None
        if sock.proto == socket.IPPROTO_TCP:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            loop.call_soon(protocol.connection_made, self)
            loop.call_soon(self._add_reader, self._sock_fd, self._read_ready)
            if waiter is not None:
                loop.call_soon(_set_result_unless_cancelled, waiter, None)
        except MemoryError:
            self._closing = True  # or the next socket with its number would be refused
            raise

    def get_write_buffer_size(self) -> int:
        """Return how many bytes wait for the socket."""
        return self._backlog_size if self._buffer else 0

    def _write_unusual(self, data: object) -> None:
        if type(data) is not bytes and isinstance(data, bytes | bytearray | memoryview):
            self.write(bytes(memoryview(data)))
        else:
            _StockStream.write(self, data)  # which refuses it, or drops it

    def _write_joined(self, chunks: tuple[bytes, ...]) -> None:
        self.write(b"".join(chunks))

    def _queue(self, chunks: list[bytes | memoryview]) -> None:
        if not self._buffer:
            self._backlog_size = 0
            self._loop._add_writer(self._sock_fd, self._flush)
        self._buffer.extend(chunks)
        self._backlog_size += sum(map(len, chunks))
        self._maybe_pause_protocol()

    def _flush(self) -> None:
        try:
            sent = self._sock.sendmsg(
                itertools.islice(self._buffer, _MOST_CHUNKS), (), socket.MSG_NOSIGNAL
            )
        except BlockingIOError:
            return
        except OSError as error:
            self._fatal_error(error, "Fatal write error on socket transport")
            if self._empty_waiter is not None:
                self._empty_waiter.set_exception(error)
            return
        self._backlog_size -= sent
        while sent > 0:
            chunk = self._buffer.popleft()
            sent -= len(chunk)
            if sent < 0:
                self._buffer.appendleft(memoryview(chunk)[sent:])
        self._maybe_resume_protocol()
        if not self._buffer:
            self._drained()

    def _drained(self) -> None:
        self._loop._remove_writer(self._sock_fd)
        if self._empty_waiter is not None:
            self._empty_waiter.set_result(None)
        if self._conn_lost:  # resume_writing() has closed it
            return
        if self._closing:
            self._conn_lost += 1
            self._call_connection_lost(None)
        elif self._eof:
            self._sock.shutdown(socket.SHUT_WR)

    def _add_reader(self, descriptor: int, callback: object) -> None:
        """Keep one context: the variables of a request that resumes reading are not the next's."""
        if self._closing or self._paused:
            return
        try:
            handle = self._loop._add_reader(descriptor, callback)
        except (OSError, MemoryError) as error:
            self._force_close(error)  # or it would stay open, and never be read
            raise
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
