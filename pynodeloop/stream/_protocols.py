"""What the stream types call for `with`, `async with` and `from_`."""

from typing import Any

from .._native import Promise, Readable, Stream, Writable
from ._finished import finished, ignore
from ._sources import from_iterable

__all__ = ["enter_async", "from_iterable", "leave", "leave_async"]


def _is_consumed(stream: Readable) -> bool:
    """Whether a pipe, a listener or an iteration reads it."""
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
