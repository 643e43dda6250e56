"""The streams of `Readable.from_`."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from typing import Any

from .._errors import coded, invalid_type
from .._native import Promise, Readable, spawn, stream_of_iterator
from .._run import get_loop


class AsyncIteratorStream(Readable):
    """Reads an async iterator, all in one task, so that its timeouts and task groups work."""

    def __init__(self, iterator: AsyncIterator[Any], **options: Any) -> None:
        self._iterator = iterator
        self._started = False
        self._pumped: Promise[None] | None = None
        self._task: asyncio.Task[Any] | None = None
        self._wake: Callable[[], None] | None = None
        super().__init__(**options)

    def _read(self) -> None:
        if self._wake is not None:
            self._wake()
        elif not self._started:
            self._started = True
            self._pumped = spawn(self._pump())
            self._pumped.catch(self.destroy)

    async def _pump(self) -> None:
        self._task = asyncio.current_task()
        try:
            await Promise.resolve()  # No item is given inside read().
            await self._push_all()
        except asyncio.CancelledError:
            self._task = None
            self.destroy()
        except Exception:
            await self._close()
            raise
        await self._close()

    async def _push_all(self) -> None:
        # While it waits to be read, the task is not one that the loop holds or would miss: a
        # stream that nobody reads is garbage.
        loop, task = get_loop(), self._task
        assert task is not None
        loop._drop_quietly([task])
        held = loop._spawned
        async for item in self._iterator:
            if item is None:
                raise coded(TypeError("chunk cannot be None"), "ERR_STREAM_NULL_VALUES")
            if not self.push(item) and not self.destroyed:
                wanted, self._wake, _ = Promise.with_resolvers()
                held.discard(task)
                await wanted
                held.add(task)
                self._wake = None
            if self.destroyed:
                return
        self.push(None)

    async def _close(self) -> None:
        self._task = None
        if hasattr(self._iterator, "aclose"):
            await self._iterator.aclose()

    def _destroy(self) -> object:
        if self._wake is not None:
            self._wake()
        elif self._task is not None and not getattr(self._task.get_coro(), "cr_running", False):
            self._task.cancel()
        return self._pumped or self._close()


def from_iterable(iterable: object, options: dict[str, Any] | None = None) -> Readable:
    """Make a stream of the items, as `Readable.from_` does."""
    options = {"high_water_mark": 1} | (options or {})
    object_mode = options.pop("object_mode", True)
    if isinstance(iterable, str | bytes | bytearray | memoryview):
        iterable = [iterable]
    if isinstance(iterable, AsyncIterable):
        return AsyncIteratorStream(aiter(iterable), object_mode=object_mode, **options)
    if isinstance(iterable, Iterable):
        return stream_of_iterator(iter(iterable), object_mode, **options)
    raise invalid_type("iterable", "an iterable or an async iterable", iterable)
