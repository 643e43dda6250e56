"""Copying a tree."""

import errno
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, overload

from .._errors import coded
from .._native import Promise, check_callback, next_tick, run_error_first, spawn
from .._text import Text, to_text
from . import _functions as fs
from ._functions import Stats


def _refusal(number: int, code: str, reason: str, src: str, dest: str) -> OSError:
    return coded(OSError(number, reason, src, None, dest), code, syscall="cp")


@dataclass(kw_only=True)
class _Copier:
    recursive: bool = False
    force: bool = True
    error_on_exist: bool = False
    dereference: bool = False
    preserve_timestamps: bool = False
    verbatim_symlinks: bool = False
    mode: int = 0
    filter: Callable[[str, str], object] | None = None

    async def copy(self, src: str, dest: str, *, is_root: bool = False) -> None:
        wanted = self.filter is None or self.filter(src, dest)
        if not (await wanted if inspect.isawaitable(wanted) else wanted):
            return
        describe = fs.stat if self.dereference else fs.lstat
        source = await describe(src)
        try:
            target = await describe(dest)
        except FileNotFoundError:
            target = None
        self._check(src, dest, source, target)
        if is_root:
            await self._prepare(src, dest, source)
        if source.is_directory():
            await self._copy_directory(src, dest, source, is_new=target is None)
            return
        if target is not None and not self.force:
            return
        # A link never replaces a file, which may be the very one that it leads to.
        if target is not None and (source.is_file() or target.is_symbolic_link()):
            await fs.unlink(dest)  # writing to it would reach its other names too
        if source.is_symbolic_link():
            await self._copy_link(src, dest)
            return
        await fs.copy_file(src, dest, self.mode)
        if self.preserve_timestamps:
            await fs.utimes(dest, source.atime_ms / 1000, source.mtime_ms / 1000)

    def _check(self, src: str, dest: str, source: Stats, target: Stats | None) -> None:
        is_directory = source.is_directory()
        if is_directory and not self.recursive:
            problem = errno.EISDIR, "ERR_FS_EISDIR", "a directory needs recursive=True"
        elif not (is_directory or source.is_file() or source.is_symbolic_link()):
            problem = errno.EINVAL, "ERR_FS_CP_UNKNOWN", "cannot copy a FIFO, socket or device"
        elif target is None:
            return
        elif (source.dev, source.ino) == (target.dev, target.ino):
            problem = errno.EINVAL, "ERR_FS_CP_EINVAL", "cannot copy a file onto itself"
        elif is_directory and not target.is_directory():
            problem = errno.ENOTDIR, "ERR_FS_CP_DIR_TO_NON_DIR", "a directory cannot replace a file"
        elif not is_directory and target.is_directory():
            problem = errno.EISDIR, "ERR_FS_CP_NON_DIR_TO_DIR", "a file cannot replace a directory"
        elif not is_directory and not self.force and self.error_on_exist:
            problem = errno.EEXIST, "ERR_FS_CP_EEXIST", "the destination exists"
        else:
            return
        raise _refusal(*problem, src, dest)

    async def _prepare(self, src: str, dest: str, source: Stats) -> None:
        if source.is_directory():
            root = await fs.realpath(src)
            if os.path.commonpath([root, await _resolve(dest)]) == root:
                reason = "cannot copy a directory into itself"
                raise _refusal(errno.EINVAL, "ERR_FS_CP_EINVAL", reason, src, dest)
        await fs.mkdir(os.path.dirname(dest.rstrip("/")) or ".", recursive=True)

    async def _copy_directory(self, src: str, dest: str, source: Stats, *, is_new: bool) -> None:
        if is_new:
            await fs.mkdir(dest, 0o700)  # its own mode comes last, and may forbid writing
        for name in await fs.readdir(src):
            await self.copy(os.path.join(src, name), os.path.join(dest, name))
        if is_new:
            await fs.chmod(dest, source.mode & 0o7777)

    async def _copy_link(self, src: str, dest: str) -> None:
        target = await fs.readlink(src)
        if not self.verbatim_symlinks:
            target = os.path.join(await fs.realpath(os.path.dirname(src) or "."), target)
        await fs.symlink(target, dest)


async def _resolve(path: str) -> str:
    """As `realpath`, for a path whose end may not exist yet."""
    try:
        return str(await fs.realpath(path))
    except FileNotFoundError:
        parent, name = os.path.split(path)
        if not path or parent == path:
            raise
        return os.path.normpath(os.path.join(await _resolve(parent or "."), name))


@overload
def cp(src: Text, dest: Text, callback: None = None, **options: Any) -> Promise[None]: ...
@overload
def cp(src: Text, dest: Text, callback: Callable[..., object], **options: Any) -> None: ...
def cp(
    src: Text, dest: Text, callback: Callable[..., object] | None = None, **options: Any
) -> Promise[None] | None:
    """Copy a file or a link, or with `recursive=True` a tree.

    The other options are `force`, `error_on_exist`, `dereference`, `preserve_timestamps`,
    `verbatim_symlinks`, `mode` and `filter(src, dest)`.
    """
    if callback is not None:
        check_callback(callback, "callback", 1, "(err)")
    for name in options.keys() - _Copier.__annotations__.keys():
        raise TypeError(f"cp() has no option {name!r}")
    copier = _Copier(**options)
    done = spawn(copier.copy(to_text(src, "src"), to_text(dest, "dest"), is_root=True))
    if callback is None:
        return done

    def call_back(error: object) -> None:
        next_tick(run_error_first, callback, error)  # where what it raises is no rejection

    done.then(call_back, call_back)
    return None
