"""What the operating system knows of a worker."""

import contextlib
import time
from collections.abc import Iterable

import psutil

from .. import sleep

_SHORTEST_SAMPLE_SECONDS = 0.5  # CPU time is counted in ticks of 10 ms
_STRAY_GRACE_SECONDS = 1


class Usage:
    """Reads as zero once the process has gone."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._process.cpu_percent()
        self._sampled = time.monotonic()
        self._percent = 0.0

    def memory(self) -> int:
        """Return the resident bytes."""
        with contextlib.suppress(psutil.Error):
            return self._process.memory_info().rss
        return 0

    def cpu(self) -> float:
        """Return the percentage of one CPU that it has used since it was last asked."""
        if time.monotonic() - self._sampled >= _SHORTEST_SAMPLE_SECONDS:
            self._sampled, self._percent = time.monotonic(), 0
            with contextlib.suppress(psutil.Error):
                self._percent = self._process.cpu_percent()
        return self._percent

    def descendants(self) -> list[psutil.Process]:
        """Return the processes that it has started, and theirs."""
        with contextlib.suppress(psutil.Error):
            return self._process.children(recursive=True)
        return []


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def end_strays(processes: Iterable[psutil.Process]) -> None:
    """End descendants that left a worker's process group. psutil spares a pid's next owner."""
    strays = list(processes)
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for stray in strays:
            with contextlib.suppress(psutil.Error):
                end(stray)
        deadline = time.monotonic() + _STRAY_GRACE_SECONDS
        while (strays := list(filter(_is_alive, strays))) and time.monotonic() < deadline:
            await sleep(10)
