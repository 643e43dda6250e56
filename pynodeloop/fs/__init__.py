"""Node's asynchronous file system. Each operation takes a callback, or returns a promise."""

from typing import Any

from .. import _native
from . import constants
from ._copy import cp
from ._functions import (
    Dirent,
    ReadResult,
    ReadStream,
    Stats,
    WriteResult,
    WriteStream,
    access,
    append_file,
    chmod,
    chown,
    close,
    copy_file,
    fchmod,
    fchown,
    fdatasync,
    fstat,
    fsync,
    ftruncate,
    futimes,
    lchown,
    link,
    lstat,
    lutimes,
    mkdir,
    mkdtemp,
    open,
    read,
    read_file,
    readdir,
    readlink,
    realpath,
    rename,
    rm,
    rmdir,
    stat,
    symlink,
    truncate,
    unlink,
    utimes,
    write,
    write_file,
)
from ._handle import FileHandle
from ._watch import FSWatcher, WatchEvent, watch

__all__ = [
    "Dirent",
    "FSWatcher",
    "FileHandle",
    "ReadResult",
    "ReadStream",
    "Stats",
    "WatchEvent",
    "WriteResult",
    "WriteStream",
    "access",
    "append_file",
    "chmod",
    "chown",
    "close",
    "constants",
    "copy_file",
    "cp",
    "create_read_stream",
    "create_write_stream",
    "fchmod",
    "fchown",
    "fdatasync",
    "fstat",
    "fsync",
    "ftruncate",
    "futimes",
    "lchown",
    "link",
    "lstat",
    "lutimes",
    "mkdir",
    "mkdtemp",
    "open",
    "read",
    "read_file",
    "readdir",
    "readlink",
    "realpath",
    "rename",
    "rm",
    "rmdir",
    "stat",
    "symlink",
    "truncate",
    "unlink",
    "utimes",
    "watch",
    "write",
    "write_file",
]


def create_read_stream(path: Any = None, encoding: str | None = None, **options: Any) -> ReadStream:
    """Read a file as a stream: all of it, or from byte `start` up to and including byte `end`.

    The other options are `fd`, `flags`, `mode`, `auto_close`, and those of any `Readable`.
    """
    return ReadStream(path, encoding, **options)


def create_write_stream(
    path: Any = None, encoding: str | None = None, **options: Any
) -> WriteStream:
    """Write a file as a stream. What `write()` has accepted is written even if the program exits.

    The options are `fd`, `flags`, `mode`, `start`, `flush`, `auto_close`, and those of any
    `Writable`.
    """
    return WriteStream(path, encoding, **options)


_native.install_hooks(FileHandle=FileHandle)
