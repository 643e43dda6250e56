"""https.Server."""

from collections.abc import Callable
from typing import Any

from ..tls._server import SecureServer
from . import _server


class Server(SecureServer, _server.Server):
    """An `http.Server` over TLS. The handshake must end within `headers_timeout`."""

    def __init__(self, handler: Callable[..., object] | None = None, **options: Any) -> None:
        options.setdefault("alpn_protocols", ["http/1.1", "http/1.0"])
        self._set_up_tls(options)
        super().__init__(handler, **options)


def create_server(handler: Callable[..., object] | None = None, **options: Any) -> Server:
    """Make a `Server` that calls `handler(req, res)` for each request. Pass `key` and `cert`."""
    return Server(handler, **options)
