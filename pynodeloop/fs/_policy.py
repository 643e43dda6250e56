"""The little that the native functions and streams leave to Python."""

from collections.abc import Callable

from .._abort import AbortSignal, abort_error, on_abort
from .._native import Stream, check_callback, next_tick, run_callback


def listen_for_abort(signal: AbortSignal, cancel: Callable[[object], None]) -> Callable[[], None]:
    """Cancel a job when the signal aborts. Returns what ends this, and raises if it has."""
    forget = on_abort(signal, cancel)

    def end() -> None:
        forget()
        if signal.aborted:
            raise abort_error(signal.reason)

    return end


def call_when_closed(stream: Stream, callback: Callable[..., object]) -> None:
    """Call `callback(err)` once the stream has closed."""
    check_callback(callback, "callback", 1, "(err)")

    def call() -> None:
        run_callback(callback, stream.errored)

    if stream.closed:
        next_tick(call)
    else:
        stream.once("close", call)
