"""TLS 1.2 and 1.3, client and server, on OpenSSL and on the loop's own thread."""

from .._native import SecureContext, TLSSocket
from ._certificate import Certificate, Cipher
from ._client import connect
from ._context import create_secure_context
from ._server import Server, create_server

__all__ = [
    "Certificate",
    "Cipher",
    "SecureContext",
    "Server",
    "TLSSocket",
    "connect",
    "create_secure_context",
    "create_server",
]
