"""Learning that a stream is done, whether it ended, failed or was closed early."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from .._abort import AbortSignal, abort_error, check_signal, on_abort
from .._errors import coded, invalid_type
from .._native import (
    Promise,
    Readable,
    Stream,
    Writable,
    check_callback,
    next_tick,
    run_error_first,
)

_S = TypeVar("_S", bound=Stream)
PREMATURE_CLOSE = "ERR_STREAM_PREMATURE_CLOSE"


def premature_close() -> ConnectionError:
    """Make the error for a stream that closed before its end."""
    return coded(ConnectionError("the stream closed before its end"), PREMATURE_CLOSE)


def ignore(*_: object) -> None:
    """Hear an error that is reported in another way."""


def _check_stream(stream: object) -> None:
    if not isinstance(stream, Stream):
        raise invalid_type("stream", "a stream", stream)


class Watch:
    """Calls `report(error)` once, never at once, when the chosen sides of a stream are done.

    It goes on listening until `remove()`, so that a later error is not an uncaught one.
    """

    def __init__(
        self,
        stream: Stream,
        report: Callable[[Any], object],
        readable: bool = True,
        writable: bool = True,
    ) -> None:
        self._stream = stream
        self._report: Callable[[Any], object] | None = report
        self._reader = stream if readable and isinstance(stream, Readable) else None
        if self._reader is not None and self._reader._is_read_out:
            self._reader = None
        self._writer = stream if writable and isinstance(stream, Writable) else None
        # The other side may keep the stream open for ever, so only a whole one is seen to close.
        self._awaits_close = (
            stream._closes_itself
            and (readable or not isinstance(stream, Readable))
            and (writable or not isinstance(stream, Writable))
        )
        self._listeners: dict[str, Callable[..., None]] = {
            "end": self._on_side_done,
            "finish": self._on_side_done,
            "error": self.conclude,
            "close": self._on_close,
        }
        if stream.closed or (not self._awaits_close and self._is_over()):
            self._listeners = {"error": ignore}
            next_tick(self._on_close)
        for event, listener in self._listeners.items():
            stream.on(event, listener)

    def conclude(self, error: object = None) -> None:
        """Report now, unless that was done."""
        report, self._report = self._report, None
        if report is not None:
            report(error)

    def remove(self) -> None:
        """Stop listening, and report nothing."""
        self._report = None
        while self._listeners:
            self._stream.off(*self._listeners.popitem())

    def _sides_are_done(self) -> bool:
        return (self._reader is None or self._reader.readable_ended) and (
            self._writer is None or self._writer.writable_finished
        )

    def _is_over(self) -> bool:
        return self._stream._error_emitted or self._stream.destroyed or self._sides_are_done()

    def _on_side_done(self) -> None:
        if self._sides_are_done() and (self._stream.destroyed or not self._awaits_close):
            self.conclude()

    def _on_close(self) -> None:
        reader, writer = self._reader, self._writer
        error = self._stream.errored
        if error is None and (
            (reader is not None and not reader._is_read_out)
            or (writer is not None and not writer._is_written_out)
        ):
            error = premature_close()
        self.conclude(error)


@overload
def finished(
    stream: Stream,
    callback: None = None,
    *,
    readable: bool = True,
    writable: bool = True,
    signal: AbortSignal | None = None,
    cleanup: bool = False,
) -> Promise[None]: ...
@overload
def finished(
    stream: Stream,
    callback: Callable[..., object],
    *,
    readable: bool = True,
    writable: bool = True,
    signal: AbortSignal | None = None,
    cleanup: bool = False,
) -> Callable[[], None]: ...
def finished(
    stream: Stream,
    callback: Callable[..., object] | None = None,
    *,
    readable: bool = True,
    writable: bool = True,
    signal: AbortSignal | None = None,
    cleanup: bool = False,
) -> Promise[None] | Callable[[], None]:
    """Call `callback(err)` once the stream has ended, failed or closed early.

    Returns a function that removes the listeners, or a promise if there is no callback.
    `readable=False` or `writable=False` leaves that side out. An aborted `signal` ends the wait,
    but not the stream. With `cleanup`, the listeners are removed when the wait is over.
    """
    _check_stream(stream)
    if signal is not None:
        check_signal(signal)
    if callback is None:
        promise, resolve, reject = Promise.with_resolvers()
        finished(
            stream,
            lambda error: resolve(None) if error is None else reject(error),
            readable=readable,
            writable=writable,
            signal=signal,
            cleanup=cleanup,
        )
        return promise
    check_callback(callback, "callback", 1, "(err)")
    forget_signal: Callable[[], object] = ignore

    def remove() -> None:
        forget_signal()
        watch.remove()

    def report(error: object) -> None:
        (remove if cleanup else forget_signal)()
        run_error_first(callback, error)

    def abort(reason: object) -> None:
        try:
            watch.conclude(abort_error(reason))
        finally:
            watch.remove()

    watch = Watch(stream, report, readable, writable)
    if signal is not None and signal.aborted:
        next_tick(abort, signal.reason)
    elif signal is not None:
        forget_signal = on_abort(signal, abort)
    return remove


def add_abort_signal(signal: AbortSignal, stream: _S) -> _S:
    """Destroy the stream with `AbortError` when the signal aborts. Returns the stream."""
    _check_stream(stream)
    if not stream.destroyed:
        forget = on_abort(signal, lambda reason: stream.destroy(abort_error(reason)))
        stream.once("close", lambda: forget())
    return stream
