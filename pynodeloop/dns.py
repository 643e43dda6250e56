"""Name look-ups through the system's resolver, on threads of their own."""

import socket
from collections.abc import Callable
from typing import Any

from . import _native
from ._addresses import check_port, is_ip, to_ascii
from ._errors import coded, invalid_value
from ._native import LookupAddress, LookupService, Promise

__all__ = [
    "ADDRCONFIG",
    "ALL",
    "V4MAPPED",
    "LookupAddress",
    "LookupService",
    "lookup",
    "lookup_service",
]

ADDRCONFIG = int(socket.AI_ADDRCONFIG)
V4MAPPED = int(socket.AI_V4MAPPED)
ALL = int(socket.AI_ALL)

_FAMILIES = {0: 0, 4: 4, 6: 6, "IPv4": 4, "IPv6": 6}
_CODES = {
    **{number: name for name, number in vars(socket).items() if name.startswith("EAI_")},
    socket.EAI_NONAME: "ENOTFOUND",
    socket.EAI_NODATA: "ENOTFOUND",
}


def lookup(
    hostname: str,
    family: int | str | Callable[..., object] = 0,
    callback: Callable[..., object] | None = None,
    *,
    all: bool = False,
    hints: int = 0,
) -> Promise[Any] | None:
    """Find the `(address, family)` of a name, or with `all` a list of them, as `getaddrinfo` does.

    The result goes to `callback(err, value)`, or else to the promise that is returned.
    """
    if callable(family):
        callback, family = family, 0
    name = to_ascii(hostname, "hostname")
    return _native.dns_lookup(name, _check_family(family), hints, all, callback)


def lookup_service(
    address: str, port: int, callback: Callable[..., object] | None = None
) -> Promise[LookupService] | None:
    """Find the `(hostname, service)` of an address and a port, as `getnameinfo` does."""
    if not is_ip(address):
        raise invalid_value("address", "an IP address", address)
    return _native.dns_lookup_service(address, check_port(port), callback)


def _check_family(family: object) -> int:
    if not isinstance(family, (int, str)) or family not in _FAMILIES:
        raise invalid_value("family", "0, 4 or 6", family)
    return _FAMILIES[family]


def _failure(status: int, reason: str, syscall: str, hostname: str) -> socket.gaierror:
    """The C code calls this."""
    error = socket.gaierror(status, f"cannot look up {hostname}: {reason}")
    return coded(error, _CODES.get(status, "EAI_FAIL"), syscall=syscall, hostname=hostname)
