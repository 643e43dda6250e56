"""http.Server: its limits, and what it does about a handler's error."""

import logging
import math
from asyncio import CancelledError
from collections.abc import Callable
from typing import Any, Self

from .. import _native, net
from .._defaults import MAX_HEADER_SIZE
from .._errors import check_number, invalid_value, is_sign_of_a_cut

_log = logging.getLogger("pynodeloop.http")
_LARGEST_LIMIT = 2**31 - 1


class _Limit:
    """A limit or a deadline of the server, which can be changed while it runs."""

    def __init__(self, least: int) -> None:
        self._least = least

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, server: "Server", owner: type) -> int:
        return self if server is None else server._limits[self._name]

    def __set__(self, server: "Server", value: float) -> None:
        if not self._least <= check_number(value, self._name) <= _LARGEST_LIMIT:
            raise invalid_value(self._name, f"from {self._least} to {_LARGEST_LIMIT}", value)
        server._limits[self._name] = math.ceil(value)
        server._configure()


class Server(net.Server):
    """Emits `"request"` with an `IncomingMessage` and a `ServerResponse` for each request.

    The limits are attributes too. Times are milliseconds, and 0 is no limit.
    """

    keep_alive_timeout = _Limit(0)
    """How long an idle connection is kept."""
    headers_timeout = _Limit(0)
    """How long a request's head may take to arrive."""
    request_timeout = _Limit(0)
    """How long a whole request may take to arrive."""
    send_timeout = _Limit(0)
    """How long a client may read none of the output that waits for it."""
    timeout = _Limit(0)
    """How long a connection may go without traffic before `"timeout"`."""
    max_header_size = _Limit(1)
    """The most bytes in a request's head."""
    max_requests_per_socket = _Limit(0)
    """The most requests on one connection."""

    def __init__(
        self,
        handler: Callable[..., object] | None = None,
        *,
        keep_alive_timeout: float = 75_000,
        headers_timeout: float = 60_000,
        request_timeout: float = 300_000,
        send_timeout: float = 900_000,
        timeout: float = 0,
        max_header_size: int = MAX_HEADER_SIZE,
        max_requests_per_socket: int = 0,
        no_delay: bool = True,
        keep_alive: bool = False,
        keep_alive_initial_delay: float = 0,
    ) -> None:
        super().__init__(
            no_delay=no_delay,
            keep_alive=keep_alive,
            keep_alive_initial_delay=keep_alive_initial_delay,
        )
        if keep_alive:  # a connection has a Socket only where something listens for it
            self.on("connection", lambda each: each.set_keep_alive(True, keep_alive_initial_delay))
        self._limits: dict[str, int] = {}
        self.keep_alive_timeout = keep_alive_timeout
        self.headers_timeout = headers_timeout
        self.request_timeout = request_timeout
        self.send_timeout = send_timeout
        self.timeout = timeout
        self.max_header_size = max_header_size
        self.max_requests_per_socket = max_requests_per_socket
        if handler is not None:
            _native.check_callback(handler, "handler", 2, "(req, res)")
            self.on("request", handler)

    def set_timeout(self, timeout: float, callback: Callable[..., object] | None = None) -> Self:
        """Set `timeout`, and add `callback(socket)` as a listener of `"timeout"`."""
        self.timeout = timeout
        return self if callback is None else self.on("timeout", callback)

    def close(self, callback: Callable[..., object] | None = None) -> Self:
        """Stop accepting, close the idle connections, and let the others finish their response."""
        super().close(callback)
        self.close_idle_connections()
        return self

    def close_idle_connections(self) -> None:
        """Close the connections that have no request in progress."""
        if self._service is not None:
            self._service.close_connections(True)

    def _new_service(self) -> _native.Service:
        return _native.NodeHttpService(self)

    def _configure(self) -> None:
        super()._configure()
        if self._service is not None:
            for name, value in self._limits.items():
                setattr(self._service, name, value)

    def _handler_failed(
        self, error: BaseException, request: _native.IncomingMessage, was_cut_off: bool
    ) -> None:
        """The C code calls this once it has answered 500 or cut the connection."""
        # Once an exchange is cut off, its reads and writes fail, and its task may be cancelled.
        if not (was_cut_off and (is_sign_of_a_cut(error) or isinstance(error, CancelledError))):
            _log.error("error in the handler of %s %r", request.method, request.url, exc_info=error)


def create_server(handler: Callable[..., object] | None = None, **options: Any) -> Server:
    """Make a `Server` that calls `handler(req, res)` for each request."""
    return Server(handler, **options)
