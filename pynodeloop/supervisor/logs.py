"""Writing what workers print. Nothing that goes wrong with a log reaches the app."""

import contextlib
import datetime
import itertools
import os
import re
import stat
import sys
import weakref
from collections.abc import Callable

from .. import Timeout, set_timeout
from . import home

ROTATED_FILES = 5
ISO_TIME = "YYYY-MM-DDTHH:mm:ss"
_LONGEST_LINE = 64 * 1024
_UNFINISHED_LINE_MS = 250
_NOTES_LIMIT = 1024 * 1024
_STANDARD = {"/dev/stdout": 1, "/dev/stderr": 2}
_TIME_FIELDS = {"YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "DD": "%d"} | {
    "dddd": "%A",
    "ddd": "%a",
    "HH": "%H",
    "hh": "%I",
    "mm": "%M",
    "ss": "%S",
    "A": "%p",
    "ZZ": "%z",
}
_TIME_TOKEN = re.compile("|".join([r"\[[^]]*]", *_TIME_FIELDS, "SSS", "Z"]))

_notes: "LogFile | None" = None


def format_time(pattern: str) -> str:
    """Write the time in Day.js's notation, which PM2's `log_date_format` uses."""
    now = datetime.datetime.now().astimezone()

    def field(token: re.Match[str]) -> str:
        if token[0] == "SSS":
            return f"{now.microsecond // 1000:03}"
        if token[0] == "Z":
            return now.isoformat()[-6:]
        return now.strftime(_TIME_FIELDS[token[0]]) if token[0] in _TIME_FIELDS else token[0][1:-1]

    return _TIME_TOKEN.sub(field, pattern)


def note(message: str) -> None:
    """Tell the daemon's own log, which in the foreground is its stderr."""
    text = message.replace("\n", "\n    ")  # so that no file's name can pass for a note
    line = f"{format_time(ISO_TIME)} pynodeloop: {text}\n".encode(errors="backslashreplace")
    with contextlib.suppress(OSError):
        _notes.write(line) if _notes else os.write(sys.stderr.fileno(), line)


def keep_notes_in(path: str) -> None:
    """Have the daemon's own log rotated as any other."""
    global _notes
    _notes = open_log(path, _NOTES_LIMIT)


class LogFile:
    """A file that is rotated at `limit` bytes. What cannot be written is dropped, and counted."""

    def __init__(self, path: str, limit: int) -> None:
        self.path = path
        self.limit = limit
        self._lost = 0
        self._is_stuck = False
        self._open()

    def _open(self) -> None:
        if self.path in _STANDARD:  # under systemd these are sockets, which cannot be opened
            descriptor = os.dup(_STANDARD[self.path])
        else:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
            descriptor = home.open_private(self.path, flags)
        self._descriptor = descriptor
        self._close = weakref.finalize(self, os.close, descriptor)
        self._close.atexit = False
        self._is_file = self.path not in _STANDARD and stat.S_ISREG(os.fstat(descriptor).st_mode)

    def reopen(self) -> None:
        """Go on in whichever file has the name now."""
        close_earlier = self._close
        self._open()
        close_earlier()

    def empty(self) -> None:
        """Drop what the file holds."""
        if self._is_file:
            os.ftruncate(self._descriptor, 0)

    def write(self, data: bytes) -> None:
        """Append whole lines."""
        rest = memoryview(data)
        try:
            if self._is_file:
                self._make_room(len(data))
            if self._lost:
                os.write(self._descriptor, b"\npynodeloop: %d bytes were lost here\n" % self._lost)
                self._lost = 0
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
        except OSError as error:
            if not self._lost and self is not _notes:
                note(f"cannot write {self.path}: {error.strerror}")
            self._lost += len(rest)

    def _make_room(self, size: int) -> None:
        status = os.fstat(self._descriptor)
        if not status.st_nlink:  # somebody has deleted it, perhaps to free the disk
            self.reopen()
        elif status.st_size and status.st_size + size > self.limit:
            try:
                self._rotate(status)
                self._is_stuck = False
            except OSError as error:  # as in a directory that is not ours: better long than lost
                was_stuck, self._is_stuck = self._is_stuck, True
                if not was_stuck:
                    note(f"cannot rotate {self.path}: {error.strerror}")

    def _rotate(self, status: os.stat_result) -> None:
        path = os.path.realpath(self.path)
        # Once it has been moved, by logrotate or by a try that failed, the others must stay.
        if os.path.exists(path) and os.path.samestat(os.stat(path), status):
            names = [path, *(f"{path}.{number}" for number in range(1, ROTATED_FILES + 1))]
            kept = list(itertools.takewhile(os.path.lexists, names[:-1]))
            for index in reversed(range(len(kept))):
                os.replace(names[index], names[index + 1])
        self.reopen()


# One object for each file, so that the apps and streams that share it agree on when it is rotated.
open_logs: weakref.WeakValueDictionary[str, LogFile] = weakref.WeakValueDictionary()


def open_log(path: str, limit: int) -> LogFile:
    """Return the log at `path`. It is closed when its last user has gone."""
    log = open_logs.get(path) or open_logs.setdefault(path, LogFile(path, limit))
    log.limit = limit
    return log


class LineBuffer:
    """Passes one stream on in whole lines, so that workers which share a log do not mix theirs."""

    def __init__(self, deliver: Callable[[bytes], None], time_format: str | None) -> None:
        self._deliver = deliver
        self._time_format = time_format
        self._unfinished = b""
        self._mid_line = False
        self._timer: Timeout | None = None

    def add(self, chunk: bytes) -> None:
        """Take what has been read."""
        data = self._unfinished + chunk
        end = data.rfind(b"\n") + 1
        if len(data) - end > _LONGEST_LINE:
            end = len(data)
        self._unfinished = data[end:]
        if end:
            self._pass_on(data[:end])
        if self._unfinished and self._timer is None:
            self._timer = set_timeout(self.flush, _UNFINISHED_LINE_MS)

    def flush(self) -> None:
        """Pass on a line that is slow to end, such as a progress bar."""
        data, self._unfinished = self._unfinished, b""
        if data:
            self._pass_on(data)

    def end(self) -> None:
        """Finish the last line."""
        if self._unfinished or self._mid_line:
            self.add(b"\n")

    def _pass_on(self, data: bytes) -> None:
        if self._timer is not None:
            self._timer.close()
            self._timer = None
        if self._time_format:
            stamp = f"{format_time(self._time_format)}: ".encode(errors="replace")
            stamped = data[:-1].replace(b"\n", b"\n" + stamp) + data[-1:]
            data = stamped if self._mid_line else stamp + stamped
        self._mid_line = not data.endswith(b"\n")
        self._deliver(data)
