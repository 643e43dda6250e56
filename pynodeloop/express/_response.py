"""Response: what Express adds to a ServerResponse."""

import html
import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from .._errors import invalid_value
from .._native import ServerResponse, express_next, express_send, run_error_first
from . import _media
from ._conditions import drop_content_headers, is_fresh
from ._cookies import format_cookie
from ._errors import reason_of
from ._files import FileOptions, Transfer
from ._json import to_json
from ._request import Lazy
from ._settings import DEFAULTS
from ._url import encode_url

_FilePath = str | os.PathLike[str]


class Locals(SimpleNamespace):
    """Values by attribute or by key."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def __contains__(self, name: str) -> bool:
        return name in vars(self)


def _attachment(name: _FilePath | None) -> str:
    """RFC 6266: a plain name for any client, and the real one where that differs."""
    if name is None:
        return "attachment"
    name = os.path.basename(name)
    plain = re.sub(r"[^ -~]", "?", name)
    header = 'attachment; filename="{}"'.format(re.sub(r'["\\]', r"\\\g<0>", plain))
    if plain == name and "%" not in name:
        return header
    return f"{header}; filename*=UTF-8''{quote(name, '!', errors='replace')}"


class Response(ServerResponse):
    """The server's own response object, which takes this class when it enters a router."""

    if TYPE_CHECKING:
        req: Any  # type: ignore[misc]

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    @Lazy
    def locals(self) -> Locals:
        """A place for what middleware wants to pass on."""
        return Locals()

    @property
    def app(self) -> Any:
        """The app that is handling the request."""
        return self.req.app

    def status(self, code: int) -> Self:
        """Set the status."""
        self.status_code = code
        return self

    def send_status(self, code: int) -> Self:
        """Answer with a status, and its phrase as the body."""
        return self.status(code).type("txt").send(reason_of(code))

    def send(self, body: object = None) -> Self:
        """Answer with a str as HTML, a buffer as bytes, or anything else as JSON."""
        if isinstance(body, str):
            if named := self.get_header("content-type"):
                self.set_header("Content-Type", _media.as_utf8(str(named)))
            return self._send(body.encode("utf-8", "replace"), "text/html; charset=utf-8")
        if isinstance(body, (bytes, bytearray, memoryview)):
            return self._send(bytes(body), _media.OCTETS)
        return express_send(self, b"", None, 0) if body is None else self.json(body)

    def json(self, value: object) -> Self:
        """Answer with JSON. Dates, times, UUIDs and decimals are strings; dataclasses, objects."""
        return self._send(to_json(value), "application/json; charset=utf-8")

    def _send(self, body: bytes, default_type: str) -> Self:
        app = self.req.app
        settings = DEFAULTS if app is None else app._settings
        if settings.make_etag and not self.has_header("etag") and (tag := settings.make_etag(body)):
            self.set_header("ETag", tag)
        return express_send(self, body, default_type, settings.etag)

    def _end_unless_fresh(self, body: bytes) -> None:
        """The C code calls this where the body may have to be left out."""
        if is_fresh(self):
            self.status_code = 304
        if self.status_code in (204, 304):
            drop_content_headers(self)
            body = b""
        self.end(body)

    def set(self, name: str | Mapping[str, Any], value: Any = None) -> Self:
        """Set a header, or each of a mapping."""
        if not isinstance(name, str):
            for pair in name.items():
                self.set(*pair)
            return self
        return self.type(value) if name.lower() == "content-type" else self.set_header(name, value)

    header = set

    def get(self, name: str) -> Any:
        """Return a header that has been set, or None."""
        return self.get_header(name)

    def append(self, name: str, value: Any) -> Self:
        """Add a value, or a list of them, to a header."""
        return self.append_header(name, value)

    def type(self, name: str) -> Self:
        """Set Content-Type to a media type, or to that of an extension."""
        if "/" not in name:
            name = _media.type_of_extension(name) or _media.OCTETS
        return self.set_header("Content-Type", _media.with_charset(name))

    def vary(self, names: str | Iterable[str]) -> Self:
        """Add to Vary the header names that it lacks."""
        listed = ",".join(_media.flatten([self.get("vary") or "", names]))
        unique: dict[str, str] = {}
        for name in listed.replace(",", " ").split():
            unique.setdefault(name.lower(), name)
        return self.set_header("Vary", "*" if "*" in unique else ", ".join(unique.values()))

    def location(self, url: str) -> Self:
        """Set Location, escaping what a URL may not hold."""
        return self.set_header("Location", encode_url(url))

    def redirect(self, status: int | str, url: str | None = None) -> Self:
        """Answer with a redirection: `redirect(url)` is 302, or `redirect(status, url)`."""
        if isinstance(status, str) == isinstance(url, str):
            raise TypeError("redirect() takes a URL, or a status and then a URL")
        self.status(302 if isinstance(status, str) else status)
        self.location(str(status) if url is None else url)
        note = f"{reason_of(self.status_code)}. Redirecting to {self.get('location')}"
        kind = self.vary("Accept").req.accepts("text", "html")
        if kind is None:
            return self.send()
        body = f"<p>{html.escape(note)}</p>" if kind == "html" else note
        return express_send(self.type(kind), body.encode(), None, 0)

    def cookie(self, name: str, value: object, **options: Any) -> Self:
        """Set a cookie.

        The options are `max_age` (milliseconds), `expires`, `domain`, `path`, `http_only`,
        `secure`, `partitioned`, `priority` and `same_site`.
        """
        return self.append_header("Set-Cookie", format_cookie(name, value, **options))

    def clear_cookie(self, name: str, **options: Any) -> Self:
        """Expire a cookie. Its `path` and `domain` must be the ones that it was set with."""
        options.update(max_age=None, expires=datetime.fromtimestamp(0, UTC))
        return self.cookie(name, "", **options)

    def attachment(self, name: _FilePath | None = None) -> Self:
        """Have the browser save the body, under `name` and with its type."""
        if name is not None:
            self.type(os.path.basename(name))
        return self.set_header("Content-Disposition", _attachment(name))

    def send_file(
        self,
        path: _FilePath,
        callback: Callable[..., object] | None = None,
        *,
        root: _FilePath | None = None,
        **options: Any,
    ) -> None:
        """Answer with a file: an absolute path, or one that may not leave `root`.

        The options are those of `static`. An error goes to `callback(err)`, or else to `next`.
        """
        if root is None and not os.path.isabs(path):
            raise invalid_value("path", "absolute, unless root is given", path)

        next = express_next(self) or self.destroy

        def done(error: BaseException | None) -> None:
            if callback is not None:
                run_error_first(callback, error)
            elif error is not None and not isinstance(error, ConnectionAbortedError):
                next(None if getattr(error, "code", None) == "EISDIR" else error)

        folder = "/" if root is None else os.path.abspath(root)
        Transfer(self, folder, FileOptions(**options), done).start(os.fspath(path))

    def download(
        self,
        path: _FilePath,
        name: str | None = None,
        callback: Callable[..., object] | None = None,
        **options: Any,
    ) -> None:
        """Send a file for the browser to save, under `name` or its own."""
        disposition = {"Content-Disposition": _attachment(name or path)}
        options["headers"] = {**options.get("headers", {}), **disposition}
        if options.get("root") is None and not os.path.isabs(path):
            path = os.path.join(os.getcwd(), path)
        self.send_file(path, callback, **options)

    def _answer_for(self, error: BaseException) -> bool:
        """An error in a callback that a handler scheduled goes to the error handlers too."""
        next = express_next(self)
        if next is None or self.headers_sent:
            return super()._answer_for(error)
        next(error)
        return True
