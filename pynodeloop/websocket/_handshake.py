"""What each end sends and checks in the opening handshake (RFC 6455 4). No I/O."""

import base64
import hashlib
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence

from .._errors import invalid_value
from .._native import IncomingMessage, http_status_reason

_VERSION = "13"
_KEY_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_is_token = re.compile(_TOKEN).fullmatch
_is_field = re.compile(_TOKEN + r":[\t\x20-\x7e\x80-\xff]*").fullmatch
_is_key = re.compile(r"[+/0-9A-Za-z]{22}==").fullmatch  # 16 bytes in base64


class HandshakeError(ConnectionError):
    """The opening handshake failed. `status_code` is that of the HTTP response, if there is one."""

    code = "WS_ERR_HANDSHAKE"

    def __init__(
        self, message: str, status_code: int = 0, headers: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(message)
        self.status_code = status_code
        """The response's status, or 0 if none came."""
        self.headers = dict(headers or {})
        """The response's headers."""


def generate_key() -> str:
    """Return a value for Sec-WebSocket-Key."""
    return base64.b64encode(secrets.token_bytes(16)).decode()


def _accept_key(key: str) -> str:
    digest = hashlib.sha1((key + _KEY_SUFFIX).encode(), usedforsecurity=False).digest()
    return base64.b64encode(digest).decode()


def _items(value: str) -> list[str]:
    return [item.strip(" \t") for item in value.split(",")]


def _are_protocols(names: Sequence[str]) -> bool:
    are_tokens = all(isinstance(name, str) and _is_token(name) for name in names)
    return are_tokens and len(set(names)) == len(names)


def check_request(request: IncomingMessage) -> list[str]:
    """Return the subprotocols that a valid request offers, or raise the refusal to send."""
    headers = request.headers
    if request.method != "GET":
        raise HandshakeError("the method must be GET", 405, {"Allow": "GET"})
    if headers.get("upgrade", "").lower() != "websocket":
        raise HandshakeError("Upgrade must be websocket", 400)
    if not _is_key(headers.get("sec-websocket-key", "")):
        raise HandshakeError("Sec-WebSocket-Key is missing or invalid", 400)
    if headers.get("sec-websocket-version") != _VERSION:
        known = {"Sec-WebSocket-Version": _VERSION}
        raise HandshakeError(f"Sec-WebSocket-Version must be {_VERSION}", 400, known)
    offer = headers.get("sec-websocket-protocol")
    protocols = [] if offer is None else _items(offer)
    if not _are_protocols(protocols):
        raise HandshakeError("Sec-WebSocket-Protocol is invalid", 400)
    return protocols


def acceptance(request: IncomingMessage, protocol: str) -> list[str]:
    """Return the lines of the response that accepts a checked request."""
    return [
        "HTTP/1.1 101 Switching Protocols",
        "Upgrade: websocket",
        "Connection: Upgrade",
        f"Sec-WebSocket-Accept: {_accept_key(request.headers['sec-websocket-key'])}",
        *([f"Sec-WebSocket-Protocol: {protocol}"] if protocol else []),
    ]


def format_head(lines: Sequence[str]) -> bytes:
    """Join a status line and header lines, none of which may smuggle in another."""
    for line in lines[1:]:
        if not _is_field(line):
            raise invalid_value("a header", "of the form 'Name: value'", line)
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def format_refusal(error: HandshakeError) -> bytes:
    """Return the whole response that refuses a request."""
    status = error.status_code
    if not (isinstance(status, int) and 300 <= status <= 599):
        raise invalid_value("the status of a refusal", "from 300 to 599", status)
    reason = http_status_reason(status)
    body = (str(error) or reason).encode()
    headers: dict[str, object] = {"content-type": "text/plain; charset=utf-8"}
    headers |= {name.lower(): value for name, value in error.headers.items()}
    headers |= {"connection": "close", "content-length": str(len(body))}
    fields = (
        f"{name}: {item}"
        for name, value in headers.items()
        for item in (value if isinstance(value, list | tuple) else [value])
    )
    return format_head([f"HTTP/1.1 {status} {reason}", *fields]) + body


def check_protocols(protocols: str | Iterable[str]) -> list[str]:
    """Return the subprotocols that a client is to offer, as a list."""
    names = [protocols] if isinstance(protocols, str) else list(protocols)
    if not _are_protocols(names):
        raise invalid_value("protocols", "distinct HTTP tokens", names)
    return names


def request_headers(key: str, protocols: Sequence[str]) -> dict[str, str]:
    """Return the headers that ask for a WebSocket."""
    return {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Key": key,
        "Sec-WebSocket-Version": _VERSION,
        **({"Sec-WebSocket-Protocol": ", ".join(protocols)} if protocols else {}),
    }


def check_response(headers: Mapping[str, str], key: str, protocols: Sequence[str]) -> str:
    """Return the subprotocol that a valid 101 response chose, or an empty string."""
    chosen = headers.get("sec-websocket-protocol")
    if headers.get("upgrade", "").lower() != "websocket":
        problem = "the server upgraded to something other than websocket"
    elif "upgrade" not in _items(headers.get("connection", "").lower()):
        problem = "the server's Connection does not say Upgrade"
    elif headers.get("sec-websocket-accept") != _accept_key(key):
        problem = "the server's Sec-WebSocket-Accept is wrong"
    elif "sec-websocket-extensions" in headers:
        problem = "the server chose an extension, and none was offered"
    elif chosen is None and protocols:
        problem = "the server chose none of the subprotocols"
    elif chosen is not None and chosen not in protocols:
        problem = f"the server chose the subprotocol {chosen!r}, which was not offered"
    else:
        return chosen or ""
    raise HandshakeError(problem, 101, headers)
