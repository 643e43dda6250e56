"""Reading the end of a log, and what is added to it."""

import os
from collections.abc import Iterator

_BLOCK = 64 * 1024


class Tail:
    """Follows a file by its name, through rotation and emptying."""

    def __init__(self, path: str, lines: int) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        self._position = self._start_of_last(lines)
        self._held = b""

    def close(self) -> None:
        """Let the file go."""
        os.close(self._descriptor)

    def _start_of_last(self, lines: int) -> int:
        size = os.fstat(self._descriptor).st_size
        if not lines:
            return size
        end = size - 1  # the last newline begins no line
        while end > 0:
            start = max(0, end - _BLOCK)
            block = os.pread(self._descriptor, end - start, start)
            newline = len(block)
            while (newline := block.rfind(b"\n", 0, newline)) >= 0:
                lines -= 1
                if not lines:
                    return start + newline + 1
            end = start
        return 0

    def read(self) -> Iterator[list[bytes]]:
        """Give, in batches, the lines that have come since the last call."""
        successor = self._successor()  # first, so that nothing written before it is missed
        yield from self._read_file()
        if successor is not None:
            self.close()
            self._descriptor, self._position = successor, 0
            yield from self._read_file()
        if self._held:
            yield [self._held]
            self._held = b""

    def _successor(self) -> int | None:
        try:
            if not os.path.samestat(os.stat(self._path), os.fstat(self._descriptor)):
                return os.open(self._path, os.O_RDONLY)
        except FileNotFoundError:
            pass
        return None

    def _read_file(self) -> Iterator[list[bytes]]:
        size = os.fstat(self._descriptor).st_size
        if size < self._position:
            self._position = 0
        while block := os.pread(
            self._descriptor, min(_BLOCK, size - self._position), self._position
        ):
            self._position += len(block)
            *lines, self._held = (self._held + block).split(b"\n")
            if len(self._held) > _BLOCK:
                lines, self._held = [*lines, self._held], b""
            yield lines
