"""A service manager's protocols: sd_listen_fds(3) and sd_notify(3)."""

import contextlib
import functools
import os
import socket

_FIRST_DESCRIPTOR = 3

starting: set[object] = set()
"""Readiness is announced only while this is empty. A `Group` is in it while it starts."""


@functools.cache
def _inherited() -> list[socket.socket]:
    count = os.environ.get("LISTEN_FDS", "")
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or not count.isdecimal():
        return []
    listeners = []
    for descriptor in range(_FIRST_DESCRIPTOR, _FIRST_DESCRIPTOR + int(count)):
        try:
            os.set_inheritable(descriptor, False)
        except OSError:
            break
        with contextlib.suppress(OSError):  # a unit may pass files that are no sockets
            listeners.append(socket.socket(fileno=descriptor))
    return listeners


def activated(place: int | str) -> list[socket.socket]:
    """Return copies of the sockets that the manager opened for us on a port or a path."""

    def is_there(listener: socket.socket) -> bool:
        if not listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            return False
        name = listener.getsockname()
        if listener.family != socket.AF_UNIX:
            return bool(name[1] == place)
        return isinstance(place, str) and os.path.abspath(place) == os.path.abspath(
            os.fsdecode(name)
        )

    # Not dup(), which would make the socket block for all who accept from it.
    return [socket.socket(fileno=os.dup(each.fileno())) for each in _inherited() if is_there(each)]


def notify(state: str) -> None:
    """Tell the manager of our state, if there is one that has asked."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    if address.startswith(("/", "@")):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            name = "\0" + address[1:] if address[0] == "@" else address
            line.sendto(state.encode(), socket.MSG_DONTWAIT, name)


def announce_ready() -> None:
    """Tell the manager that the service is up, unless a part of it is still starting."""
    if not starting:
        notify("READY=1")
