"""The `stdio` option: what each of the child's descriptors is, and our ends of them."""

import contextlib
import os
import socket
from typing import Any

from .._errors import coded, invalid_type, invalid_value
from .._native import Socket
from ..process._stdio import send_earlier_output

_SHORTHANDS = ("pipe", "overlapped", "inherit", "ignore")
_ENTRY = "'pipe', 'inherit', 'ignore', 'ipc', a descriptor, or an open file, pipe or plain socket"


def expand_stdio(stdio: object) -> list[Any]:
    """Return the option as a list of at least three entries, none of them None."""
    if isinstance(stdio, str):
        if stdio not in _SHORTHANDS:
            raise invalid_value("stdio", "'pipe', 'inherit', 'ignore' or a list", stdio)
        return [stdio] * 3
    if not isinstance(stdio, list | tuple):
        raise invalid_type("stdio", "a str or a list", stdio)
    entries = [*stdio, None, None, None][: max(len(stdio), 3)]
    if entries.count("ipc") > 1:
        raise coded(ValueError("stdio can have only one 'ipc' entry"), "ERR_IPC_ONE_PIPE")
    return [
        entry if entry is not None else "pipe" if place < 3 else "ignore"
        for place, entry in enumerate(entries)
    ]


def expand_with_channel(stdio: object) -> list[Any]:
    """As `expand_stdio`. A shorthand gets a message channel, and a list has to name its own."""
    return [*expand_stdio(stdio), "ipc"] if isinstance(stdio, str) else expand_stdio(stdio)


def _find_descriptor(entry: Any) -> object:
    if isinstance(entry, Socket):
        return entry._descriptor()
    if hasattr(entry, "fd"):
        return entry.fd
    if hasattr(entry, "fileno"):
        with contextlib.suppress(OSError, ValueError):  # closed, or only in memory
            return entry.fileno()
    return entry


def _descriptor_of(entry: Any, place: int) -> int:
    descriptor = _find_descriptor(entry)
    if type(descriptor) is int and descriptor >= 0:
        with contextlib.suppress(OSError, OverflowError):
            os.get_inheritable(descriptor)  # whether it is open
            return descriptor
    raise invalid_value(f"stdio[{place}]", _ENTRY, entry)


class Plumbing(contextlib.ExitStack):
    """The descriptors of one start. Leaving the `with` block closes our copies of them."""

    def __init__(self, stdio: object) -> None:
        super().__init__()
        self._entries = expand_stdio(stdio)
        self.streams: list[Socket | None] = [None] * len(self._entries)
        self.channel: tuple[int, int] | None = None
        """Our end of the channel, and the place of the child's."""
        # Those that exist are looked up first: a new one could take the number of a closed one.
        self.descriptors = [self._existing(*pair) for pair in enumerate(self._entries)]

    def _existing(self, place: int, entry: Any) -> int:
        if entry in ("pipe", "overlapped", "ignore", "ipc"):
            return -1
        if entry == "inherit":
            try:
                descriptor = _descriptor_of(place, place)
            except ValueError:  # closed, as a daemon's may be
                self._entries[place] = "ignore"
                return -1
        else:
            descriptor = _descriptor_of(entry, place)
        if isinstance(entry, Socket) and place == 0 and entry.readable_length:
            raise invalid_value("stdio[0]", "a stream that has read nothing ahead", entry)
        send_earlier_output(descriptor)
        return descriptor

    def connect(self) -> None:
        """Make the pipes."""
        for place, entry in enumerate(self._entries):
            if entry in ("pipe", "overlapped"):
                self.descriptors[place] = self._open_stream(place)
            elif entry == "ipc":
                ours, self.descriptors[place] = self._socket_pair()
                self.channel = ours, place
            elif entry == "ignore" and place < 3:
                self.descriptors[place] = self._own(os.open(os.devnull, os.O_RDWR))

    def stand_in_for_missing(self) -> None:
        """Put a stream that has ended where a pipe could not be made. None would hide the cause."""
        for place, entry in enumerate(self._entries):
            if entry in ("pipe", "overlapped") and self.streams[place] is None:
                stream = self.streams[place] = Socket()
                stream.on("error", lambda _: None).push(None)

    def hand_over(self) -> None:
        """Leave the input of the sockets that were given to the child, which has started."""
        for place, entry in enumerate(self._entries):
            if not isinstance(entry, Socket) or place != 0:
                continue
            if entry.writable or entry.writable_length:
                entry.pause()._stop_reading()
            else:  # our copy would keep a writer from learning that the child has gone
                entry.destroy()

    def _own(self, descriptor: int) -> int:
        self.callback(os.close, descriptor)
        return descriptor

    def _socket_pair(self) -> tuple[int, int]:
        ours, theirs = socket.socketpair()
        os.set_blocking(theirs.fileno(), True)  # whatever the default timeout of sockets
        return self._own(ours.detach()), self._own(theirs.detach())

    def _open_stream(self, place: int) -> int:
        """The first three are true pipes, so that the child can open /dev/stdin and the like."""
        if place < 3:
            reader, writer = map(self._own, os.pipe())
            ours, theirs = (writer, reader) if place == 0 else (reader, writer)
        else:
            ours, theirs = self._socket_pair()
        stream = Socket()
        stream._open(ours, place != 0, place not in (1, 2))
        self.streams[place] = stream
        return theirs
