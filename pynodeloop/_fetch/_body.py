"""The body of a fetched response: reading it once, decoding it, and letting go of it."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from .. import zlib
from .._errors import coded
from .._native import ClientResponse, Promise, Readable
from .._run import get_loop
from ..stream import finished, pipeline
from ..stream._finished import ignore

_T = TypeVar("_T")

_CODINGS = {"gzip", "x-gzip", "deflate"}
# Each layer can multiply the size a thousandfold.
_MOST_CODINGS = 5
_ZLIB_METHOD_MASK, _ZLIB_DEFLATE = 0x0F, 8


def _codings(headers: list[str]) -> list[str]:
    """The codings to undo, the outermost first. With an unknown one, the body stays as it came."""
    names = [item.strip() for header in headers for item in header.lower().split(",")]
    names = [name for name in reversed(names) if name not in ("", "identity")]
    if not _CODINGS.issuperset(names):
        return []
    if len(names) > _MOST_CODINGS:
        error = ValueError(f"the response has more than {_MOST_CODINGS} content codings")
        raise coded(error, "ERR_FETCH_TOO_MANY_CODINGS")
    return names


async def _decoded(source: Readable, coding: str) -> Readable:
    """The first byte is looked at: a body may be empty, and "deflate" often lacks its header."""
    async with contextlib.aclosing(source.iterator(destroy_on_return=False)) as chunks:  # type: ignore[type-var]
        first = await anext(chunks, None)
        if first is None:
            return source
        source.unshift(first)
    if coding != "deflate":
        decoder = zlib.create_gunzip()
    elif first[0] & _ZLIB_METHOD_MASK == _ZLIB_DEFLATE:
        decoder = zlib.create_inflate()
    else:
        decoder = zlib.create_inflate_raw()
    pipeline(source, decoder, ignore)
    return decoder


class Body:
    """Until it is read, the connection does not keep the loop alive, and closes with this object.

    So nothing that the connection holds may refer to it, except while a read is waiting.
    """

    __slots__ = ("_content_encoding", "_is_collected", "_loop", "_message")

    def __init__(self, message: ClientResponse, content_encoding: list[str] | None) -> None:
        self._message = message
        self._content_encoding = content_encoding
        self._is_collected = False
        self._loop = get_loop()
        message._set_referenced(False)

    def collect(self, convert: Callable[[bytes], _T], stream: Readable | None) -> Promise[_T]:
        """Return a promise for `convert(all of it)`. `stream` is the one that it made, if any."""
        message = self._message
        if stream is None and self._content_encoding is None:
            self._is_collected = True
            if message.complete and not message.destroyed:
                return _converted(convert, message.read(message.readable_length + 1) or b"")
            message._set_referenced(True)
            return _gathered(message, convert)
        return _gathered(stream or self.stream(), convert)

    def stream(self) -> Readable:
        """Make the stream of the decoded body."""
        return Readable.from_(self._chunks(), object_mode=False).once("close", self.release)

    def release(self) -> None:
        """Close the connection, unless all of the body has arrived."""
        self._message.destroy()

    async def _chunks(self) -> AsyncIterator[bytes]:
        source: Readable = self._message
        self._message._set_referenced(True)
        for coding in _codings(self._content_encoding or []):
            source = await _decoded(source, coding)
        async for chunk in source:
            yield chunk

    def __del__(self) -> None:
        if self._is_collected or self._message.destroyed:
            return
        try:
            self._message.destroy()
        except RuntimeError:  # The loop is another thread's, or closed.
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._message.destroy)


def _converted(convert: Callable[[bytes], _T], data: bytes) -> Promise[_T]:
    try:
        return Promise.resolve(convert(data))
    except Exception as error:
        return Promise.reject(error)


def _gathered(source: Readable, convert: Callable[[bytes], _T]) -> Promise[_T]:
    promise, resolve, reject = Promise.with_resolvers()
    chunks: list[bytes] = []

    def conclude(error: object) -> None:
        try:
            if error is None:
                resolve(convert(b"".join(chunks)))
            else:
                reject(error)
        except Exception as failure:
            reject(failure)
        chunks.clear()

    finished(source, conclude)
    source.on("data", chunks.append).resume()
    promise._when_abandoned(source.destroy)
    return promise
