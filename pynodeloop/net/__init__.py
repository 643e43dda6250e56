"""Servers and sockets, over TCP and Unix sockets."""

from .._addresses import is_ip, is_ipv4, is_ipv6
from .._native import Address, Socket
from ._connect import connect
from ._server import Server, create_server

create_connection = connect

__all__ = [
    "Address",
    "Server",
    "Socket",
    "connect",
    "create_connection",
    "create_server",
    "is_ip",
    "is_ipv4",
    "is_ipv6",
]
