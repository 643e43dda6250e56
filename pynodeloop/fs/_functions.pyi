from collections.abc import Callable
from datetime import datetime
from os import PathLike
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeAlias, TypeVar, final, overload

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
    def is_file(self) -> bool: ...
    def is_directory(self) -> bool: ...
    def is_symbolic_link(self) -> bool: ...
    def is_fifo(self) -> bool: ...
    def is_socket(self) -> bool: ...
    def is_character_device(self) -> bool: ...
    def is_block_device(self) -> bool: ...

@final
class Stats(_Typed):
    dev: int
    ino: int
    mode: int
    nlink: int
    uid: int
    gid: int
    rdev: int
    size: int
    blksize: int
    blocks: int
    atime: datetime
    atime_ms: float
    atime_ns: int
    mtime: datetime
    mtime_ms: float
    mtime_ns: int
    ctime: datetime
    ctime_ms: float
    ctime_ns: int
    birthtime: datetime
    birthtime_ms: float
    birthtime_ns: int

@final
class Dirent(_Typed):
    name: Any
    parent_path: Any

class ReadResult(NamedTuple):
    bytes_read: int
    buffer: Any

class WriteResult(NamedTuple):
    bytes_written: int
    buffer: Any

class _FileStream:
    def __init__(
        self, path: _Path | None = None, encoding: str | None = None, **options: Any
    ) -> None: ...
    @property
    def path(self) -> str | bytes | None: ...
    @property
    def fd(self) -> int | None: ...
    @property
    def pending(self) -> bool: ...
    def close(self, callback: _Callback | None = None) -> None: ...

class ReadStream(_FileStream, Readable):
    @property
    def bytes_read(self) -> int: ...

class WriteStream(_FileStream, Writable):
    @property
    def bytes_written(self) -> int: ...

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
) -> Any: ...
@_error_first
def write_file(
    path: _Path | _File,
    data: str | ReadableBuffer,
    encoding: str = "utf8",
    mode: int | str = 0o666,
    flag: str | int = ...,
    flush: bool = False,
    signal: AbortSignal | None = None,
) -> None: ...
@_error_first
def copy_file(src: _Path, dest: _Path, mode: int = 0) -> None: ...
@_error_first
def open(path: _Path, flags: str | int = "r", mode: int | str = 0o666) -> FileHandle: ...
@_error_first
def close(fd: _File) -> None: ...
@_error_first
def read(
    fd: _File,
    buffer: WriteableBuffer | None = None,
    offset: int = 0,
    length: int | None = None,
    position: int | None = None,
) -> ReadResult: ...
@_error_first
def write(
    fd: _File,
    buffer: str | ReadableBuffer,
    offset: int | None = None,
    length: int | None = None,
    position: int | None = None,
    encoding: str = "utf8",
) -> WriteResult: ...
@_error_first
def stat(path: _Path) -> Stats: ...
@_error_first
def fstat(fd: _File) -> Stats: ...
@_error_first
def readdir(path: _Path, with_file_types: bool = False, recursive: bool = False) -> list[Any]: ...
@_error_first
def mkdir(path: _Path, mode: int | str = 0o777, recursive: bool = False) -> Any: ...
@_error_first
def mkdtemp(prefix: _Path) -> Any: ...
@_error_first
def rm(path: _Path, recursive: bool = False, force: bool = False) -> None: ...
@_error_first
def unlink(path: _Path) -> None: ...
@_error_first
def rename(old_path: _Path, new_path: _Path) -> None: ...
@_error_first
def link(existing_path: _Path, new_path: _Path) -> None: ...
@_error_first
def symlink(target: _Path, path: _Path) -> None: ...
@_error_first
def readlink(path: _Path) -> Any: ...
@_error_first
def access(path: _Path, mode: int = 0) -> None: ...
@_error_first
def chmod(path: _Path, mode: int | str) -> None: ...
@_error_first
def fchmod(fd: _File, mode: int | str) -> None: ...
@_error_first
def chown(path: _Path, uid: int, gid: int) -> None: ...
@_error_first
def fchown(fd: _File, uid: int, gid: int) -> None: ...
@_error_first
def utimes(path: _Path, atime: _Time, mtime: _Time) -> None: ...
@_error_first
def futimes(fd: _File, atime: _Time, mtime: _Time) -> None: ...
@_error_first
def truncate(path: _Path, length: int = 0) -> None: ...
@_error_first
def ftruncate(fd: _File, length: int = 0) -> None: ...
@_error_first
def fsync(fd: _File) -> None: ...

append_file = write_file
fdatasync = fsync
lchown = chown
lstat = stat
lutimes = utimes
realpath = readlink
rmdir = unlink
