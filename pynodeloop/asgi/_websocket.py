"""A WebSocket as ASGI's messages."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from .._native import Socket, Timeout, clear_timeout, http_status_reason, set_timeout
from ..websocket import _closing, _handshake
from ..websocket._connection import BINARY, OPEN, PING, TEXT, Connection, Settings
from ._config import FRAMING_FIELDS, Config, milliseconds
from ._failures import ClientDisconnected, log, report
from ._logging import describe
from ._types import App, Message, Scope

_SERVICE_RESTART = 1012
_CLOSE_TIMEOUT = 5_000
_MOST_BYTES = 64 * 1024
_BYTES_LIKE = bytes, bytearray, memoryview


def _lines_of(headers: Iterable[tuple[bytes, bytes]] | None) -> list[str]:
    try:
        fields = [(str(name, "latin-1"), str(value, "latin-1")) for name, value in headers or ()]
    except (TypeError, ValueError) as error:
        raise RuntimeError(f"an ASGI header must be a pair of bytes: {error}") from None
    return [f"{name}: {value}" for name, value in fields if name.lower() not in FRAMING_FIELDS]


def _as_request(scope: Scope) -> Any:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        if name == "upgrade" or name.startswith("sec-websocket-"):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return SimpleNamespace(method=scope.pop("method"), headers=headers)


class Session:
    """One request for a WebSocket, from its handshake to its close. `scope` is as for HTTP."""

    def __init__(self, scope: Scope, socket: Socket, head: bytes, config: Config) -> None:
        self._scope = scope
        self._request = _as_request(scope)
        self._socket = socket
        self._head = head
        self._config = config
        self._connection: Connection | None = None
        self._offered: list[str] = []
        self._denial: tuple[int, list[str], list[bytes]] | None = None
        self._is_answered = False
        self._inbox: deque[Message] = deque([{"type": "websocket.connect"}])
        self._inbox_size = 0
        self._is_held = False
        self._waiters: list[asyncio.Future[None]] = []
        self._new_future = asyncio.get_running_loop().create_future
        self._farewell: Message | None = None
        self._timer: Timeout | None = None
        socket.on("error", lambda: None).on("close", self._on_socket_close)

    async def run(self, app: App) -> None:
        """Run the app, and end whatever it leaves open."""
        try:
            self._offered = _handshake.check_request(self._request)
        except _handshake.HandshakeError as error:
            log.warning("Invalid WebSocket request received: %s", error)
            self._refuse(error.status_code, self._format_refusal(error))
            return
        scope = self._scope
        scope["asgi"]["spec_version"] = "2.5"
        scope["type"], scope["scheme"] = "websocket", scope["scheme"].replace("http", "ws")
        scope["subprotocols"] = list(self._offered)
        scope["extensions"] = {"websocket.http.response": {}}
        code = _closing.INTERNAL_ERROR
        try:
            await app(scope, self._receive, self._send)
            code = _closing.NORMAL
            if not self._is_answered and self._farewell is None:
                log.error("ASGI callable returned without completing handshake.")
        except GeneratorExit:
            raise
        except BaseException as error:
            report(error, self._is_over())
        self._end(500, code)

    def shut_down(self) -> None:
        """Tell both the client and the app that the server is going."""
        self._end(503, _SERVICE_RESTART)
        self._say_farewell(_SERVICE_RESTART, "")

    def _is_over(self) -> bool:
        connection = self._connection
        return not self._socket.writable or (connection is not None and connection.state != OPEN)

    def _end(self, status: int, code: int, reason: str = "") -> None:
        if self._connection is not None:
            # In ASGI a reason "can be any string".
            self._connection.close(_closing.encode(code, reason, may_shorten=True))
            self._release()
        elif not self._is_answered:
            self._refuse(status, self._format_refusal(_handshake.HandshakeError("", status)))

    def _format_refusal(self, error: _handshake.HandshakeError) -> bytes:
        start, end, rest = _handshake.format_refusal(error).partition(b"\r\n")
        return start + end + self._config.default_fields() + rest

    def _refuse(self, status: int, response: bytes) -> None:
        self._is_answered = True
        if self._socket.writable:
            self._log(status)
            self._socket.end(response).destroy_soon()

    def _log(self, outcome: object) -> None:
        if log.isEnabledFor(logging.INFO):
            log.info('%s - "WebSocket %s" %s', *describe(self._scope), outcome)

    async def _receive(self) -> Message:
        while not self._inbox:
            if self._farewell is not None:
                return dict(self._farewell)
            waiter = self._new_future()
            self._waiters.append(waiter)
            try:
                await waiter
            finally:
                self._waiters.remove(waiter)
        message = self._inbox.popleft()
        if not self._inbox:
            self._inbox_size = 0
            if self._is_held:
                self._release()
        return message

    async def _send(self, message: Message) -> None:
        kind, connection = message["type"], self._connection
        if kind == "websocket.send" and connection is not None:
            if connection.state != OPEN:
                raise ClientDisconnected
            text, data = message.get("text"), message.get("bytes")
            if isinstance(text, str) and data is None:
                has_room = connection.send(TEXT, text)
            elif isinstance(data, _BYTES_LIKE) and text is None:
                has_room = connection.send(BINARY, data)
            else:
                raise RuntimeError("'websocket.send' must have either 'text', a str, or 'bytes'")
            if not has_room:
                try:
                    await connection.drain()
                except OSError as error:
                    raise ClientDisconnected from error
        elif kind == "websocket.close":
            self._end(403, message.get("code") or _closing.NORMAL, message.get("reason") or "")
        elif self._is_over():
            raise ClientDisconnected
        elif self._is_answered:
            raise RuntimeError(f"the ASGI app sent {kind!r} after its WebSocket handshake")
        else:
            self._answer(kind, message)

    def _answer(self, kind: str, message: Message) -> None:
        if kind == "websocket.accept" and self._denial is None:
            self._accept(message.get("subprotocol") or "", _lines_of(message.get("headers")))
        elif kind == "websocket.http.response.start" and self._denial is None:
            status = message["status"]
            if not (isinstance(status, int) and 200 <= status <= 999):
                raise RuntimeError(f"a refusal's status must be from 200 to 999, not {status!r}")
            self._denial = int(status), _lines_of(message.get("headers")), []
        elif kind == "websocket.http.response.body" and self._denial is not None:
            status, lines, parts = self._denial
            parts.append(bytes(memoryview(message.get("body", b""))))
            if not message.get("more_body"):
                body, start = b"".join(parts), f"HTTP/1.1 {status} {http_status_reason(status)}"
                framing = [f"content-length: {len(body)}", "connection: close"]
                self._refuse(status, self._format([start, *lines, *framing]) + body)
        else:
            raise RuntimeError(f"the ASGI app sent {kind!r} during its WebSocket handshake")

    def _format(self, lines: list[str]) -> bytes:
        return _handshake.format_head(lines)[:-2] + self._config.default_fields() + b"\r\n"

    def _accept(self, protocol: str, lines: list[str]) -> None:
        if protocol and any(line.lower().startswith("sec-websocket-protocol:") for line in lines):
            raise RuntimeError("the ASGI app gave its subprotocol as a header too")
        if protocol and protocol not in self._offered:
            raise RuntimeError(f"the ASGI app chose the subprotocol {protocol!r}, not on offer")
        self._socket.write(self._format(_handshake.acceptance(self._request, protocol) + lines))
        self._is_answered = True
        self._log("[accepted]")
        settings = Settings(self._config.ws_max_size, _CLOSE_TIMEOUT)
        self._connection = Connection(self._socket, self._head, self, settings, False)
        self._ping_later()

    def _release(self) -> None:
        self._is_held = False
        if self._connection is not None:
            self._connection.release("inbox")

    def _wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _say_farewell(self, code: int, reason: str) -> None:
        clear_timeout(self._timer)
        if self._farewell is None:
            self._farewell = {"type": "websocket.disconnect", "code": code, "reason": reason}
            self._wake()

    def _ping_later(self) -> None:
        clear_timeout(self._timer)
        if self._config.ws_ping_interval and self._farewell is None:
            self._timer = set_timeout(self._ping, milliseconds(self._config.ws_ping_interval))

    def _ping(self) -> None:
        if self._connection is None or self._connection.state != OPEN:
            return
        self._connection.send(PING, b"")
        if self._config.ws_ping_timeout:
            limit = milliseconds(self._config.ws_ping_timeout)
            self._timer = set_timeout(self._miss_pong, limit, self._socket.bytes_read)
        else:
            self._ping_later()

    def _miss_pong(self, bytes_read: int) -> None:
        """The pong may be behind a long message, or behind those that the app has yet to take."""
        if self._is_held or self._socket.bytes_read > bytes_read:
            self._ping_later()
        else:
            self._end(500, _closing.INTERNAL_ERROR, "no answer to a ping")

    def _on_socket_close(self) -> None:
        if self._connection is None:
            self._say_farewell(_closing.ABNORMAL, "")

    # The connection calls these.

    def _on_message(self, data: str | bytes) -> None:
        connection = self._connection
        if connection is None or connection.state != OPEN:
            return
        if type(data) is str:
            self._inbox.append({"type": "websocket.receive", "text": data})
        else:
            self._inbox.append({"type": "websocket.receive", "bytes": data})
        self._inbox_size += len(data)
        if len(self._inbox) >= self._config.ws_max_queue or self._inbox_size >= _MOST_BYTES:
            self._is_held = True
            connection.hold("inbox")
        self._wake()

    def _on_ping(self, data: bytes) -> None:
        """The connection has answered it."""

    def _on_pong(self, data: bytes) -> None:
        self._ping_later()

    def _on_violation(self, error: _closing.ProtocolError) -> None:
        self._say_farewell(error.close_code, str(error))

    def _on_close(self, code: int, reason: str) -> None:
        self._say_farewell(code, reason)
