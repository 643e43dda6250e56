"""All that an episode may reach: its directory, its ports and the descriptors that it lends."""

import contextlib
import os
import socket
from pathlib import Path

import misuse_fence
from misuse_fence import HOST


def open_descriptors():
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return found


class Place:
    """Ports stay bound to the end, so that no other process can come to have one."""

    def __init__(self):
        Path("folder").mkdir()
        for name in ("data", "folder/inner", "lent"):
            Path(name).write_bytes(b"line\n" * 30_000)
        self._kept = []
        self._lent = {os.path.abspath("lent")}
        self.listener = self.new_listener()
        self.port = self.listener.getsockname()[1]
        self.datagram_port = self._bind(socket.SOCK_DGRAM).getsockname()[1]

    def _bind(self, kind):
        bound = socket.socket(type=kind)
        bound.bind((HOST, 0))
        misuse_fence.ports.add(bound.getsockname()[1])
        self._kept.append(bound)
        return bound

    def new_listener(self):
        self.listener = self._bind(socket.SOCK_STREAM)
        self.listener.listen()
        self.port = self.listener.getsockname()[1]
        return self.listener

    def _lend(self, descriptor):
        """Each is lent once, since the borrower may close it and its number be used again."""
        self._lent.add(os.readlink(f"/proc/self/fd/{descriptor}"))
        return descriptor

    def lend_listener(self):
        return self._lend(os.dup(self.listener.fileno()))

    def lend_socket(self):
        near, far = socket.socketpair()
        near.setblocking(False)
        far.send(b"hello\n")
        self._kept.append(far)
        self._lend(near.fileno())
        return near

    def lend_descriptor(self):
        if len(self._kept) % 2:
            return self.lend_socket().detach()
        self._kept.append(socket.socket())
        return os.open("lent", os.O_RDWR)

    def leaked_since(self, before):
        for each in self._kept:
            each.close()
        now = open_descriptors().items()
        return {k: v for k, v in now if k not in before and v not in self._lent}
