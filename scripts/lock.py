"""Lets several `make` commands share one tree."""

import fcntl
from contextlib import contextmanager

from scripts.native import ROOT


@contextmanager
def exclusive(name):
    """Waits until no other process holds the lock of this name."""
    path = ROOT / "build" / f"{name}.lock"
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
