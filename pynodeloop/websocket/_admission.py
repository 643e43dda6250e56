"""The server's side of the opening handshake, and the WebSocket that comes of it."""

import contextvars
import inspect
import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from .. import _native
from .._errors import as_exception, invalid_value, is_sign_of_a_cut
from .._native import IncomingMessage, Promise, Socket, TLSSocket
from . import _closing, _handshake
from ._connection import Callback
from ._handshake import HandshakeError
from ._websocket import WebSocket

if TYPE_CHECKING:
    from ._server import WebSocketServer

_log = logging.getLogger("pynodeloop.websocket")


class ClientInfo(NamedTuple):
    """What `verify_client` is told about a request."""

    origin: str | None
    """The `Origin` header, which browsers send."""
    secure: bool
    """Whether the connection has TLS."""
    req: IncomingMessage
    """The request."""


class Accepted(WebSocket):
    """The server's end. Nothing that its peer or its listeners do ends the other connections."""

    def __init__(self, server: "WebSocketServer", request: IncomingMessage) -> None:
        self._set_up(server._settings, None)
        self._reports_by_raising = True
        self._server = server
        self._path = request.url.partition("?")[0]  # a query often holds a token

    def _start(
        self, socket: Socket, head: bytes, protocol: str, announce: Callable[[WebSocket], object]
    ) -> None:
        """Runs in a context of its own, which all of the listeners inherit."""
        _native.error_scope.set(self)
        self._socket = socket
        self._attach(socket, head, protocol)
        self._server._remember(self)
        try:
            announce(self)
        except Exception as error:
            self._answer_for(error)

    def _answer_for(self, error: BaseException) -> bool:
        """Take an error that a listener, or what that scheduled, did not catch."""
        # Once it is closing, reading and writing it are bound to fail.
        is_over = self.ready_state != self.OPEN or not self._socket.writable
        if not (is_over and (error is self._error or is_sign_of_a_cut(error))):
            _log.error("error in a listener of the WebSocket at %r", self._path, exc_info=error)
        self._leave(_closing.INTERNAL_ERROR)
        return True

    def _on_close(self, code: int, reason: str) -> None:
        self._server._forget(self)
        try:
            super()._on_close(code, reason)
        except Exception as error:  # the socket's event, and so outside of our error scope
            self._answer_for(error)


def _takes_done(verify: Callback) -> bool:
    """Whether it requires a second argument, and so answers by calling that."""
    parameters = inspect.signature(verify).parameters.values()
    return sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters) > 1


class Admission:
    """Checks one request, asks the server's functions about it, and answers."""

    def __init__(
        self,
        server: "WebSocketServer",
        request: IncomingMessage,
        socket: Socket,
        head: bytes,
        callback: Callback | None,
    ) -> None:
        self._server = server
        self._request = request
        self._socket = socket
        self._head = head
        self._callback = callback
        self._offered: list[str] = []
        self._answered = False

    def begin(self) -> None:
        """Answer now, or once `verify_client` has decided."""
        server = self._server
        if "_admitted" in vars(self._socket):
            raise RuntimeError("this socket has been given to handle_upgrade() already")
        vars(self._socket)["_admitted"] = True
        self._socket.on("error", lambda: None)
        try:
            self._offered = _handshake.check_request(self._request)
        except HandshakeError as error:
            if not server.emit("wsClientError", error, self._socket, self._request):
                self._refuse(error)
            return
        try:
            if not server.should_handle(self._request):
                self._decide(False, 400)
            elif server._verify_client is None:
                self._decide(True)
            else:
                self._verify(server._verify_client)
        except Exception as error:
            self._fail(error)

    def _verify(self, verify: Callback) -> None:
        request = self._request
        info = ClientInfo(request.headers.get("origin"), type(self._socket) is TLSSocket, request)
        if _takes_done(verify):
            Promise.resolve(verify(info, self._decide)).catch(self._fail)
        elif inspect.isawaitable(verdict := _native.call_callback(verify, info)):
            Promise.resolve(verdict).then(lambda value: self._decide(value), self._fail)
        else:
            self._decide(verdict)

    def _decide(
        self,
        accepted: object,
        status: int = 401,
        message: str = "",
        headers: Mapping[str, object] | None = None,
    ) -> None:
        if self._answered or not self._socket.writable:
            return
        try:
            if not accepted:
                self._refuse(HandshakeError(message, status, headers))
            elif self._server._closed is not None:
                self._refuse(HandshakeError("", 503))
            else:
                self._accept()
        except Exception as error:
            self._fail(error)

    def _choose_protocol(self) -> str:
        choose = self._server._handle_protocols
        if choose is None or not self._offered:
            return next(iter(self._offered), "")
        chosen = _native.call_callback(choose, list(self._offered), self._request)
        if chosen and chosen not in self._offered:
            raise invalid_value("the result of handle_protocols", f"in {self._offered}", chosen)
        return str(chosen or "")

    def _accept(self) -> None:
        server, request = self._server, self._request
        protocol = self._choose_protocol()
        lines = _handshake.acceptance(request, protocol)
        server.emit("headers", lines, request)
        self._socket.write(_handshake.format_head(lines))
        self._answered = True
        start = Accepted(server, request)._start
        contextvars.copy_context().run(start, self._socket, self._head, protocol, self._announce)

    def _announce(self, client: WebSocket) -> None:
        if self._callback is None:
            self._server.emit("connection", client, self._request)
        else:
            _native.run_callback(self._callback, client, self._request)

    def _refuse(self, error: HandshakeError) -> None:
        response = _handshake.format_refusal(error)
        self._answered = True
        if self._socket.writable:
            self._socket.end(response).destroy_soon()

    def _fail(self, error: object) -> None:
        _log.error("error in admitting a WebSocket", exc_info=as_exception(error))
        if not self._answered:
            self._refuse(HandshakeError("", 500))
