"""Making the sockets that a server listens on."""

import contextlib
import errno
import os
import socket
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._errors import coded

_LOOPBACK = [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]
_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_TRIES_FOR_A_FREE_PORT = 10


class Options(NamedTuple):
    """How to listen."""

    backlog: int
    ipv6_only: bool
    reuse_port: bool
    no_delay: bool


@contextlib.contextmanager
def _naming(address: str, port: int | None) -> Iterator[None]:
    """Give an OSError Node's attributes, and a message that names the place."""
    try:
        yield
    except OSError as error:
        place = address if port is None else f"{address} port {port}"
        number = error.errno or errno.EINVAL
        named = OSError(number, f"cannot listen on {place}: {error.strerror or error}")
        code = "ENOTFOUND" if isinstance(error, socket.gaierror) else errno.errorcode[number]
        raise coded(named, code, syscall="listen", address=address, port=port) from None


def _listen(family: int, address: Any, options: Options) -> socket.socket:
    listener = socket.socket(family)
    try:
        if family != socket.AF_UNIX:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, options.reuse_port)
            # Accepted sockets inherit this, which saves a system call for each.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, options.no_delay)
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, options.ipv6_only)
        listener.bind(address)
        listener.listen(options.backlog)
    except BaseException:
        listener.close()
        raise
    return listener


def _listen_on_loopback(port: int, options: Options) -> list[socket.socket]:
    listeners: list[socket.socket] = []
    for family, address in _LOOPBACK:
        try:
            with _naming(address, port):
                listeners.append(_listen(family, (address, port), options))
        except OSError as error:
            if listeners and error.errno in _NO_IPV6:
                break
            for listener in listeners:
                listener.close()
            raise
        port = listeners[0].getsockname()[1]
    return listeners


def listen_on_port(port: int, host: str, options: Options) -> list[socket.socket]:
    """Listen on one address of a host, or for localhost on both."""
    if host.lower() != "localhost":
        with _naming(host, port):
            name, _, zone = host.partition("%")
            if zone:  # glibc takes an interface's name only for a link-local address
                name += f"%{zone if zone.isdecimal() else socket.if_nametoindex(zone)}"
            family, *_, address = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)[0]
            return [_listen(family, address, options)]
    # The port that is free for IPv4 may be taken for IPv6.
    for _ in range(_TRIES_FOR_A_FREE_PORT - 1 if port == 0 else 0):
        with contextlib.suppress(OSError):
            return _listen_on_loopback(port, options)
    return _listen_on_loopback(port, options)


class SocketFile:
    """The file of a Unix socket that has just been bound."""

    def __init__(self, path: str) -> None:
        # Not abspath(), which resolves ".." without regard to links.
        self._path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        self._status = os.lstat(path)

    def remove(self) -> None:
        """Remove it, unless something else has taken its place."""
        with contextlib.suppress(OSError):
            if os.path.samestat(os.lstat(self._path), self._status):
                os.unlink(self._path)


def listen_on_path(path: str, options: Options) -> list[socket.socket]:
    """Listen on a Unix socket."""
    with _naming(path, None):
        return [_listen(socket.AF_UNIX, path, options)]
