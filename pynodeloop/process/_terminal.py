"""A terminal's raw mode, which never outlasts the process."""

import atexit
import contextlib
import os
import termios
from typing import Any

_INPUT_FLAGS, _LOCAL_FLAGS, _CHARACTERS = 0, 3, 6

_saved: dict[int, list[Any]] = {}
os.register_at_fork(after_in_child=_saved.clear)


def set_raw(descriptor: int, raw: bool) -> None:
    """Enter or leave raw mode. Output is processed as before, so that `print` still works."""
    if not raw:
        if descriptor in _saved:
            termios.tcsetattr(descriptor, termios.TCSADRAIN, _saved.pop(descriptor))
        return
    _saved.setdefault(descriptor, termios.tcgetattr(descriptor))
    mode = termios.tcgetattr(descriptor)
    mode[_INPUT_FLAGS] &= ~(termios.BRKINT | termios.ICRNL | termios.ISTRIP | termios.IXON)
    mode[_LOCAL_FLAGS] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
    mode[_CHARACTERS][termios.VMIN], mode[_CHARACTERS][termios.VTIME] = 1, 0
    termios.tcsetattr(descriptor, termios.TCSADRAIN, mode)


@atexit.register
def _restore() -> None:
    for descriptor in list(_saved):
        with contextlib.suppress(termios.error):  # the terminal has hung up
            set_raw(descriptor, False)
