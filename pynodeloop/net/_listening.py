"""Where listening sockets come from: the primary, the service manager, or this process."""

import os
import socket
from collections.abc import Callable
from typing import NamedTuple

from .. import _native, _primary, _systemd
from .._errors import coded
from .._native import Address
from . import _bind


class Place(NamedTuple):
    """A port of a host, or else a path."""

    port: int = 0
    host: str | None = None
    path: str | None = None


class Listening(NamedTuple):
    """Sockets that listen. They are the caller's to close, after which it calls `release()`."""

    sockets: list[socket.socket]
    release: Callable[[], object] = lambda: None


def open_sockets(place: Place, options: _bind.Options, *, exclusive: bool = False) -> Listening:
    """Listen at a place. In a worker the sockets are the whole group's, unless `exclusive`."""
    if place.path is None:
        host = place.host or os.environ.get("PYNODELOOP_HOST", "").strip() or "localhost"
        place = place._replace(host=host)
    if _primary.exists() and not exclusive and not options.reuse_port:
        return _borrow(place, options)
    if sockets := _systemd.activated(place.port if place.path is None else place.path):
        return Listening([_adjust(listener, options) for listener in sockets])
    if place.path is None:
        return Listening(_bind.listen_on_port(place.port, place.host or "localhost", options))
    sockets = _bind.listen_on_path(place.path, options)
    if place.path.startswith("\0"):
        return Listening(sockets)
    return Listening(sockets, _bind.SocketFile(place.path).remove)


def open_descriptor(descriptor: int, options: _bind.Options) -> Listening:
    """Listen on a copy of a socket that is bound already."""
    copy = os.dup(descriptor)
    try:
        listener = socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise
    try:
        listener.listen(options.backlog)
    except OSError:
        listener.close()
        raise
    return Listening([_adjust(listener, options)])


def _adjust(listener: socket.socket, options: _bind.Options) -> socket.socket:
    if listener.family != socket.AF_UNIX:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, options.no_delay)
    return listener


def _borrow(place: Place, options: _bind.Options) -> Listening:
    if place.path is not None and not place.path.startswith("\0"):
        place = place._replace(path=os.path.join(os.getcwd(), place.path))
    answer, carried = _primary.ask("listen", place=place, options=options)
    if "errno" in answer:
        raise coded(OSError(answer["errno"], answer["strerror"]), **answer["details"])
    loan, (table, *descriptors) = answer["loan"], carried
    sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors]
    try:
        _native.take_seat(table, answer["seat"])
    finally:
        os.close(table)
    return Listening(sockets, lambda: _primary.give_back(loan))


def announce(*addresses: Address | str, is_secure: bool = False) -> None:
    """Tell whoever started this process that it is accepting connections."""
    for address in addresses:
        _primary.tell("listening", address=address, is_secure=is_secure)
    _systemd.announce_ready()
