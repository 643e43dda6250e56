"""Which transports the loop makes, and the `sock_*` calls that programs repeat."""

import asyncio
import socket
from typing import Any

from ._callbacks import CallbackLoop
from ._tls import SSLProtocol
from ._transports import DatagramTransport, SocketTransport

_IP = (socket.AF_INET, socket.AF_INET6)


class SocketLoop(CallbackLoop):
    """C reads and writes a plain socket by its descriptor. A subclass keeps its own methods."""

    def _make_socket_transport(
        self, sock: Any, protocol: Any, waiter: Any = None, **options: Any
    ) -> Any:
        if type(sock) is socket.socket:
            return SocketTransport(self, sock, protocol, waiter, **options)
        return super()._make_socket_transport(sock, protocol, waiter, **options)  # type: ignore[misc]

    def _make_ssl_transport(
        self,
        rawsock: Any,
        protocol: Any,
        sslcontext: Any,
        waiter: Any = None,
        *,
        extra: Any = None,
        server: Any = None,
        **options: Any,
    ) -> Any:
        tls = SSLProtocol(self, protocol, sslcontext, waiter, **options)
        self._make_socket_transport(rawsock, tls, extra=extra, server=server)
        return tls._app_transport

    def _make_datagram_transport(
        self, sock: Any, protocol: Any, address: Any = None, waiter: Any = None, extra: Any = None
    ) -> Any:
        if type(sock) is socket.socket and sock.family in _IP:
            return DatagramTransport(self, sock, protocol, address, waiter, extra)
        return super()._make_datagram_transport(sock, protocol, address, waiter, extra)  # type: ignore[misc]

    async def sock_recv(self, sock: socket.socket, n: int) -> bytes:
        """Receive at most `n` bytes. Cancelling it loses none."""
        if type(sock) is not socket.socket or self._debug:
            return await super().sock_recv(sock, n)
        while (data := self._receive(sock, n)) is None:
            descriptor = sock.fileno()
            readable = self._when_readable(descriptor)
            try:
                await readable
            except BaseException:
                self._stop_waiting(descriptor, readable)
                raise
        return data

    async def sock_recv_into(self, sock: socket.socket, buf: Any) -> int:
        """Receive into a buffer, and return how many bytes came."""
        if type(sock) is not socket.socket or self._debug:
            return await super().sock_recv_into(sock, buf)
        while True:
            try:
                return sock.recv_into(buf)
            except BlockingIOError:
                descriptor = sock.fileno()
            readable = self._when_readable(descriptor)
            try:
                await readable
            except BaseException:
                self._stop_waiting(descriptor, readable)
                raise

    def _when_readable(self, descriptor: int) -> asyncio.Future[None]:
        if descriptor in self._transports.data:  # a miss in the weak dictionary itself is slow
            self._ensure_fd_no_transport(descriptor)
        return self._when_ready(descriptor, False)

    def _stop_waiting(self, descriptor: int, readable: asyncio.Future[None]) -> None:
        if any(reader is readable for _, _, reader, _ in self._watched(descriptor)):
            self._remove_reader(descriptor)
