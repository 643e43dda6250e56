"""Which transports the loop makes, and the `sock_*` calls that programs repeat."""

import asyncio
import socket
import weakref
from typing import Any

from ._callbacks import CallbackLoop
from ._tls import SSLProtocol
from ._transports import DatagramTransport, SocketTransport

IP_FAMILIES = (socket.AF_INET, socket.AF_INET6)
_SURELY_FITS = 256 * 1024  # in the buffer that C reads to, which would cut a longer datagram short


class _Transports(weakref.WeakValueDictionary[int, Any]):
    """Descriptors are used again, so a dead entry can wait to be replaced."""

    data: dict[int, weakref.ref[Any]]

    def __setitem__(self, descriptor: int, transport: Any) -> None:
        self.data[descriptor] = weakref.ref(transport)

    def __len__(self) -> int:
        return sum(1 for _ in self.values())


class SocketLoop(CallbackLoop):
    """C reads and writes a plain socket by its descriptor. A subclass keeps its own methods."""

    def __init__(self) -> None:
        super().__init__()
        self._transports = _Transports()

    def _make_socket_transport(
        self, sock: Any, protocol: Any, waiter: Any = None, *, extra: Any = None, server: Any = None
    ) -> Any:
        if type(sock) is socket.socket:
            return SocketTransport(self, sock, protocol, waiter, extra, server)
        return super()._make_socket_transport(sock, protocol, waiter, extra=extra, server=server)  # type: ignore[misc]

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
        if type(sock) is socket.socket and sock.family in IP_FAMILIES:
            return DatagramTransport(self, sock, protocol, address, waiter, extra)
        return super()._make_datagram_transport(sock, protocol, address, waiter, extra)  # type: ignore[misc]

    async def sock_recv(self, sock: socket.socket, n: int) -> bytes:
        """Receive at most `n` bytes. Cancelling it loses none."""
        if (
            type(sock) is not socket.socket
            or self._debug
            or (n > _SURELY_FITS and sock.type != socket.SOCK_STREAM)
        ):
            return await super().sock_recv(sock, n)
        while (data := self._receive(sock, n)) is None:
            descriptor = sock.fileno()
            readable = self._wait_for(descriptor, False)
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
            readable = self._wait_for(descriptor, False)
            try:
                await readable
            except BaseException:
                self._stop_waiting(descriptor, readable)
                raise

    def _wait_for(self, descriptor: int, to_write: bool) -> asyncio.Future[None]:
        known = self._transports.data.get(descriptor)  # a miss in the weak dictionary is slow
        if known is not None and known() is not None:
            self._ensure_fd_no_transport(descriptor)
        return self._when_ready(descriptor, to_write)

    def _stop_waiting(self, descriptor: int, ready: asyncio.Future[None]) -> None:
        for _, _, reader, writer in self._watched(descriptor):
            if reader is ready:
                self._remove_reader(descriptor)
            elif writer is ready:
                self._remove_writer(descriptor)
