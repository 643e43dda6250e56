from collections.abc import Callable
from datetime import datetime
from os import PathLike
from typing import Any, Final, ParamSpec, Protocol, TypeAlias, TypeVar, final, overload

from _typeshed import ReadableBuffer, WriteableBuffer

from .._abort import AbortSignal
from .._native import File, Promise, Readable, Writable
from ._handle import FileHandle

_P = ParamSpec("_P")
_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_Callback: TypeAlias = Callable[..., object]
_Path: TypeAlias = str | bytes | PathLike[str] | PathLike[bytes]
_File: TypeAlias = int | File
_Time: TypeAlias = float | datetime

class _Typed:
    def is_file(self) -> bool:
        """Whether it is of this type."""
    def is_directory(self) -> bool:
        """Whether it is of this type."""
    def is_symbolic_link(self) -> bool:
        """Whether it is of this type."""
    def is_fifo(self) -> bool:
        """Whether it is of this type."""
    def is_socket(self) -> bool:
        """Whether it is of this type."""
    def is_character_device(self) -> bool:
        """Whether it is of this type."""
    def is_block_device(self) -> bool:
        """Whether it is of this type."""

@final
class Stats(_Typed):
    """What stat() knows of a file."""

    dev: int
    """The device that holds it."""
    ino: int
    """Its inode's number."""
    mode: int
    """Its type and permissions, as the S_ constants' bits."""
    nlink: int
    """How many hard links it has."""
    uid: int
    """Its owner."""
    gid: int
    """Its group."""
    rdev: int
    """The device that it stands for, if it is one."""
    size: int
    """Its length in bytes."""
    blksize: int
    """The best size for a read or a write."""
    blocks: int
    """How many blocks of 512 bytes it takes up."""
    atime: datetime
    """When it was last read, as a datetime in UTC."""
    atime_ms: float
    """When it was last read, in milliseconds since 1970."""
    atime_ns: int
    """When it was last read, in nanoseconds since 1970."""
    mtime: datetime
    """When its contents last changed, as a datetime in UTC."""
    mtime_ms: float
    """When its contents last changed, in milliseconds since 1970."""
    mtime_ns: int
    """When its contents last changed, in nanoseconds since 1970."""
    ctime: datetime
    """When its contents or attributes last changed, as a datetime in UTC."""
    ctime_ms: float
    """When its contents or attributes last changed, in milliseconds since 1970."""
    ctime_ns: int
    """When its contents or attributes last changed, in nanoseconds since 1970."""
    birthtime: datetime
    """When it was made, as a datetime in UTC."""
    birthtime_ms: float
    """When it was made, in milliseconds since 1970."""
    birthtime_ns: int
    """When it was made, in nanoseconds since 1970."""

@final
class Dirent(_Typed):
    """An entry of a directory, with its type."""

    name: Any
    """Its name in its directory."""
    parent_path: Any
    """Its directory's path."""

@final
class ReadResult(tuple[int, Any]):
    """What read() gives."""

    bytes_read: Final[int]
    """How many bytes came; 0 at the end."""
    buffer: Final[Any]
    """What they were read into."""

@final
class WriteResult(tuple[int, Any]):
    """What write() gives."""

    bytes_written: Final[int]
    """How many bytes were taken."""
    buffer: Final[Any]
    """What was given."""

class _FileStream:
    def __init__(
        self, path: _Path | None = None, encoding: str | None = None, **options: Any
    ) -> None: ...
    @property
    def path(self) -> str | bytes | None:
        """The path that it was given, or None."""
    @property
    def fd(self) -> int | None:
        """The descriptor while the file is open, otherwise None."""
    @property
    def pending(self) -> bool:
        """Whether the file is not open."""
    def close(self, callback: _Callback | None = None) -> None:
        """Close the file, after writing what is waiting, and then call callback(err)."""

@final
class ReadStream(_FileStream, Readable):
    """A file as a Readable."""
    @property
    def bytes_read(self) -> int:
        """How much has been read from the file."""

@final
class WriteStream(_FileStream, Writable):
    """A file as a Writable."""
    @property
    def bytes_written(self) -> int:
        """How much has been written to the file."""

class _ErrorFirst(Protocol[_P, _T_co]):
    @overload
    def __call__(self, *args: _P.args, **keywords: _P.kwargs) -> Promise[_T_co]: ...
    @overload
    def __call__(self, *args: *tuple[*tuple[Any, ...], _Callback], **keywords: Any) -> None: ...
    @overload
    def __call__(self, *args: Any, callback: _Callback, **keywords: Any) -> None: ...

def _error_first(function: Callable[_P, _T]) -> _ErrorFirst[_P, _T]: ...
@_error_first
def read_file(
    path: _Path | _File,
    encoding: str | None = None,
    flag: str | int = "r",
    signal: AbortSignal | None = None,
) -> Any:
    """Read a whole file: as bytes, or as text with an encoding."""

@_error_first
def write_file(
    path: _Path | _File,
    data: str | ReadableBuffer,
    encoding: str = "utf8",
    mode: int | str = 0o666,
    flag: str | int = "w",
    flush: bool = False,
    signal: AbortSignal | None = None,
) -> None:
    """Replace a file's contents, creating it if needed."""

@_error_first
def append_file(
    path: _Path | _File,
    data: str | ReadableBuffer,
    encoding: str = "utf8",
    mode: int | str = 0o666,
    flag: str | int = "a",
    flush: bool = False,
    signal: AbortSignal | None = None,
) -> None:
    """Add to the end of a file, creating it if needed."""

@_error_first
def copy_file(src: _Path, dest: _Path, mode: int = 0) -> None:
    """Copy a file and its permissions. The mode holds COPYFILE_ constants."""

@_error_first
def open(path: _Path, flags: str | int = "r", mode: int | str = 0o666) -> FileHandle:
    """Open a file: a promise gives a FileHandle, and a callback is passed a descriptor."""

@_error_first
def close(fd: _File) -> None:
    """Close a descriptor."""

@_error_first
def read(
    fd: _File,
    buffer: WriteableBuffer | None = None,
    offset: int = 0,
    length: int | None = None,
    position: int | None = None,
) -> ReadResult:
    """Read into a buffer, or into new bytes. Gives bytes_read and the buffer."""

@_error_first
def write(
    fd: _File,
    buffer: str | ReadableBuffer,
    offset: int | None = None,
    length: int | None = None,
    position: int | None = None,
    encoding: str = "utf8",
) -> WriteResult:
    """Write a buffer or a str. Gives bytes_written and the buffer."""

@_error_first
def stat(path: _Path) -> Stats:
    """Get the Stats of a file, following links."""

@_error_first
def lstat(path: _Path) -> Stats:
    """Get the Stats of a file or of a link itself."""

@_error_first
def fstat(fd: _File) -> Stats:
    """Get the Stats of an open file."""

@_error_first
def readdir(path: _Path, with_file_types: bool = False, recursive: bool = False) -> list[Any]:
    """List a directory in sorted order, as names or Dirents. Links are not followed."""

@_error_first
def mkdir(path: _Path, mode: int | str = 0o777, recursive: bool = False) -> Any:
    """Make a directory. If recursive, make its parents too, and give the first one made."""

@_error_first
def mkdtemp(prefix: _Path) -> Any:
    """Make a private directory named prefix and six random characters."""

@_error_first
def rm(path: _Path, recursive: bool = False, force: bool = False) -> None:
    """Remove a file or a tree, never following links. With force it need not exist."""

@_error_first
def unlink(path: _Path) -> None:
    """Remove a file or a link."""

@_error_first
def rmdir(path: _Path) -> None:
    """Remove an empty directory."""

@_error_first
def rename(old_path: _Path, new_path: _Path) -> None:
    """Rename a file, replacing any of the new name."""

@_error_first
def link(existing_path: _Path, new_path: _Path) -> None:
    """Make a hard link."""

@_error_first
def symlink(target: _Path, path: _Path) -> None:
    """Make path a symbolic link to target."""

@_error_first
def readlink(path: _Path) -> Any:
    """Get the target of a symbolic link."""

@_error_first
def realpath(path: _Path) -> Any:
    """Get the absolute path with all links resolved."""

@_error_first
def access(path: _Path, mode: int = 0) -> None:
    """Fail unless the file exists and allows R_OK, W_OK or X_OK."""

@_error_first
def chmod(path: _Path, mode: int | str) -> None:
    """Set a file's permissions."""

@_error_first
def fchmod(fd: _File, mode: int | str) -> None:
    """Set an open file's permissions."""

@_error_first
def chown(path: _Path, uid: int, gid: int) -> None:
    """Set a file's owner and group; -1 keeps either."""

@_error_first
def lchown(path: _Path, uid: int, gid: int) -> None:
    """As chown(), for a link itself."""

@_error_first
def fchown(fd: _File, uid: int, gid: int) -> None:
    """As chown(), for an open file."""

@_error_first
def utimes(path: _Path, atime: _Time, mtime: _Time) -> None:
    """Set a file's times, as datetimes or seconds."""

@_error_first
def lutimes(path: _Path, atime: _Time, mtime: _Time) -> None:
    """As utimes(), for a link itself."""

@_error_first
def futimes(fd: _File, atime: _Time, mtime: _Time) -> None:
    """As utimes(), for an open file."""

@_error_first
def truncate(path: _Path, length: int = 0) -> None:
    """Cut or extend a file to a length."""

@_error_first
def ftruncate(fd: _File, length: int = 0) -> None:
    """As truncate(), for an open file."""

@_error_first
def fsync(fd: _File) -> None:
    """Wait until a file is on its disk."""

@_error_first
def fdatasync(fd: _File) -> None:
    """As fsync(), without times and such."""
