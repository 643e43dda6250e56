"""Reading lines for the REPL. A thread waits in `input()`, leaving the main one to the loop."""

import atexit
import contextlib
import os
import rlcompleter
import signal
import sys
import termios
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

try:
    import readline
except ImportError:  # Python can be built without it; the terminal's own editing remains
    readline = None  # type: ignore[assignment]

HISTORY_LENGTH = 1000
CANCELLED = "\x03"
_CHARACTERS = 6  # of termios's attributes
_BUSY_AFTER_WAITS, _WAIT_SECONDS = 25, 0.01


def _history_path() -> str:
    return os.path.expanduser(os.environ.get("PYNODELOOP_REPL_HISTORY", "~/.pynodeloop_history"))


class Prompt:
    """Line editing, completion and history."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._text = ""
        self._history = _history_path() if readline else ""
        self._binds_ctrl_c = readline is not None and "libedit" not in (readline.__doc__ or "")
        self._taken = threading.Event()
        self._terminal_mode: list[Any] | None = None  # to return to; set while a line is read
        self._pid = os.getpid()
        atexit.register(self._leave_terminal)
        if readline is not None:
            self._set_up_editing(namespace)

    def _set_up_editing(self, namespace: dict[str, Any]) -> None:
        readline.set_completer(rlcompleter.Completer(namespace).complete)
        readline.set_auto_history(False)
        readline.set_history_length(HISTORY_LENGTH)
        if self._binds_ctrl_c:
            readline.parse_and_bind("tab: complete")
            # No signal can end input() in a thread. So Ctrl-C is a key, which marks the line and
            # enters it.
            readline.parse_and_bind(r'"\C-c": "\e[F\C-v\C-c\C-j"')
        else:
            readline.parse_and_bind("bind ^I rl_complete")
        self._with_history(_load_history)

    def _with_history(self, action: Callable[[str], object]) -> None:
        try:
            if self._history:
                action(self._history)
        except OSError as error:
            print(f"History is not kept: {self._history}: {error.strerror}", file=sys.stderr)
            self._history = ""

    def read(self, text: str) -> Future[str | None]:
        """Start reading a line. It is None at the end of input; Ctrl-C puts CANCELLED in it."""
        line: Future[str | None] = Future()
        self._text = text
        self._taken = threading.Event()
        self._reader = threading.Thread(target=self._read_into, args=(line,), daemon=True)
        self._reader.start()
        return line

    def accept(self, line: str | None) -> None:
        """Note that the main thread has the line, and remember it."""
        self._taken.set()
        self._reader.join()  # so that the entry finds no thread of ours, should it fork
        if readline is None or line is None or CANCELLED in line or not line.strip():
            return
        if line != readline.get_history_item(readline.get_current_history_length()):
            readline.add_history(line)
            self._with_history(lambda path: readline.append_history_file(1, path))

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """Let something be printed, and then show the line that is being typed again."""
        reading = self._terminal_mode is not None
        if reading:
            print(flush=True)
        yield
        if reading:
            print(self._text + (readline.get_line_buffer() if readline else ""), end="", flush=True)

    def _read_into(self, line: Future[str | None]) -> None:
        taken = self._taken
        try:
            typed = self._input()
        except (EOFError, termios.error):  # the second: the terminal has hung up
            line.set_result(None)
        except Exception as error:
            line.set_exception(error)
        else:
            line.set_result(typed)
            # Many short waits, since a loaded machine can stop the whole process for one long one.
            waits = (taken.wait(_WAIT_SECONDS) for _ in range(_BUSY_AFTER_WAITS))
            if CANCELLED in typed and not any(waits):
                os.kill(self._pid, signal.SIGINT)  # a callback is holding the loop

    def _input(self) -> str:
        self._terminal_mode = termios.tcgetattr(0)
        try:
            if self._binds_ctrl_c and os.isatty(1):
                mode = termios.tcgetattr(0)
                mode[_CHARACTERS][termios.VINTR] = b"\0"
                termios.tcsetattr(0, termios.TCSANOW, mode)
            return input(self._text)
        finally:
            self._leave_terminal()

    def _leave_terminal(self) -> None:
        mode, self._terminal_mode = self._terminal_mode, None
        if mode is not None and os.getpid() == self._pid:
            with contextlib.suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, mode)


def _load_history(path: str) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))  # people type secrets
    readline.read_history_file(path)
