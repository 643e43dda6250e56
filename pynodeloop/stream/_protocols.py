"""What the stream types call for `async for`, `with`, `async with` and `from_`."""

from collections.abc import Callable
from typing import Any

from .._errors import as_exception
from .._native import Promise, Readable, Stream, Writable
from ._finished import Watch, finished, ignore
from ._sources import from_iterable

__all__ = ["enter_async", "from_iterable", "iterate", "leave", "leave_async"]


class _Reading:
    """The listeners of one iteration. They must not hold its iterator, whose end is its drop."""

    def __init__(self, stream: Readable) -> None:
        self._stream = stream
        self._waiting: list[Callable[[], None]] = []
        self._over = False
        self._error: object = None
        stream.on("readable", self._wake)
        self._watch = Watch(stream, self._conclude, writable=False)

    def _wake(self) -> None:
        while self._waiting:
            self._waiting.pop(0)()

    def _conclude(self, error: object) -> None:
        self._over, self._error = True, error
        self._wake()

    async def next(self) -> Any:
        stream = self._stream
        while stream.destroyed or (chunk := stream.read()) is None:
            if self._over:
                error, self._error = self._error, None
                self.leave()
                raise StopAsyncIteration if error is None else as_exception(error)
            promise, resolve, _ = Promise.with_resolvers()
            self._waiting.append(resolve)
            await promise
        return chunk

    def leave(self) -> None:
        stream = self._stream
        if not stream.readable_ended:
            stream._abandon()
        if not stream.destroyed:
            self._watch.remove()
            stream.off("readable", self._wake)
            self._conclude(None)


class _Iterator:
    def __init__(self, stream: Readable) -> None:
        self._reading = _Reading(stream)

    def __aiter__(self) -> "_Iterator":
        return self

    async def __anext__(self) -> Any:
        return await self._reading.next()

    async def aclose(self) -> None:
        self._reading.leave()

    def __del__(self) -> None:
        try:
            self._reading.leave()
        except (RuntimeError, AttributeError):
            return


def iterate(stream: Readable) -> _Iterator:
    """Start an `async for`."""
    return _Iterator(stream)


def _is_consumed(stream: Readable) -> bool:
    return stream.listener_count("data") + stream.listener_count("readable") > 0


def leave(stream: Stream, exit_arguments: tuple[Any, ...]) -> None:
    """End a `with` block."""
    error = exit_arguments[1] if len(exit_arguments) > 1 else None
    if stream.destroyed:
        return
    if not isinstance(stream, Writable):
        stream._abandon()
    elif stream._outlives_pipes:
        return
    elif error is not None:
        # The exception is on its way to the caller already.
        stream.on("error", ignore).destroy(error if isinstance(error, Exception) else None)
    else:
        if isinstance(stream, Readable) and not _is_consumed(stream):
            # Closing it now would drop what was written, and unread output would hold that up.
            stream.resume()
            if stream.writable_finished:
                stream._abandon()
            stream.once("finish", stream._abandon)
        if not stream.writable_ended:
            stream.end()


async def enter_async(stream: Stream) -> Stream:
    """Start an `async with` block."""
    return stream


async def leave_async(stream: Stream, exit_arguments: tuple[Any, ...]) -> None:
    """End an `async with` block, and wait until all is written and the stream is closed."""
    leave(stream, exit_arguments)
    raised = len(exit_arguments) > 1 and exit_arguments[1] is not None
    flushes = isinstance(stream, Writable) and not stream._outlives_pipes and not raised
    try:
        if flushes and (stream.errored is not None or not stream.destroyed):
            await finished(stream, readable=False)
    finally:
        if stream.destroyed and stream._emits_close and not stream._close_emitted:
            await Promise(lambda resolve: stream.once("close", lambda: resolve(None)))
