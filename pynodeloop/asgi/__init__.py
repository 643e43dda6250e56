"""An ASGI 3 server for HTTP, WebSocket and lifespan, with uvicorn's options and logs."""

from ._config import SetupError
from ._failures import ClientDisconnected
from ._lifespan import LifespanError
from ._logging import AccessFormatter, DefaultFormatter
from ._serve import serve
from ._server import Server

__all__ = [
    "AccessFormatter",
    "ClientDisconnected",
    "DefaultFormatter",
    "LifespanError",
    "Server",
    "SetupError",
    "serve",
]
