"""net.Server, on which the HTTP server is built."""

import contextlib
import logging
import os
import socket
from collections.abc import Generator
from typing import Any, Self, TypeVar

from .. import _native
from .._abort import AbortSignal, check_signal, on_abort
from .._addresses import check_port
from .._errors import coded, invalid_type, invalid_value
from .._native import Address, EventEmitter, Promise, Socket, next_tick
from . import _bind
from ._arguments import Listener, Place, is_path, split_callback

_S = TypeVar("_S", bound=Socket)

_log = logging.getLogger("pynodeloop")


class Server(EventEmitter):
    """Accepts connections, and emits `"connection"` with a `Socket` for each.

    Awaiting it waits for the last `listen()` or `close()` to finish.
    """

    def __init__(
        self,
        listener: Listener | None = None,
        *,
        allow_half_open: bool = False,
        no_delay: bool = False,
        keep_alive: bool = False,
        keep_alive_initial_delay: float = 0,
    ) -> None:
        self._keep_alive_delay = keep_alive_initial_delay if keep_alive else None
        self._allow_half_open = allow_half_open
        self._no_delay = no_delay
        self._max_connections: int | None = None
        self._referenced = True
        self._service: _native.Service | None = None
        self._handles: tuple[_native.Handle, ...] = ()
        self._address: Address | str | None = None
        self._change: _native.Deferred | None = None  # the last listen() or close()
        self._awaited: _native.Deferred | None = None
        self._closing: dict[_native.Service, tuple[_native.Deferred, Listener | None]] = {}
        if listener is not None:
            _native.check_callback(listener, "listener", 1, "(socket)")
            self.on("connection", listener)

    @property
    def listening(self) -> bool:
        """Whether it is accepting connections."""
        return bool(self._handles)

    @property
    def connections(self) -> int:
        """How many connections are open."""
        return 0 if self._service is None else self._service.count

    @property
    def max_connections(self) -> int | None:
        """Connections past this many are closed as they arrive. None is no limit."""
        return self._max_connections

    @max_connections.setter
    def max_connections(self, limit: int | None) -> None:
        if limit is not None and not (isinstance(limit, int) and limit > 0):
            raise invalid_value("max_connections", "a positive int or None", limit)
        self._max_connections = limit
        self._configure()

    def address(self) -> Address | str | None:
        """Return the (address, family, port) or the path that it listens on, or None."""
        return self._address

    def listen(
        self,
        port: Place | Listener = None,
        host: str | Listener | None = None,
        backlog: int | Listener | None = None,
        callback: Listener | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        ipv6_only: bool = False,
        reuse_port: bool = False,
        signal: AbortSignal | None = None,
    ) -> Self:
        """Listen on a port (0 picks a free one) or a Unix socket, and emit `"listening"`.

        Without a host it listens on loopback only. A failure is an `"error"` event.
        """
        (where, name, queue), callback = split_callback([port, host, backlog], callback)
        if is_path(where):
            path, where = where, None
        if name is not None and not isinstance(name, str):
            raise invalid_type("host", "a str", name)
        if signal is not None:
            check_signal(signal)
        if self.listening:
            raise coded(
                RuntimeError("the server is already listening"), "ERR_SERVER_ALREADY_LISTEN"
            )
        number = check_port(where or 0)
        options = _bind.Options(queue or socket.SOMAXCONN, ipv6_only, reuse_port, self._no_delay)
        if callback is not None:
            _native.check_callback(callback, "callback", 0, "nothing")
            self.once("listening", callback)
        change = self._begin_change()
        try:
            self._start(
                _bind.listen_on_port(number, name, options)
                if path is None
                else _bind.listen_on_path(os.fspath(path), options)
            )
        except OSError as error:
            next_tick(self._report_failure, change, error)
        else:
            next_tick(self._report_listening, change)
            if signal is not None:
                self.once("close", on_abort(signal, lambda _: self.close()))
        return self

    def close(self, callback: Listener | None = None) -> Self:
        """Stop accepting, and emit `"close"` once the open connections have ended."""
        if callback is not None:
            _native.check_callback(callback, "callback", 1, "(err)")
        service = self._service
        if service is None or not self.listening:
            if callback is not None:
                error = coded(RuntimeError("the server is not running"), "ERR_SERVER_NOT_RUNNING")
                next_tick(_native.run_error_first, callback, error)
            return self
        self._stop_accepting()
        self._closing[service] = self._begin_change(), callback
        service.drain()
        return self

    def close_all_connections(self) -> None:
        """Close every connection at once, whatever it is doing."""
        if self._service is not None:
            self._service.close_connections(False)

    def ref(self) -> Self:
        """Keep the loop alive while it listens."""
        return self._set_referenced(True)

    def unref(self) -> Self:
        """Let the loop end while it listens."""
        return self._set_referenced(False)

    def __await__(self) -> Generator[Any, None, Self]:
        if self._change is not None:
            self._awaited = self._change
            yield from self._change.promise.__await__()
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close()
        if error_type is not None:
            self.close_all_connections()

    async def __aenter__(self) -> Self:
        return await self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.__exit__(error_type)
        await self

    def _new_service(self) -> _native.Service:
        return _native.Service(self)

    def _configure(self) -> None:
        if self._service is not None:
            self._service.limit = self._max_connections or 0

    def _set_referenced(self, referenced: bool) -> Self:
        self._referenced = referenced
        for handle in self._handles:
            handle.set_referenced(referenced)
        return self

    def _begin_change(self) -> _native.Deferred:
        self._change = Promise.with_resolvers()
        self._change.promise.catch(lambda: None)  # a failure is reported as an event instead
        return self._change

    def _start(self, sockets: list[socket.socket]) -> None:
        with contextlib.ExitStack() as stack:
            for listener in sockets:
                stack.enter_context(listener)
            self._service = self._new_service()
            self._configure()
            name = sockets[0].getsockname()
            if sockets[0].family == socket.AF_UNIX:
                self._address = os.fsdecode(name)
            else:
                family = "IPv4" if sockets[0].family == socket.AF_INET else "IPv6"
                self._address = Address((name[0], family, name[1]))
            try:
                for listener in sockets:
                    self._handles += (self._service.listen(listener),)
            except BaseException:
                self._stop_accepting()
                raise
        self._set_referenced(self._referenced)

    def _stop_accepting(self) -> None:
        for handle in self._handles:
            handle.close()
        if isinstance(self._address, str) and not self._address.startswith("\0"):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._address)
        self._handles, self._address = (), None

    def _report_listening(self, change: _native.Deferred) -> None:
        change.resolve()
        if self.listening:
            self.emit("listening")

    def _report_failure(self, change: _native.Deferred, error: OSError) -> None:
        change.reject(error)
        if self._awaited is not change or self.listener_count("error"):
            self.emit("error", error)

    def _adopt(self, kind: type[_S], wire: _native.Wire) -> _S:
        connection = kind(allow_half_open=self._allow_half_open)
        connection._attach(wire)
        if self._keep_alive_delay is not None:
            connection.set_keep_alive(True, self._keep_alive_delay)
        return connection

    # The C code calls these three.

    def _accept(self, wire: _native.Wire) -> None:
        self.emit("connection", self._adopt(Socket, wire))

    def _accept_failed(self, error: OSError) -> None:
        _log.warning("new connections must wait, as they cannot be accepted: %s", error)

    def _drained(self, service: _native.Service) -> None:
        closed, callback = self._closing.pop(service)
        closed.resolve()
        self.emit("close")
        if callback is not None:
            _native.run_error_first(callback, None)


def create_server(listener: Listener | None = None, **options: Any) -> Server:
    """Make a `Server` that calls `listener(socket)` for each connection."""
    return Server(listener, **options)
