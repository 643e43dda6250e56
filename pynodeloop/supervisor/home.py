"""The directory of the daemon's socket, lock, logs and saved list."""

import fcntl
import os
import stat

from . import Refusal

VARIABLE = "PYNODELOOP_HOME"
SOCKET = "daemon.sock"
PID = "daemon.pid"
LOG = "daemon.log"
SAVED = "saved.json"
_LOCK = "daemon.lock"


def open_private(path: str, flags: int) -> int:
    """Open a file, which only its owner can read if it is new. It suits `open(opener=)`."""
    return os.open(path, flags, 0o600)


def path(*names: str) -> str:
    """Return the directory, or a place in it."""
    home = os.path.expanduser(os.environ.get(VARIABLE) or "~/.pynodeloop")
    return os.path.join(os.path.abspath(home), *names)


def check() -> None:
    """Refuse a directory in which somebody else could put a socket or a saved list."""
    status = os.stat(path())
    if not stat.S_ISDIR(status.st_mode):
        raise Refusal(f"{path()} is not a directory; name one in {VARIABLE}")
    if status.st_uid != os.geteuid():
        raise Refusal(f"{path()} belongs to another user; name a directory of yours in {VARIABLE}")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise Refusal(f"others can write to {path()}; use chmod go-w, or change {VARIABLE}")


def prepare() -> None:
    """Make the directory if it is missing."""
    os.makedirs(path(), 0o700, exist_ok=True)
    check()
    os.makedirs(path("logs"), 0o700, exist_ok=True)


def take_lock() -> int | None:
    """Return the descriptor that makes its holder the daemon, or None if another holds it.

    The kernel frees it however the daemon ends, so no pid that was written down is ever believed.
    """
    lock = open_private(path(_LOCK), os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock
