"""Checks on hosts, ports and IP addresses."""

import socket

from ._errors import coded, invalid_type, invalid_value

_MAX_PORT = 65535
_LONGEST_NAME = 255


def check_port(port: object) -> int:
    """Return a port as an int. A str of digits is one too, as it comes from the environment."""
    if isinstance(port, str) and port.strip().isdecimal():
        port = int(port)
    if not isinstance(port, int) or isinstance(port, bool):
        raise invalid_type("port", "an int", port)
    if not 0 <= port <= _MAX_PORT:
        raise coded(invalid_value("port", f"from 0 to {_MAX_PORT}", port), "ERR_SOCKET_BAD_PORT")
    return port


def to_ascii(host: object, argument: str) -> str:
    """Return a host's name as the resolver and certificates spell it."""
    if not isinstance(host, str):
        raise invalid_type(argument, "a str", host)
    name = host if host.isascii() else _encode_international(host)
    if not 0 < len(name) <= _LONGEST_NAME or "\0" in host:
        raise invalid_value(argument, "a host's name or address", host)
    return name


def _encode_international(host: str) -> str:
    """As in URLs. Python's own codec would turn faß.de into fass.de, which is another host."""
    from ada_url import idna  # few programs need it

    return str(idna.encode(host).decode())


def is_ip(text: object) -> int:
    """Return 4 or 6 for an IP address, and 0 for anything else."""
    if not isinstance(text, str):
        return 0
    try:
        if ":" in text:
            socket.inet_pton(socket.AF_INET6, text.partition("%")[0])
            return 6
        socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        return 0
    return 4


def is_ipv4(text: object) -> bool:
    """Say whether it is an IPv4 address in dotted decimal."""
    return is_ip(text) == 4


def is_ipv6(text: object) -> bool:
    """Say whether it is an IPv6 address, with or without a zone."""
    return is_ip(text) == 6
