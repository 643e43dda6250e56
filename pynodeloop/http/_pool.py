"""The sockets that one loop has to one server, and the requests that wait for them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Protocol

from .._errors import coded, invalid_type
from .._native import ClientRequest, Socket, TLSSocket


class Limits(Protocol):
    """What a pool reads from its agent."""

    max_sockets: float
    max_free_sockets: float


def _closed_early() -> ConnectionResetError:
    error = ConnectionResetError("socket hang up: the connection closed before the request")
    return coded(error, "ECONNRESET")


class Pool:
    """Gives each request a socket. The C code calls `release`, `connect` and `forget`."""

    def __init__(
        self, name: str, limits: Limits, dial: Callable[[], Socket], vanish: Callable[[], object]
    ) -> None:
        self.name = name
        self.sockets: dict[Socket, None] = {}  # those that connect, work, idle or close
        self.idle: dict[Socket, None] = {}
        self.waiting: OrderedDict[ClientRequest, None] = OrderedDict()
        self._limits = limits
        self._dial = dial
        self._vanish = vanish

    def admit(self, request: ClientRequest) -> None:
        """Take the socket that was used last: it is the least likely to have been closed."""
        while self.idle:
            socket = self.idle.popitem()[0]
            if request._attach(socket, self):
                return
            socket.destroy()
        if len(self.sockets) < self._limits.max_sockets:
            self.connect(request)
        else:
            self.waiting[request] = None
            request.once("close", lambda: self.waiting.pop(request, None))

    def release(self, socket: Socket) -> None:
        """Take back a socket that can carry another request."""
        while self.waiting:
            request = self.waiting.popitem(last=False)[0]
            if request._attach(socket, self):
                return
            if not request.destroyed:
                self.waiting[request] = None
                self.waiting.move_to_end(request, last=False)
                socket.destroy()
                return
        if len(self.idle) < self._limits.max_free_sockets:
            self.idle[socket] = None
        else:
            socket.destroy()

    def connect(self, request: ClientRequest) -> None:
        """Open a socket for the request."""
        try:
            socket = self._dial()
            if not isinstance(socket, Socket):
                raise invalid_type("the result of create_connection", "a net.Socket", socket)
        except BaseException:
            self._vanish_if_empty()
            raise
        self.sockets[socket] = None
        socket.once("close", lambda: self.forget(socket))
        _Attempt(self, socket, request)

    def forget(self, socket: Socket) -> None:
        """Give the place of a socket that has closed, or is no longer HTTP's, to another."""
        if socket not in self.sockets:
            return
        del self.sockets[socket]
        self.idle.pop(socket, None)
        while self.waiting and len(self.sockets) < self._limits.max_sockets:
            request = self.waiting.popitem(last=False)[0]
            try:
                if not request.destroyed:
                    self.connect(request)
            except Exception as error:
                request._fail(error)
        self._vanish_if_empty()

    def destroy(self) -> None:
        """Close every socket, and fail every request."""
        while self.waiting:
            self.waiting.popitem(last=False)[0]._fail(_closed_early())
        for socket in [*self.sockets]:
            socket.destroy()

    def _vanish_if_empty(self) -> None:
        if not self.sockets and not self.waiting:
            self._vanish()


class _Attempt:
    """Ties a request to the socket that is connecting for it: neither outlives the other."""

    def __init__(self, pool: Pool, socket: Socket, request: ClientRequest) -> None:
        self._pool, self._socket, self._request = pool, socket, request
        socket.on("error", request._fail).on("close", self._fail)
        request.on("close", self._cancel)
        if socket.connecting:
            socket.once(
                "secureConnect" if isinstance(socket, TLSSocket) else "connect", self._begin
            )
        else:
            self._begin()

    def _begin(self) -> None:
        socket, request = self._socket, self._request
        if request._attach(socket, self._pool):
            socket.off("error", request._fail).off("close", self._fail)
            request.off("close", self._cancel)
        else:
            socket.destroy()

    def _fail(self) -> None:
        self._request._fail(_closed_early())

    def _cancel(self) -> None:
        self._socket.destroy()
