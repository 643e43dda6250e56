"""Servers and sockets, over TCP and Unix sockets."""

from .._native import Address, Socket
from ._server import Server, create_server

__all__ = ["Address", "Server", "Socket", "create_server"]
