"""net.Server, on which the HTTP server is built."""

import contextlib
import functools
import logging
import os
import socket
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar

from .. import _native, _notebook, _shutdown
from .._abort import AbortSignal, check_signal, on_abort
from .._addresses import check_port, to_ascii
from .._errors import check_number, coded, invalid_type, invalid_value
from .._native import Address, EventEmitter, Promise, Socket, next_tick
from . import _bind, _listening
from ._arguments import Listener, Place, check_path, is_path, split_callback

_S = TypeVar("_S", bound=Socket)

_log = logging.getLogger("pynodeloop")
# The kernel lowers this to its own limit. socket.SOMAXCONN is only 128 in some builds of Python.
_LONGEST_QUEUE = 65535


class Server(EventEmitter):
    """Accepts connections, and emits `"connection"` with a `Socket` for each.

    Awaiting it waits for the last `listen()` or `close()` to finish.
    """

    # These are here so that a subclass need not call __init__, as with any emitter.
    _keep_alive_delay: float | None = None
    _allow_half_open = False
    _no_delay = False
    _max_connections: int | None = None
    _referenced = True
    _service: _native.Service | None = None
    _handles: tuple[_native.Handle, ...] = ()
    _address: Address | str | None = None
    _clean_ups: tuple[Callable[[], object], ...] = ()  # for when it stops accepting
    _change: _native.Deferred | None = None  # the last listen() or close()
    _awaited: _native.Deferred | None = None
    _leave_shutdown: Callable[[], None] | None = None

    def __init__(
        self,
        listener: Listener | None = None,
        *,
        allow_half_open: bool = False,
        no_delay: bool = False,
        keep_alive: bool = False,
        keep_alive_initial_delay: float = 0,
    ) -> None:
        delay = check_number(keep_alive_initial_delay, "keep_alive_initial_delay")
        self._keep_alive_delay = delay if keep_alive else None
        self._allow_half_open = allow_half_open
        self._no_delay = no_delay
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
        return sum(service.count for service in self._services())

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
        fd: int | None = None,
        exclusive: bool = False,
        ipv6_only: bool = False,
        reuse_port: bool = False,
        signal: AbortSignal | None = None,
    ) -> Self:
        """Listen on a port (0 picks a free one) or a Unix socket, and emit `"listening"`.

        Without a host it listens on loopback only. A failure is an `"error"` event. In a worker
        of a cluster the port is shared with the other workers, unless it is `exclusive`.
        """
        (where, name, queue), callback = split_callback([port, host, backlog], callback)
        if is_path(where):
            path, where = where, None
        name = None if name in (None, "") else to_ascii(name, "host")
        if queue is not None and not isinstance(queue, int):
            raise invalid_type("backlog", "an int", queue)
        if signal is not None:
            check_signal(signal)
        if self.listening:
            raise coded(
                RuntimeError("the server is already listening"), "ERR_SERVER_ALREADY_LISTEN"
            )
        number = check_port(where or 0)
        queue = min(queue, _LONGEST_QUEUE) if queue and queue > 0 else _LONGEST_QUEUE
        options = _bind.Options(queue, bool(ipv6_only), bool(reuse_port), bool(self._no_delay))
        if callback is not None:
            _native.check_callback(callback, "callback", 0, "nothing")
        try:
            if fd is not None:
                self._start(_listening.open_descriptor(fd, options))
            else:
                place = _listening.Place(number, name, None if path is None else check_path(path))
                _notebook.free_place(place.path or number)
                self._start(_listening.open_sockets(place, options, exclusive=exclusive))
        except OSError as error:
            next_tick(self._report_failure, self._begin_change(), error)
            return self
        if callback is not None:
            self.once("listening", callback)
        next_tick(self._report_listening, self._begin_change(), callback)
        if signal is not None:
            forget = on_abort(signal, lambda _: self.close())
            self._clean_ups += (forget,)
        return self

    def close(self, callback: Listener | None = None) -> Self:
        """Stop accepting, and emit `"close"` once the open connections have ended."""
        if callback is not None:
            _native.check_callback(callback, "callback", 1, "(err)")
        service = self._service
        if service is None or not self.listening:
            # Awaiting this waits for an earlier close(), and does not raise listen()'s error again.
            self._change = next((closed for closed, _ in reversed(self._closing.values())), None)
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
        for service in self._services():
            service.close_connections(False)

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

    @functools.cached_property
    def _closing(self) -> dict[_native.Service, tuple[_native.Deferred, Listener | None]]:
        return {}

    def _services(self) -> set[_native.Service]:
        """Connections from before a close() may outlast the next listen()."""
        return set() if self._service is None else {self._service, *self._closing}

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

    def _drain(self) -> Promise[Any]:
        """Close at a shutdown, with no request lost. A subclass may add steps of its own."""
        for service in self._services():
            service.wind_down(_shutdown.idle_grace())
        # Immediates follow the poll, in which the listeners take all that the kernel has queued.
        polled = Promise.with_resolvers()
        _native.set_immediate(_native.set_immediate, polled.resolve)

        def close() -> Promise[Any]:
            self.close()
            return Promise.all([closed.promise for closed, _ in self._closing.values()])

        return polled.promise.then(close)

    def _start(self, listening: _listening.Listening) -> None:
        sockets = listening.sockets
        with contextlib.ExitStack() as stack:
            for listener in sockets:
                stack.enter_context(listener)
            self._clean_ups += (listening.release,)
            try:
                self._service = self._new_service()
                self._configure()
                self._note_address(sockets[0])
                self._hold_place()
                for listener in sockets:
                    self._handles += (self._service.listen(listener),)
                if self._leave_shutdown is None:
                    self._leave_shutdown = _shutdown.enlist(self._drain, self.close_all_connections)
            except BaseException:
                self._stop_accepting()
                raise
        self._set_referenced(self._referenced)

    def _note_address(self, listener: socket.socket) -> None:
        name = listener.getsockname()
        if listener.family != socket.AF_UNIX:
            family = "IPv4" if listener.family == socket.AF_INET else "IPv6"
            host = name[0]
            if listener.family == socket.AF_INET6 and name[3]:  # this adds the zone
                host, _ = socket.getnameinfo(name, socket.NI_NUMERICHOST | socket.NI_NUMERICSERV)
            self._address = Address((host, family, name[1]))
            return
        self._address = os.fsdecode(name)

    def _hold_place(self) -> None:
        def give_way() -> None:
            self.close()
            self.close_all_connections()  # or a browser would go on talking to the old handler

        address = self._address
        place = address.port if isinstance(address, Address) else str(address)
        self._clean_ups += (_notebook.hold_place(place, give_way),)

    def _stop_accepting(self) -> None:
        for handle in self._handles:
            handle.close()
        for clean_up in self._clean_ups:
            clean_up()
        self._handles, self._address, self._clean_ups = (), None, ()

    def _report_listening(self, change: _native.Deferred, callback: Listener | None) -> None:
        change.resolve()
        if self._change is change and self._address is not None:
            _listening.announce(self._address, is_secure=bool(self._service and self._service.tls))
            self.emit("listening")
        elif callback is not None:
            self.off("listening", callback)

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
        if self._leave_shutdown is not None and not self.listening and not self._closing:
            self._leave_shutdown()
            self._leave_shutdown = None
        closed.resolve()
        self.emit("close")
        if callback is not None:
            _native.run_error_first(callback, None)


def create_server(listener: Listener | None = None, **options: Any) -> Server:
    """Make a `Server` that calls `listener(socket)` for each connection."""
    return Server(listener, **options)
