"""Sending a file, for `static` and `res.send_file`."""

import errno
import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import formatdate
from typing import Any

from .. import fs
from .._errors import coded, invalid_value
from .._native import File, ServerResponse, express_open
from . import _conditions, _media
from ._errors import HttpError

_MISSING = errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP, errno.EISDIR
_YEAR = 365 * 24 * 3600


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How files are found and described. `max_age` is in milliseconds."""

    index: str | Sequence[str] | bool = "index.html"
    extensions: Sequence[str] = ()
    dotfiles: str = "ignore"
    etag: bool = True
    last_modified: bool = True
    accept_ranges: bool = True
    cache_control: bool = True
    max_age: float = 0
    immutable: bool = False
    headers: Mapping[str, Any] = field(default_factory=dict)
    set_headers: Callable[[Any, str], object] | None = None

    def __post_init__(self) -> None:
        if self.dotfiles not in ("allow", "deny", "ignore"):
            raise invalid_value("dotfiles", "'allow', 'deny' or 'ignore'", self.dotfiles)
        if not (isinstance(self.max_age, (int, float)) and self.max_age >= 0):
            raise invalid_value("max_age", "a number of milliseconds", self.max_age)
        if self.index is True:
            raise invalid_value("index", "a name, a list of names or False", self.index)


class Transfer:
    """One file on its way. `done(error)` is called once, with None if all of it was sent."""

    def __init__(
        self, res: ServerResponse, root: str, options: FileOptions, done: Callable[[Any], object]
    ) -> None:
        self._res = res
        self._root = root
        self._options = options
        self._done = done
        self._candidates: list[str] = []
        self._failure: Exception | None = None

    def start(self, path: str) -> None:
        """Send the file at `path`, which is decoded and is taken to lie within the root."""
        try:
            self._candidates = self._list_candidates(path)
        except HttpError as error:
            self._done(error)
        else:
            express_open(self._root, self._candidates[0], self._opened)

    def _list_candidates(self, path: str) -> list[str]:
        options = self._options
        if "\0" in path:
            raise HttpError(400)
        name = posixpath.normpath(path.lstrip("/"))
        # Without a root, any ".." may be the doing of a client.
        if ".." in (path if self._root == "/" else name).split("/"):
            raise HttpError(403)
        if options.dotfiles != "allow" and name != "." and "/." in f"/{name}":
            raise HttpError(403 if options.dotfiles == "deny" else 404)
        if path.endswith("/"):
            if not options.index:
                raise HttpError(404)
            return [f"{name}/{index}" for index in _media.flatten([options.index])]
        if not options.extensions or "." in posixpath.basename(name):
            return [name]
        return [name, *(f"{name}.{end}" for end in _media.flatten([options.extensions]))]

    def _opened(self, error: Any, opened: tuple[bytes | File, int, float]) -> None:
        name = self._candidates.pop(0)
        number = getattr(error, "errno", None)
        if error is None:
            self._answer(name, *opened)
        elif number not in _MISSING:
            self._done(error)
        elif self._candidates and number != errno.EISDIR:
            express_open(self._root, self._candidates[0], self._opened)
        else:
            self._done(HttpError(404, code=error.code))

    def _answer(self, name: str, content: bytes | File, size: int, modified: float) -> None:
        res = self._res
        if res.destroyed:
            self._closed()
            return
        try:
            self._describe(name, size, modified)
            start, stop = self._choose_part(size)
        except Exception as error:
            self._done(error)
            return
        res.once("close", self._closed)
        if start == stop or res.req.method == "HEAD":
            res.end()
        elif isinstance(content, bytes):
            res.end(content[start:stop])
        else:
            source = fs.create_read_stream(fd=content, start=start, end=stop - 1)
            source.on("error", self._read_failed).pipe(res)

    def _describe(self, name: str, size: int, modified: float) -> None:
        res, options = self._res, self._options
        res.set_headers(options.headers)
        if options.set_headers is not None:
            options.set_headers(res, posixpath.normpath(posixpath.join(self._root, name)))
        lifetime = f"public, max-age={int(min(options.max_age / 1000, _YEAR))}"
        defaults = {
            "Accept-Ranges": options.accept_ranges and "bytes",
            "Cache-Control": options.cache_control and lifetime + ", immutable" * options.immutable,
            "Last-Modified": options.last_modified and formatdate(modified // 1000, usegmt=True),
            "ETag": options.etag and f'W/"{size:x}-{round(modified):x}"',
            "Content-Type": _media.with_charset(
                _media.type_of_extension(posixpath.splitext(name)[1]) or _media.OCTETS
            ),
        }
        for header, value in defaults.items():
            if value and not res.has_header(header):
                res.set_header(header, value)

    def _choose_part(self, size: int) -> tuple[int, int]:
        res = self._res
        _conditions.check_preconditions(res)
        if _conditions.is_fresh(res):
            res.status_code = 304
            _conditions.drop_content_headers(res)
            return 0, 0
        part = _conditions.choose_range(res, size) if self._options.accept_ranges else None
        start, stop = part or (0, size)
        if part is not None:
            res.status_code = 206
            res.set_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        res.set_header("Content-Length", stop - start)
        return start, stop

    def _read_failed(self, error: Exception) -> None:
        self._failure = error
        self._res.destroy(error)

    def _closed(self) -> None:
        if self._res.writable_finished:
            self._done(None)
        else:
            self._done(self._failure or coded(ConnectionAbortedError("aborted"), "ECONNABORTED"))
