"""The streams of `Readable.from_`."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Generator, Iterable, Iterator
from typing import Any

from .._errors import coded, invalid_type
from .._native import Promise, Readable, spawn

_ONE_CHUNK = (str, bytes, bytearray, memoryview)


def _none_error() -> TypeError:
    return coded(TypeError("a stream's chunk cannot be None"), "ERR_STREAM_NULL_VALUES")


class IteratorStream(Readable):
    """Reads a plain iterator."""

    def __init__(self, iterator: Iterator[Any], **options: Any) -> None:
        self._iterator = iterator
        super().__init__(**options)

    def _read(self) -> None:
        for item in self._iterator:
            if item is None:
                raise _none_error()
            if not self.push(item):
                return
        self.push(None)

    def _destroy(self) -> object:
        # In a microtask, since the generator itself may be what destroys the stream.
        return Promise.resolve().then(self._close)

    def _close(self) -> None:
        if isinstance(self._iterator, Generator):
            self._iterator.close()


class AsyncIteratorStream(Readable):
    """Reads an async iterator, all in one task, so that its timeouts and task groups work."""

    def __init__(self, iterator: AsyncIterator[Any], **options: Any) -> None:
        self._iterator = iterator
        self._pumped: Promise[None] | None = None
        self._task: asyncio.Task[Any] | None = None
        self._wake: Callable[[], None] | None = None
        super().__init__(**options)

    def _read(self) -> None:
        if self._wake is not None:
            self._wake()
        elif self._task is None and self._pumped is None:
            self._pumped = spawn(self._pump())
            self._pumped.catch(self.destroy)

    async def _pump(self) -> None:
        self._task = asyncio.current_task()
        try:
            await Promise.resolve()
            await self._push_all()
        except asyncio.CancelledError:
            self.destroy()
        finally:
            self._task = None
            await self._close()

    async def _push_all(self) -> None:
        async for item in self._iterator:
            if item is None:
                raise _none_error()
            if not self.push(item) and not self.destroyed:
                wanted, self._wake, _ = Promise.with_resolvers()
                await wanted
                self._wake = None
            if self.destroyed:
                return
        self.push(None)

    async def _close(self) -> None:
        if hasattr(self._iterator, "aclose"):
            await self._iterator.aclose()

    def _destroy(self) -> object:
        if self._wake is not None:
            self._wake()
        elif self._task is not None:
            Promise.resolve().then(self._interrupt)
        return self._pumped or self._close()

    def _interrupt(self) -> None:
        if self._task is not None:
            self._task.cancel()


def from_iterable(iterable: object, options: dict[str, Any] | None = None) -> Readable:
    """Make a stream of the items, as `Readable.from_` does."""
    options = {"object_mode": True, "high_water_mark": 1} | (options or {})
    if isinstance(iterable, _ONE_CHUNK):
        iterable = [iterable]
    if isinstance(iterable, AsyncIterable):
        return AsyncIteratorStream(aiter(iterable), **options)
    if isinstance(iterable, Iterable):
        return IteratorStream(iter(iterable), **options)
    raise invalid_type("iterable", "an iterable or an async iterable", iterable)
