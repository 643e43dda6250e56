"""`async for` over a readable."""

import contextlib
import threading
from typing import Any, Self

from .._errors import as_exception
from .._native import Deferred, Promise, Readable
from .._run import get_loop
from ._finished import Watch


class _Listeners:
    """What an iteration leaves on its stream. It must not hold the iterator: see `__del__`."""

    def __init__(self, stream: Readable, abandons: bool) -> None:
        self.over = self.left = False
        self.error: object = None
        self._stream = stream
        self._abandons = abandons
        self._change: Deferred | None = None
        stream.on("readable", self._wake)
        self._watch = Watch(stream, self._conclude, writable=False)

    def next_change(self) -> Promise[None]:
        """Return a promise that there may be a chunk, or an end."""
        self._change = self._change or Promise.with_resolvers()
        return self._change.promise

    def _wake(self) -> None:
        change, self._change = self._change, None
        if change is not None:
            change.resolve()

    def _conclude(self, error: object) -> None:
        if not self.over:
            self.over, self.error = True, error
            self._wake()

    def leave(self) -> None:
        """Give the stream up. One that was read to its end may still be written to."""
        stream = self._stream
        if self.left:
            return
        self.left = True
        # First, since a "readable" listener would hold up a stream that discards the rest.
        stream.off("readable", self._wake)
        if self._abandons and not stream.readable_ended:
            stream._abandon()
        if not stream.destroyed:
            self._watch.remove()
        self._conclude(None)


class ChunkIterator:
    """Gives a stream's chunks."""

    _listeners: _Listeners | None = None

    def __init__(self, stream: Readable, *, destroy_on_return: bool = True) -> None:
        self._stream = stream
        self._loop, self._thread = get_loop(), threading.get_ident()
        self._listeners = _Listeners(stream, destroy_on_return)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        stream, listeners = self._stream, self._listeners
        while listeners is not None and not listeners.left:
            if not stream.destroyed and (chunk := stream.read()) is not None:
                return chunk
            if not listeners.over:
                await listeners.next_change()
                continue
            listeners.leave()
            if listeners.error is not None:
                raise as_exception(listeners.error)
        raise StopAsyncIteration

    async def aclose(self) -> None:
        """Leave early."""
        if self._listeners is not None:
            self._listeners.leave()

    def __del__(self) -> None:
        # All that `async for` does on `break` or an exception is to drop its iterator.
        if self._listeners is None or self._listeners.left:
            return
        with contextlib.suppress(RuntimeError):  # The loop is closed, or a parent process's.
            if threading.get_ident() == self._thread:
                self._listeners.leave()
            else:
                self._loop.call_soon_threadsafe(self._listeners.leave)
