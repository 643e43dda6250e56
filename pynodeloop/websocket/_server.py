"""WebSocketServer."""

from collections.abc import Callable, Generator
from typing import Any, Self

from .. import _native, _shutdown, http
from .._errors import coded, invalid_type, invalid_value
from .._native import Address, EventEmitter, IncomingMessage, Promise, Socket, next_tick
from . import _closing
from ._admission import Admission
from ._connection import Callback, Settings
from ._websocket import WebSocket


class WebSocketServer(EventEmitter):
    """Emits `"connection"` with a `WebSocket` and its request for each client.

    It listens on `port`, or shares `server`, or with `no_server` waits for `handle_upgrade`.
    Awaiting it waits until it listens, or after `close()` until it has closed.
    """

    def __init__(
        self,
        callback: Callback | None = None,
        *,
        port: int | None = None,
        host: str | None = None,
        backlog: int | None = None,
        server: http.Server | None = None,
        no_server: bool = False,
        path: str | None = None,
        verify_client: Callback | None = None,
        handle_protocols: Callable[..., str | bool | None] | None = None,
        max_payload: int = Settings.max_payload,
        close_timeout: float = Settings.close_timeout,
        auto_pong: bool = Settings.auto_pong,
    ) -> None:
        if (port is not None) + (server is not None) + bool(no_server) != 1:
            message = "exactly one of port, server and no_server must be given"
            raise coded(TypeError(message), "ERR_MISSING_OPTION")
        if server is not None and not isinstance(server, http.Server):
            raise invalid_type("server", "an http or https Server, as from app.listen()", server)
        if path is not None and not (isinstance(path, str) and path.startswith("/")):
            raise invalid_value("path", "a str that starts with '/'", path)
        if verify_client is not None:
            _native.check_callback(verify_client, "verify_client", 2, "(info, done)")
        if handle_protocols is not None:
            _native.check_callback(handle_protocols, "handle_protocols", 2, "(protocols, req)")
        self.path = path
        """The only path that it serves, or None for any."""
        self._clients: set[WebSocket] = set()
        self._leave_shutdown: Callable[[], None] = lambda: None
        self._settings = Settings(max_payload, close_timeout, auto_pong)
        self._verify_client = verify_client
        self._handle_protocols = handle_protocols
        self._closed: _native.Deferred | None = None  # from close() on
        self._awaited = False
        self._owns_server = port is not None
        self._server = http.create_server(_demand_upgrade) if self._owns_server else server
        if callback is not None:
            self.once("listening", callback)
        if self._server is not None:
            self._server.on("upgrade", self._on_upgrade).on("listening", self._on_listening)
            if self._owns_server:
                self._server.on("error", self._on_error).listen(port, host, backlog)

    @property
    def clients(self) -> frozenset[WebSocket]:
        """The connections that have not closed, at this moment."""
        return frozenset(self._clients)

    def address(self) -> Address | str | None:
        """Return where the HTTP server listens, or None."""
        return None if self._server is None else self._server.address()

    def should_handle(self, request: IncomingMessage) -> bool:
        """Whether the request is for `path`. A subclass may decide otherwise."""
        return self.path is None or request.url.partition("?")[0] == self.path

    def handle_upgrade(
        self,
        request: IncomingMessage,
        socket: Socket,
        head: bytes,
        callback: Callback | None = None,
    ) -> None:
        """Answer an `"upgrade"` event, and if it is accepted call `callback(ws, req)`.

        Without a callback, it emits `"connection"`.
        """
        if callback is not None:
            _native.check_callback(callback, "callback", 2, "(ws, req)")
        Admission(self, request, socket, head, callback).begin()

    def close(self, callback: Callback | None = None) -> Self:
        """Accept no more, and emit `"close"` once the open connections have ended."""
        if callback is not None:
            _native.check_callback(callback, "callback", 1, "(err)")
        if self._closed is None:
            self._closed = Promise.with_resolvers()
            self._closed.promise.then(lambda: next_tick(self.emit, "close"))
            if self._server is not None:
                self._server.off("upgrade", self._on_upgrade).off("listening", self._on_listening)
            if self._server is not None and self._owns_server and self._server.listening:
                self._server.close(self._closed.resolve)
            else:
                self._owns_server = False
                self._close_if_empty()
        if callback is not None:
            self._closed.promise.then(lambda: next_tick(_native.run_error_first, callback, None))
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        self._awaited = True
        if self._closed is not None:
            yield from self._closed.promise.__await__()
        elif self._server is not None:
            yield from self._server.__await__()
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close()
        self._dismiss_clients()
        if error_type is not None:
            for client in self.clients:
                client.terminate()

    async def __aenter__(self) -> Self:
        return await self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.__exit__(error_type)
        await self

    def _on_upgrade(self, request: IncomingMessage, socket: Socket, head: bytes) -> None:
        self.handle_upgrade(request, socket, head)

    def _on_listening(self) -> None:
        self.emit("listening")

    def _on_error(self, error: OSError) -> None:
        if self.listener_count("error") or not self._awaited:
            self.emit("error", error)

    def _remember(self, client: WebSocket) -> None:
        if not self._clients or _shutdown.has_begun():  # a latecomer must be dismissed too
            self._leave_shutdown()
            self._leave_shutdown = _shutdown.enlist(self._dismiss_clients)
        self._clients.add(client)

    def _dismiss_clients(self) -> None:
        for client in self.clients:
            client._leave(_closing.GOING_AWAY)

    def _forget(self, client: WebSocket) -> None:
        self._clients.discard(client)
        if not self._clients:
            self._leave_shutdown()
        self._close_if_empty()

    def _close_if_empty(self) -> None:
        if self._closed is not None and not self._owns_server and not self._clients:
            self._closed.resolve()


def _demand_upgrade(request: IncomingMessage, response: http.ServerResponse) -> None:
    response.status_code = 426
    headers = {"Content-Type": "text/plain", "Upgrade": "websocket", "Connection": "Upgrade"}
    response.set_headers(headers).end("Upgrade Required")
