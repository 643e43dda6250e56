"""Watching files and directories for changes."""

import asyncio
import functools
import os
import stat
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple, Self

from .. import _native
from .._abort import AbortSignal, check_signal, on_abort
from .._closable import Closable
from .._errors import invalid_type, invalid_value, with_syscall
from .._native import EventEmitter, next_tick
from .._origin import find_caller

_GONE = (FileNotFoundError, NotADirectoryError)


class WatchEvent(NamedTuple):
    """One change, as `async for` gives it."""

    event_type: str
    """`"rename"` or `"change"`."""
    filename: Any
    """The name, relative to the watched path."""


class _Watch:
    """One watched file or directory, with those below it. `name` is its path from the root."""

    def __init__(self, name: bytes) -> None:
        self.name = name
        self.handle: _native.Handle | None = None
        self.children: dict[bytes, _Watch] = {}

    def handles(self) -> Iterator[_native.Handle]:
        waiting = [self]
        while waiting:
            watch = waiting.pop()
            waiting += watch.children.values()
            if watch.handle is not None:
                yield watch.handle

    def close(self) -> None:
        for handle in self.handles():
            handle.close()
        self.handle = None
        self.children.clear()


class FSWatcher(EventEmitter, Closable):
    """Emits `"change"` with `"rename"` or `"change"` and a name, then `"close"`."""

    def __init__(self, path: Any, recursive: bool, persistent: bool) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            raise invalid_type("path", "a str, bytes or os.PathLike", path)
        self._given = os.fspath(path)
        encoded = os.fsencode(path)
        if b"\0" in encoded:
            raise invalid_value("path", "without a null byte", path)
        # The program may change its directory before a subdirectory appears.
        is_relative = encoded and not os.path.isabs(encoded)
        self._path = os.path.join(os.getcwdb(), encoded) if is_relative else encoded
        self._is_directory = os.path.isdir(self._path)
        self._recursive = recursive and self._is_directory
        self._referenced = persistent
        self._origin = find_caller()
        self._closed = False
        self._root = _Watch(b"")
        try:
            self._start(self._root)
        except BaseException:
            self._root.close()
            raise

    def close(self) -> None:
        """Stop watching."""
        if not self._closed:
            self._root.close()
            self._closed = True
            next_tick(self.emit, "close")

    def ref(self) -> Self:
        """Keep the loop alive, as at first."""
        return self._set_referenced(True)

    def unref(self) -> Self:
        """Let the loop end while this is still watching."""
        return self._set_referenced(False)

    async def __aiter__(self) -> AsyncIterator[WatchEvent]:
        events: asyncio.Queue[WatchEvent | Exception | None] = asyncio.Queue()
        self.on("change", lambda *event: events.put_nowait(WatchEvent(*event)))
        self.on("error", events.put_nowait)
        self.on("close", lambda: events.put_nowait(None))
        with self:
            while not (self._closed and events.empty()) and (event := await events.get()):
                if isinstance(event, Exception):
                    raise event
                yield event

    def _set_referenced(self, referenced: bool) -> Self:
        for handle in self._root.handles():
            handle.set_referenced(referenced)
        self._referenced = referenced
        return self

    def _as_given(self, name: bytes) -> Any:
        return name if isinstance(self._given, bytes) else os.fsdecode(name)

    def _start(self, top: _Watch) -> list[bytes]:
        """Watch `top` and, if recursive, all below it. Returns the names that were found there."""
        found: list[bytes] = []
        waiting = [top]
        while waiting:
            watch = waiting.pop()
            try:
                # Listed only once it is watched, so that nothing can appear unseen in between.
                self._start_one(watch)
                entries = self._list(watch) if self._recursive else []
            except _GONE:
                if watch is self._root:
                    raise
                continue
            for entry in entries:
                found.append(os.path.join(watch.name, entry.name))
                if entry.is_dir(follow_symlinks=False):
                    watch.children[entry.name] = _Watch(found[-1])
            waiting += watch.children.values()
        return found

    def _start_one(self, watch: _Watch) -> None:
        # libuv names a directory's own events by the end of its path, which a file in it may share.
        path = os.path.join(self._path, watch.name, b".") if self._is_directory else self._path
        shown = os.path.join(self._given, self._as_given(watch.name)) if watch.name else self._given
        callback = functools.partial(self._on_event, watch)
        watch.handle = _native.fs_watch(path, shown, callback, self._origin)
        watch.handle.set_referenced(bool(self._referenced))

    def _list(self, watch: _Watch) -> list[os.DirEntry[bytes]]:
        try:
            with os.scandir(os.path.join(self._path, watch.name)) as entries:
                return list(entries)
        except OSError as error:
            with_syscall(error, "scandir")
            raise

    def _follow(self, parent: _Watch, name: bytes) -> list[bytes]:
        """Bring the watches up to date with an entry that has come or gone."""
        old = parent.children.pop(name, None)
        new = _Watch(os.path.join(parent.name, name))
        try:
            if not stat.S_ISDIR(os.lstat(os.path.join(self._path, new.name)).st_mode):
                return []
            parent.children[name] = new
            return self._start(new)
        except _GONE:
            return []
        finally:
            if old is not None:
                old.close()

    def _on_event(
        self, watch: _Watch, error: OSError | None, name: bytes, renamed: bool, changed: bool
    ) -> None:
        if self._closed or (name == b"." and watch is not self._root):
            return
        own_name = os.path.basename(os.path.normpath(self._path)) if name == b"." else None
        names = [own_name or os.path.join(watch.name, name)]
        try:
            if error is not None:
                raise error
            if self._recursive and not changed and not own_name and watch.handle is not None:
                names += self._follow(watch, name)
        except OSError as failure:
            self.close()
            self.emit("error", failure)
            return
        for each in names:
            if not self._closed:
                self.emit("change", "rename" if renamed else "change", self._as_given(each))


def watch(
    path: str | bytes | os.PathLike[Any],
    listener: Callable[..., object] | None = None,
    *,
    recursive: bool = False,
    persistent: bool = True,
    signal: AbortSignal | None = None,
) -> FSWatcher:
    """Call `listener(event_type, filename)` when a file, or an entry of a directory, changes.

    With `persistent=False` the loop may end meanwhile. An aborted `signal` closes the watcher.
    """
    if listener is not None:
        _native.check_callback(listener, "listener", 2, "(event_type, filename)")
    if signal is not None:
        check_signal(signal)
    watcher = FSWatcher(path, recursive, persistent)
    if listener is not None:
        watcher.on("change", listener)
    if signal is not None:
        watcher.once("close", on_abort(signal, lambda _: watcher.close()))
    return watcher
