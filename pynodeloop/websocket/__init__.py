"""WebSocket servers and clients, shaped like npm's `ws`."""

from ._admission import ClientInfo
from ._closing import ProtocolError
from ._connection import CLOSED, CLOSING, CONNECTING, OPEN
from ._handshake import HandshakeError
from ._server import WebSocketServer
from ._websocket import WebSocket

__all__ = [
    "CLOSED",
    "CLOSING",
    "CONNECTING",
    "OPEN",
    "ClientInfo",
    "HandshakeError",
    "ProtocolError",
    "WebSocket",
    "WebSocketServer",
]
