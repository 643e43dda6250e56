"""FileHandle."""

import warnings
from typing import TYPE_CHECKING, Any

from .._abort import AbortSignal
from .._closable import Closable
from .._native import File, Promise
from . import _functions as fs
from ._functions import ReadResult, ReadStream, Stats, WriteResult, WriteStream

if TYPE_CHECKING:
    from datetime import datetime

    from _typeshed import ReadableBuffer, WriteableBuffer


class FileHandle(File, Closable):
    """An open file, as `await fs.open(path)` gives it.

    Its methods are the functions of `fs` without their first argument.
    """

    _closing: Promise[None] | None = None

    def close(self) -> Promise[None]:
        """Close the file once the operations in flight have ended. Later ones raise."""
        if self._closing is None:
            self._closing = fs.close(self) if self.fd >= 0 else Promise.resolve()
        return self._closing

    def read(
        self,
        buffer: "WriteableBuffer | None" = None,
        offset: int = 0,
        length: int | None = None,
        position: int | None = None,
    ) -> Promise[ReadResult]:
        """Read into a buffer, or without one into new bytes."""
        return fs.read(self, buffer, offset, length, position)

    def write(
        self,
        buffer: "str | ReadableBuffer",
        offset: int | None = None,
        length: int | None = None,
        position: int | None = None,
        encoding: str = "utf8",
    ) -> Promise[WriteResult]:
        """Write a buffer or a str."""
        return fs.write(self, buffer, offset, length, position, encoding)

    def read_file(
        self, encoding: str | None = None, *, signal: AbortSignal | None = None
    ) -> Promise[Any]:
        """Read from the current position to the end."""
        return fs.read_file(self, encoding, signal=signal)

    def write_file(
        self,
        data: "str | ReadableBuffer",
        encoding: str = "utf8",
        *,
        signal: AbortSignal | None = None,
    ) -> Promise[None]:
        """Write all of `data` at the current position."""
        return fs.write_file(self, data, encoding, signal=signal)

    append_file = write_file

    def stat(self) -> Promise[Stats]:
        """Get the file's `Stats`."""
        return fs.fstat(self)

    def truncate(self, length: int = 0) -> Promise[None]:
        """Cut or extend the file to `length`."""
        return fs.ftruncate(self, length)

    def chmod(self, mode: int | str) -> Promise[None]:
        """Set the file's permissions."""
        return fs.fchmod(self, mode)

    def chown(self, uid: int, gid: int) -> Promise[None]:
        """Set the file's owner and group."""
        return fs.fchown(self, uid, gid)

    def utimes(self, atime: "float | datetime", mtime: "float | datetime") -> Promise[None]:
        """Set the file's times, as datetimes or seconds."""
        return fs.futimes(self, atime, mtime)

    def sync(self) -> Promise[None]:
        """Wait until the file is on its disk."""
        return fs.fsync(self)

    def datasync(self) -> Promise[None]:
        """Wait until the file's contents are on its disk."""
        return fs.fdatasync(self)

    def create_read_stream(self, **options: Any) -> ReadStream:
        """Read the file as a stream, which closes it unless `auto_close` is false."""
        return ReadStream(fd=self, **options)

    def create_write_stream(self, **options: Any) -> WriteStream:
        """Write the file as a stream, which closes it unless `auto_close` is false."""
        return WriteStream(fd=self, **options)

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<FileHandle {self.path!r} fd={self.fd}>"

    def __del__(self) -> None:
        if self.fd >= 0:
            warnings.warn(f"unclosed {self!r}", ResourceWarning, stacklevel=2)
