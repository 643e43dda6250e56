"""HTTP/1.1."""

from typing import Any

from .._native import (
    ClientRequest,
    ClientResponse,
    IncomingMessage,
    OutgoingMessage,
    ServerResponse,
    http_status_reason,
)
from ..url import URL
from ._agent import Agent
from ._client import Listener, start_request
from ._server import Server, create_server

__all__ = [
    "METHODS",
    "STATUS_CODES",
    "Agent",
    "ClientRequest",
    "ClientResponse",
    "IncomingMessage",
    "OutgoingMessage",
    "Server",
    "ServerResponse",
    "create_server",
    "get",
    "global_agent",
    "request",
]

# fmt: off
METHODS = [
    "ACL", "BIND", "CHECKOUT", "CONNECT", "COPY", "DELETE", "GET", "HEAD", "LINK", "LOCK",
    "M-SEARCH", "MERGE", "MKACTIVITY", "MKCALENDAR", "MKCOL", "MOVE", "NOTIFY", "OPTIONS", "PATCH",
    "POST", "PROPFIND", "PROPPATCH", "PURGE", "PUT", "QUERY", "REBIND", "REPORT", "SEARCH",
    "SOURCE", "SUBSCRIBE", "TRACE", "UNBIND", "UNLINK", "UNLOCK", "UNSUBSCRIBE",
]
"""The methods that Node knows. The server accepts any other token too."""
# fmt: on

STATUS_CODES = {code: reason for code in range(100, 600) if (reason := http_status_reason(code))}
"""The usual reason phrase of each status."""

global_agent = Agent()
"""The agent of requests that name none. It can be replaced."""


def request(
    url: str | URL | Listener | None = None, callback: Listener | None = None, **options: Any
) -> ClientRequest:
    """Start a request, whose body is then written and ended. `callback(res)` gets the response.

    The options override the URL: `host`, `port`, `path`, `auth`. Others are `method`, `headers`,
    `agent`, `timeout`, `signal`, `socket_path`, `set_host`, `max_header_size`, and those of
    `net.connect`.
    """
    return start_request(global_agent, url, callback, **options)


def get(
    url: str | URL | Listener | None = None, callback: Listener | None = None, **options: Any
) -> ClientRequest:
    """Start a request that has no body, and end it."""
    return start_request(global_agent, url, callback, **options).end()
