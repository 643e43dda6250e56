"""What the operating system knows of the process, and can do for it."""

import os
import resource
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from .._errors import invalid_type, invalid_value, with_syscall
from .._native import ON_LINUX
from .._signals import signal_number

_BILLION = 1_000_000_000
_LARGEST_PID = 2**31 - 1
_MONOTONIC_EPOCH = time.time() - time.monotonic()  # a later step of the clock leaves it as it is


class MemoryUsage(NamedTuple):
    """The process's memory, in bytes."""

    rss: int
    """Resident now."""
    peak_rss: int
    """Resident at most."""
    heap_total: int
    """The private data that is mapped."""
    heap_used: int
    """The private data that is resident."""


class CpuUsage(NamedTuple):
    """Microseconds of CPU time, over all threads."""

    user: int
    """Spent in the program."""
    system: int
    """Spent in the kernel on its behalf."""


def _check_pair(previous: object, source: str) -> None:
    if not (
        isinstance(previous, tuple | list)
        and len(previous) == 2
        and all(isinstance(part, int) for part in previous)
    ):
        raise invalid_type("previous", f"an earlier result of {source}()", previous)


def cwd() -> str:
    """Return the working directory."""
    try:
        return os.getcwd()
    except OSError as error:
        raise with_syscall(error, "getcwd") from None


def chdir(directory: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> None:
    """Change the working directory."""
    if not isinstance(directory, str | bytes | os.PathLike):
        raise invalid_type("directory", "a path", directory)
    try:
        os.chdir(directory)
    except OSError as error:
        raise with_syscall(error, "chdir") from None


def kill(pid: int, signal: str | int = "SIGTERM") -> bool:
    """Send a signal, by name or number, and return True. Signal 0 only checks that `pid` exists."""
    if not isinstance(pid, int) or isinstance(pid, bool):
        raise invalid_type("pid", "an int", pid)
    if abs(pid) > _LARGEST_PID:
        raise invalid_value("pid", "a process id", pid)
    try:
        os.kill(pid, signal_number(signal))
    except OSError as error:
        raise with_syscall(error, "kill") from None
    return True


def uptime() -> float:
    """Return the seconds since the process started."""
    if not ON_LINUX:
        import psutil

        return _MONOTONIC_EPOCH + time.monotonic() - psutil.Process().create_time()
    with open("/proc/self/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()  # the name before that may hold anything
    return time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")


class _Hrtime:
    """A monotonic clock of nanoseconds."""

    bigint = staticmethod(time.monotonic_ns)

    def __call__(self, previous: Sequence[int] | None = None) -> tuple[int, int]:
        """Return `(seconds, nanoseconds)`, since `previous` if that is given."""
        if previous is None:
            return divmod(time.monotonic_ns(), _BILLION)
        _check_pair(previous, "hrtime")
        return divmod(time.monotonic_ns() - previous[0] * _BILLION - previous[1], _BILLION)


hrtime = _Hrtime()


def memory_usage() -> MemoryUsage:
    """Return the memory that the process holds."""
    if not ON_LINUX:
        import psutil

        memory = psutil.Process().memory_info()
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        return MemoryUsage(memory.rss, max(peak, memory.rss), memory.vms, memory.rss)
    with open("/proc/self/status", "rb") as file:
        fields = dict(line.split(b":", 1) for line in file)
    names = (b"VmRSS", b"VmHWM", b"VmData", b"RssAnon")
    return MemoryUsage(*(int(fields[name].split()[0]) * 1024 for name in names))


def cpu_usage(previous: CpuUsage | None = None) -> CpuUsage:
    """Return the CPU time used, since `previous` if that is given."""
    if previous is not None:
        _check_pair(previous, "cpu_usage")
    user, system = previous or (0, 0)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return CpuUsage(round(usage.ru_utime * 1e6) - user, round(usage.ru_stime * 1e6) - system)
