"""One stream of a pipeline."""

from collections.abc import Callable

from .._native import Readable, Stream, Writable, run_callback
from ._finished import Watch


class Stage:
    """A stream, its neighbours, and the listeners that the pipeline has on it."""

    def __init__(self, stream: Stream, is_read: bool, is_written: bool, stays_open: bool) -> None:
        self.stream = stream
        self.stays_open = stays_open
        self.upstream: Stage | None = None
        self.piped_into: Stage | None = None
        self.feeds_function = False
        self.is_dismissed = False
        self.watches = [Watch(stream, self._note, is_read, is_written)]
        self._is_written = is_written
        self._succeeded = False
        self._listeners: list[tuple[str, Callable[..., object]]] = []

    def _note(self, error: object) -> None:
        self._succeeded = error is None

    def listen(self, event: str, listener: Callable[..., object]) -> None:
        """Add a listener, until `release()`."""
        self._listeners.append((event, listener))
        self.stream.on(event, listener)

    def dismiss(self, error: object) -> None:
        """Close the stream, unless it has done its part."""
        self.is_dismissed = True
        if self.stays_open or self._succeeded:
            return
        if self._is_written:
            self.stream.destroy(error)
        else:
            run_callback(self.stream._abandon, error)
        after = self.piped_into
        if after is not None and (after.stays_open or not self.stream.destroyed):
            assert isinstance(self.stream, Readable)
            assert isinstance(after.stream, Writable)
            self.stream.unpipe(after.stream)
            # Unpiping pauses a source that lives on to discard the rest.
            run_callback(self.stream._abandon, error)

    def release(self) -> None:
        """Leave a stream that lives on as it was found. A destroyed one may yet emit its error."""
        revives = isinstance(self.stream, Writable) and self.stream._outlives_pipes
        if revives or not self.stream.destroyed:
            for watch in self.watches:
                watch.remove()
            for event, listener in self._listeners:
                self.stream.off(event, listener)
