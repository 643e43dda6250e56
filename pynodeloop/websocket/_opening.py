"""The client's side of the opening handshake."""

import errno
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .. import http, https
from .._errors import coded, invalid_value
from .._native import Socket, clear_timeout, next_tick, set_timeout
from ..url import URL
from . import _handshake
from ._connection import check_amount
from ._handshake import HandshakeError

if TYPE_CHECKING:
    from ._websocket import WebSocket

_HTTP_SCHEMES = {"ws:": "http:", "wss:": "https:", "http:": "http:", "https:": "https:"}


def _to_http(url: str) -> URL:
    target = URL(url)
    if target.protocol not in _HTTP_SCHEMES:
        raise invalid_value("the URL's scheme", "ws: or wss:", target.protocol)
    if target.hash:
        raise invalid_value("the URL's fragment", "absent", target.hash)
    target.protocol = _HTTP_SCHEMES[target.protocol]
    return target


class Opening:
    """Makes the request, and tells its WebSocket of either success or failure, once."""

    def __init__(
        self,
        owner: "WebSocket",
        url: str,
        protocols: str | Iterable[str],
        *,
        headers: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
        origin: str | None = None,
        handshake_timeout: float = 30_000,
        **options: Any,
    ) -> None:
        check_amount(handshake_timeout, "handshake_timeout")
        target = _to_http(url)
        self._owner = owner
        self._key = _handshake.generate_key()
        self._protocols = _handshake.check_protocols(protocols)
        self._ended = False
        fields = _handshake.request_headers(self._key, self._protocols)
        if origin is not None:
            fields["Origin"] = origin
        pairs = list(headers.items() if isinstance(headers, Mapping) else headers or ())
        for given, _ in pairs:
            name = given.decode("latin-1") if isinstance(given, bytes) else str(given)
            if name.lower().startswith("sec-websocket-") or name.title() in fields:
                raise invalid_value("headers", "without those of the handshake", name)
        request = https.request if target.protocol == "https:" else http.request
        options.setdefault("agent", False)
        self._request = request(target, headers=[*pairs, *fields.items()], **options)
        self._request.on("upgrade", self._on_upgrade).on("response", self._on_response)
        self._request.on("error", self.abort).end()
        self._deadline = None
        if handshake_timeout:
            self._deadline = set_timeout(self._time_out, handshake_timeout, handshake_timeout)

    def abort(self, error: BaseException | None = None) -> None:
        """Give up, with the error to report if it is not the user's own wish."""
        if not self._ended:
            self._ended = True
            clear_timeout(self._deadline)
            self._request.destroy()
            next_tick(self._owner._on_failure, error)

    def _time_out(self, limit: float) -> None:
        message = f"the opening handshake did not end within {limit:g} ms"
        self.abort(coded(TimeoutError(errno.ETIMEDOUT, message), "ETIMEDOUT"))

    def _on_response(self, response: Any) -> None:
        status = response.status_code
        response.on("error", lambda: None)
        self.abort(HandshakeError(f"the server answered {status}", status, response.headers))

    def _on_upgrade(self, response: Any, socket: Socket, head: bytes) -> None:
        try:
            protocol = _handshake.check_response(response.headers, self._key, self._protocols)
            self._owner._on_upgrade(response)
        except Exception as error:
            self.abort(error)
        if self._ended:
            socket.destroy()
            return
        self._ended = True
        clear_timeout(self._deadline)
        self._owner._on_open(socket, head, protocol)
