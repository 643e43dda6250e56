"""The way from a connection to the `"message"` listeners and to `async for`."""

from collections import deque
from collections.abc import AsyncIterator

from .._native import Deferred, EventEmitter, Promise, next_tick
from ._connection import Connection

# It is full at either.
_MOST_MESSAGES = 1024
_MOST_BYTES = 64 * 1024


class Inbox:
    """Keeps the messages that nobody takes at once, and holds the connection while it is full.

    Each is emitted as it is taken: by the `async for` in progress, or else for a listener.
    """

    def __init__(self, emitter: EventEmitter) -> None:
        self.connection: Connection | None = None
        self.readers = 0
        self.paused = False
        self._emitter = emitter
        self._messages: deque[str | bytes] = deque()
        self._size = 0
        self._change: Deferred | None = None
        self._watches_listeners = False
        self._closing = False
        self._abandoned = False
        self._overflowed = False
        self._ended = False
        self._error: BaseException | None = None

    def put(self, message: str | bytes) -> None:
        """Emit a message, or keep it. Once one is dropped the rest are too, so none is skipped."""
        if self._overflowed:
            return
        emitter = self._emitter
        if not (self._messages or self.readers) and emitter.listener_count("message"):
            emitter.emit("message", message, type(message) is bytes)
        elif not self._is_full() or self._is_wanted():
            self._messages.append(message)
            self._size += len(message)
            self._wake()
            self.review()
        else:
            self._overflowed = True

    def review(self) -> None:
        """Act on a change in the messages, or in who wants them."""
        emitter = self._emitter
        while self._messages and not (self.readers or self.paused):
            if not emitter.listener_count("message"):
                self._watch_listeners()
                break
            self._take()
        if self.connection is not None and self._is_full() and self._is_wanted():
            self.connection.hold("inbox")

    def note_closing(self, abandoned: bool = False) -> None:
        """From here on, messages that nobody is reading must not hide the peer's close frame."""
        self._closing = True
        self._abandoned |= abandoned
        self._release()

    def end(self, error: BaseException | None) -> None:
        """Let the readers finish, or raise `error`, after the last message."""
        self._ended, self._error = True, error
        self._wake()

    async def read(self) -> AsyncIterator[str | bytes]:
        """Yield the messages. A wait that is cancelled loses none."""
        self.readers += 1
        try:
            while self._messages or not self._ended:
                if self._messages:
                    yield self._take()
                else:
                    self._change = self._change or Promise.with_resolvers()
                    await self._change.promise
        finally:
            self.readers -= 1
            if self._messages:
                self._release()
                self.review()
        if self._error is not None:
            raise self._error

    def _is_full(self) -> bool:
        return self._size >= _MOST_BYTES or len(self._messages) >= _MOST_MESSAGES

    def _is_wanted(self) -> bool:
        if not self._closing or self._emitter.listener_count("message"):
            return True
        return self.readers > 0 and not self._abandoned

    def _take(self) -> str | bytes:
        message = self._messages.popleft()
        self._size -= len(message)
        if not self._messages:
            self._release()
        self._emitter.emit("message", message, type(message) is bytes)
        return message

    def _release(self) -> None:
        if self.connection is not None:
            self.connection.release("inbox")

    def _wake(self) -> None:
        change, self._change = self._change, None
        if change is not None:
            change.resolve()

    def _watch_listeners(self) -> None:
        if not self._watches_listeners:
            self._watches_listeners = True
            self._emitter.on("newListener", self._on_new_listener)

    def _on_new_listener(self, event: object) -> None:
        if event == "message" and self._messages:
            next_tick(self.review)
