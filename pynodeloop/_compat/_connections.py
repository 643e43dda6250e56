"""Short ways to accept and to make a plain TCP connection. All else is the stock loop's."""

import asyncio
import contextvars
import errno
import os
import socket
from typing import Any

from ._sockets import IP_FAMILIES, SocketLoop
from ._transports import SocketTransport

_NONBLOCKING_STREAM = socket.SOCK_STREAM | socket.SOCK_NONBLOCK
_IPV4_OR_ANY = (socket.AF_UNSPEC, socket.AF_INET)
_CONNECTING = (errno.EINPROGRESS, errno.EINTR, errno.EAGAIN, errno.EALREADY)


class ConnectionLoop(SocketLoop):
    """Each end is a turn quicker than the stock loop's, so the two keep their order."""

    def _start_serving(
        self,
        factory: Any,
        sock: Any,
        tls: Any = None,
        server: Any = None,
        backlog: int = 100,
        *rest: Any,
        **options: Any,
    ) -> None:
        stock: Any = super()
        if tls or type(sock) is not socket.socket or sock.family not in IP_FAMILIES or options:
            stock._start_serving(factory, sock, tls, server, backlog, *rest, **options)
        else:
            self._add_reader(
                sock.fileno(), self._accept_plain, factory, sock, sock.family, server, backlog
            )

    def _accept_plain(
        self,
        factory: Any,
        listener: socket.socket,
        family: socket.AddressFamily,
        server: Any,
        backlog: int,
    ) -> None:
        """Without a handshake to wait for, a connection needs no Task."""
        try:
            for _ in range(backlog or 1):
                if self._debug or (accepted := self._accept(listener)) is None:
                    break
                sock = socket.socket(family, _NONBLOCKING_STREAM, listener.proto, accepted[0])
                contextvars.copy_context().run(self._serve, factory, sock, accepted[1], server)
            if not self._debug:
                return
        except OSError:
            pass  # the stock method will meet it again, and knows what each one calls for
        self._accept_connection(factory, listener, None, server, backlog)

    def _serve(self, factory: Any, sock: socket.socket, peer: object, server: Any) -> None:
        try:
            SocketTransport(self, sock, factory(), None, {"peername": peer}, server)
        except (Exception, asyncio.CancelledError):  # asyncio reports these in debug mode alone
            sock.close()

    async def create_connection(
        self, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any
    ) -> tuple[Any, Any]:
        """Connect by TCP, and return the transport and the protocol."""
        if options or self._debug or not self._is_literal((host, port)):
            return await super().create_connection(protocol_factory, host, port, **options)
        sock = socket.socket(socket.AF_INET, _NONBLOCKING_STREAM, socket.IPPROTO_TCP)
        try:
            await self.sock_connect(sock, (host, port))
            protocol, made = protocol_factory(), self.create_future()
            transport = SocketTransport(self, sock, protocol, made, None, None)
        except BaseException:
            sock.close()
            raise
        try:
            await made
        except BaseException:
            transport.close()
            raise
        return transport, protocol

    async def getaddrinfo(
        self,
        host: Any,
        port: Any,
        *,
        family: int = 0,
        type: int = 0,
        proto: int = 0,
        flags: int = 0,
    ) -> Any:
        """As `socket.getaddrinfo`, in the default executor unless there is nothing to look up."""
        is_plain = type == socket.SOCK_STREAM and family in _IPV4_OR_ANY and not (proto or flags)
        if is_plain and not self._debug and self._is_literal((host, port)):
            return [(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (host, port))]
        return await super().getaddrinfo(
            host, port, family=family, type=type, proto=proto, flags=flags
        )

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        """Connect a non-blocking socket."""
        if type(sock) is not socket.socket or self._debug or not self._is_literal(address):
            return await super().sock_connect(sock, address)
        error = sock.connect_ex(address)
        if error in _CONNECTING:
            descriptor = sock.fileno()
            writable = self._wait_for(descriptor, True)
            try:
                await writable
            except BaseException:
                self._stop_waiting(descriptor, writable)
                raise
            if error := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(error, f"Connect call failed {address}")
        elif error:
            raise OSError(error, os.strerror(error))
        return None
