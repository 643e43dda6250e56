"""process.stdin, stdout and stderr: how they sit beside Python's own files, and their end."""

import codecs
import contextlib
import errno
import functools
import io
import os
import select
import signal
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any, Self, TextIO

from .. import _native
from .._errors import ProcessExit, coded

READER_LEFT_STATUS = 128 + signal.SIGPIPE
NAMES = ("stdin", "stdout", "stderr")


def _raw_file(file: object) -> io.FileIO | None:
    """Return the bottom layer of one of Python's standard files. Under -u it has no buffer."""
    binary = getattr(file, "buffer", None)
    raw = getattr(binary, "raw", binary)
    return raw if type(raw) is io.FileIO and not raw.closed else None


class StandardInput(_native.Input):
    """Descriptor 0 as a `Readable`."""

    is_raw = False
    """Whether `set_raw_mode` is in force."""

    @property
    def is_tty(self) -> bool:
        """Whether it is a terminal."""
        return os.isatty(self.fd)

    def set_raw_mode(self, mode: bool) -> Self:
        """Have a terminal give each key at once, without echo, and Ctrl-C as a byte."""
        if not self.is_tty:
            error = OSError(errno.ENOTTY, os.strerror(errno.ENOTTY), "<stdin>")
            raise coded(error, "ENOTTY", syscall="ioctl")
        from . import _terminal

        _terminal.set_raw(self.fd, bool(mode))
        self.is_raw = bool(mode)
        return self

    def _take_read_ahead(self) -> bytes | None:
        """`input()` reads in blocks, so the start of what is left may be in `sys.stdin`."""
        file = sys.__stdin__
        if file is None:
            return b""
        raw = _raw_file(file)
        if raw is None:
            return None
        vars(raw)["readinto"] = lambda _: 0  # as if at the end, so that only the buffers answer
        try:
            undecoded = b"".join(iter(file.buffer.read1, b""))  # type: ignore[attr-defined]
            return b"".join(_decoded_bytes(file)) + undecoded or None
        finally:
            del vars(raw)["readinto"]


def _decoded_bytes(file: TextIO) -> Iterator[bytes]:
    try:
        while character := file.read(1):
            yield character.encode(file.encoding, file.errors or "strict")
    except UnicodeDecodeError as cut_short:
        yield cut_short.object


class StandardOutput(_native.Output):
    """Descriptor 1 or 2 as a `Writable`, in order with `print`."""

    _exit: Callable[[int], object]

    @property
    def is_tty(self) -> bool:
        """Whether what is written reaches a terminal."""
        return self._file() is getattr(sys, f"__{NAMES[self.fd]}__") and os.isatty(self.fd)

    @property
    def columns(self) -> int | None:
        """The terminal's width at this moment, or None for anything else."""
        return os.get_terminal_size(self.fd).columns if self.is_tty else None

    @property
    def rows(self) -> int | None:
        """The terminal's height at this moment, or None for anything else."""
        return os.get_terminal_size(self.fd).lines if self.is_tty else None

    def _file(self) -> Any:
        return getattr(sys, NAMES[self.fd], None)

    @functools.cached_property
    def _decoder(self) -> codecs.IncrementalDecoder:
        return codecs.getincrementaldecoder("utf-8")("replace")

    def _divert(self, chunk: bytes) -> None:
        """Write to what has replaced Python's file, which may take only text."""
        file = self._file()
        if isinstance(file, io.TextIOWrapper):
            file.flush()
            file.buffer.write(chunk)
            file.flush()
        elif file is not None:
            file.write(self._decoder.decode(chunk))

    def _reader_left(self) -> None:
        self._exit(READER_LEFT_STATUS)


def _status_of(descriptor: int) -> os.stat_result | None:
    with contextlib.suppress(OSError):
        return os.fstat(descriptor)
    return None


def _open_output(descriptor: int, exit: Callable[[int], object]) -> StandardOutput:
    out, err = _status_of(1), _status_of(2)
    shared = out is not None and err is not None and os.path.samestat(out, err)
    can_fill = out is not None and (stat.S_ISFIFO(out.st_mode) or stat.S_ISSOCK(out.st_mode))
    # Diagnostics are never held back, and must not overtake output where the two are merged.
    may_hold = descriptor == 1 and can_fill and not shared
    stream = StandardOutput(descriptor, _raw_file(sys.__stdout__) if may_hold else None, shared)
    stream._exit = exit
    return stream


def _streams_of(loop: object) -> dict[str, Any]:
    streams: dict[str, Any] = vars(loop).setdefault("_standard_streams", {})
    return streams


def get_stream(name: str, exit: Callable[[int], object]) -> Any:
    """Return the current loop's stream of that name, made on first use."""
    streams = _streams_of(_native.current_loop())
    if name not in streams:
        descriptor = NAMES.index(name)
        streams[name] = _open_output(descriptor, exit) if descriptor else StandardInput()
    return streams[name]


def send_earlier_output(descriptor: int) -> None:
    """Send what has been printed or written there, before another process adds to it."""
    file = {1: sys.__stdout__, 2: sys.__stderr__}.get(descriptor)
    if file is None:
        return
    with contextlib.suppress(OSError, ValueError):  # the next print reports it
        file.flush()
        raw = _raw_file(file)
        if raw is not None and "write" in vars(raw):  # a chunk is held, and goes before any write
            raw.write(b"")


def _has_lost_reader(descriptor: int) -> bool:
    poller = select.poll()
    poller.register(descriptor, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))


def is_reader_leaving(error: BaseException) -> bool:
    """Say whether the error means no more than that the program was piped into `head`."""
    if not isinstance(error, BrokenPipeError):
        return False
    return error.filename in (None, "<stdout>") and _has_lost_reader(1)


def _finish_stream(stream: StandardOutput, patient: bool) -> int:
    try:
        stream._prepare_exit(patient)
    except (BrokenPipeError, ProcessExit):
        return READER_LEFT_STATUS
    except OSError as error:
        with contextlib.suppress(OSError):
            print(f"pynodeloop: output was lost: {error}", file=sys.stderr)
        return 1
    return 0


def _finish_prints(descriptor: int, file: TextIO | None) -> int:
    """Python reports its own last flush if that fails, which for `| head` is only noise."""
    if file is None or _raw_file(file) is None or not _has_lost_reader(descriptor):
        return 0
    try:
        file.flush()
    except OSError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), descriptor)
        return READER_LEFT_STATUS
    return 0


def finish_output(*, patient: bool = True) -> int:
    """Send all that was written. Returns 0, or the exit status that a failure calls for."""
    loop = _native.existing_loop()
    streams = {} if loop is None else _streams_of(loop)
    statuses = [_finish_stream(streams[name], patient) for name in NAMES[1:] if name in streams]
    return max(*statuses, _finish_prints(1, sys.__stdout__), _finish_prints(2, sys.__stderr__))
