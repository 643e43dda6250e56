"""HTTP/1.1."""

from .._native import IncomingMessage, ServerResponse, http_status_reason
from ._server import Server, create_server

__all__ = ["STATUS_CODES", "IncomingMessage", "Server", "ServerResponse", "create_server"]

STATUS_CODES = {code: reason for code in range(100, 600) if (reason := http_status_reason(code))}
"""The usual reason phrase of each status."""
