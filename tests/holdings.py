"""What this process holds."""

import contextlib
import os
import socket
from pathlib import Path


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def count_descriptors():
    return len(os.listdir("/proc/self/fd"))


def count_sockets():
    return sum(entry.is_socket() for entry in Path("/proc/self/fd").iterdir())


def find_socket(matches):
    """A copy, for the caller to close, of the socket that `matches` accepts."""
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if Path("/proc/self/fd", name).is_socket():
                with socket.socket(fileno=os.dup(int(name))) as copy:
                    if matches(copy):
                        # `copy.dup()` would make the original block.
                        return socket.socket(fileno=copy.detach())
    raise LookupError("this process has no such socket")
