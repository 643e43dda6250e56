"""What fetch gives."""

from __future__ import annotations

import builtins
import codecs
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from .._closable import Closable
from .._errors import coded
from .._native import ClientResponse, Promise, Readable
from ._headers import Headers

if TYPE_CHECKING:
    from ..http._target import Origin
    from ._body import Body

_T = TypeVar("_T")

_BODILESS_STATUSES = (204, 205, 304)


def _to_text(data: bytes) -> str:
    return data.removeprefix(codecs.BOM_UTF8).decode(errors="replace")


def _to_json(data: bytes) -> Any:
    import json

    return json.loads(_to_text(data))


class Response(Closable):
    """A response whose head has arrived. Its body can be read once, in one of four ways."""

    __slots__ = (
        "__weakref__",
        "_body",
        "_message",
        "_place",
        "_stream",
        "_used",
        "headers",
        "redirected",
        "status",
    )

    def __init__(
        self,
        message: ClientResponse,
        headers: Headers,
        body: Body,
        place: tuple[Origin, str],
        redirected: bool,
    ) -> None:
        self.status = message.status_code
        """The HTTP status."""
        self.headers = headers
        """The headers, as a read-only mapping that ignores case."""
        self.redirected = redirected
        """Whether a redirect was followed."""
        self._message = message
        self._place = place
        self._body = body
        self._stream: Readable | None = None
        self._used = False

    @property
    def ok(self) -> bool:
        """Whether the status is from 200 to 299."""
        return 200 <= self.status < 300

    @property
    def status_text(self) -> str:
        """The reason phrase."""
        return self._message.status_message

    @property
    def url(self) -> str:
        """Where it came from, after any redirects."""
        origin, path = self._place
        return f"{origin.protocol}//{origin.host}{path}"

    @property
    def body(self) -> Readable | None:
        """The body as a stream of bytes, or None for a response that cannot have one."""
        if self.status in _BODILESS_STATUSES or self._message.req.method == "HEAD":
            return None
        if self._stream is None:
            if self._used:
                raise _already_read()
            self._stream = self._body.stream()
        return self._stream

    @property
    def body_used(self) -> bool:
        """Whether reading the body has begun, or it was given up."""
        stream = self._stream
        if self._used or stream is None:
            return self._used
        return stream.destroyed or stream.readable_did_read or stream.readable_flowing is not None

    def bytes(self) -> Promise[builtins.bytes]:
        """Return a promise for the body."""
        return self._collect(builtins.bytes)

    def text(self) -> Promise[str]:
        """Return a promise for the body, decoded as UTF-8."""
        return self._collect(_to_text)

    def json(self) -> Promise[Any]:
        """Return a promise for the body, parsed as JSON."""
        return self._collect(_to_json)

    def close(self) -> None:
        """Give up what is left of the body."""
        self._used = True
        if self._stream is not None:
            self._stream.destroy()
        self._body.release()

    def _collect(self, convert: Callable[[builtins.bytes], _T]) -> Promise[_T]:
        if self._used or (self._stream is not None and self.body_used):
            return Promise.reject(_already_read())
        self._used = True
        return self._body.collect(convert, self._stream)

    def __repr__(self) -> str:
        return f"<Response {self.status} from {self.url}>"


def _already_read() -> RuntimeError:
    return coded(RuntimeError("the body has already been read, or closed"), "ERR_BODY_ALREADY_USED")
