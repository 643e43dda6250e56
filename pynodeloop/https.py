"""HTTP/1.1 over TLS."""

from collections import OrderedDict
from collections.abc import Hashable
from functools import partial
from typing import Any

from . import http, tls
from ._native import ClientRequest, Socket
from .http._client import Listener, start_request
from .http._secure_server import Server, create_server
from .http._target import Origin, split_url
from .url import URL

__all__ = ["Agent", "Server", "create_server", "get", "global_agent", "request"]


class Agent(http.Agent):
    """An `http.Agent` that takes the options of `tls.connect`, and resumes TLS sessions.

    Requests whose TLS options differ share neither sockets nor sessions.
    """

    protocol = "https:"

    def __init__(self, *, max_cached_sessions: int = 100, **options: Any) -> None:
        super().__init__(**{"alpn_protocols": ["http/1.1"], **options})
        self.max_cached_sessions = max_cached_sessions
        """How many TLS sessions are kept for resuming."""
        self._sessions: OrderedDict[Hashable, bytes] = OrderedDict()

    def create_connection(self, **options: Any) -> Socket:
        """Return a `TLSSocket` that is connecting."""
        return tls.connect(**options)

    def _admit(self, request: ClientRequest, origin: Origin, options: dict[str, Any]) -> None:
        # As in Node, a Host header of the caller's is the name to ask for and to check.
        host = request.get_header("host")
        if isinstance(host, list | tuple) and host:
            host = host[0]
        if isinstance(host, bytes):
            host = host.decode("latin-1")
        if isinstance(host, str) and host != origin.host and "servername" not in self._options:
            options = {"servername": split_url(f"https://{host}")[0].hostname} | options
        super()._admit(request, origin, options)

    def _dial(self, key: Hashable, options: dict[str, Any]) -> Socket:
        socket = self.create_connection(**{"session": self._sessions.get(key), **options})
        socket.on("session", partial(self._keep_session, key))
        return socket.once("close", partial(self._drop_failed_session, key))

    def _keep_session(self, key: Hashable, session: bytes) -> None:
        self._sessions.pop(key, None)
        self._sessions[key] = session
        while len(self._sessions) > self.max_cached_sessions:
            self._sessions.popitem(last=False)

    def _drop_failed_session(self, key: Hashable, had_error: bool) -> None:
        if had_error:
            self._sessions.pop(key, None)


global_agent = Agent()
"""The agent of requests that name none. It can be replaced."""


def request(
    url: str | URL | Listener | None = None, callback: Listener | None = None, **options: Any
) -> ClientRequest:
    """Start a request, as `http.request` does. It also takes the options of `tls.connect`."""
    return start_request(global_agent, url, callback, **options)


def get(
    url: str | URL | Listener | None = None, callback: Listener | None = None, **options: Any
) -> ClientRequest:
    """Start a request that has no body, and end it."""
    return start_request(global_agent, url, callback, **options).end()
