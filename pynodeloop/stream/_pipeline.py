"""Joining streams, iterables and generator functions, so that they succeed or fail together."""

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from typing import Any

from .._abort import AbortSignal, abort_error, check_signal, on_abort
from .._errors import AbortError, coded, invalid_type
from .._native import (
    Promise,
    Readable,
    Stream,
    Writable,
    check_callback,
    next_tick,
    run_callback,
    run_error_first,
    spawn,
)
from ._finished import PREMATURE_CLOSE, Watch, ignore, premature_close
from ._sources import from_iterable


def _is_consequence(error: object) -> bool:
    """Whether the error tells only that a stage was closed, and a later one may tell why."""
    return isinstance(error, AbortError) or getattr(error, "code", None) == PREMATURE_CLOSE


def _check_stages(stages: Sequence[object]) -> None:
    if len(stages) < 2:
        raise coded(TypeError("a pipeline needs a source and a destination"), "ERR_MISSING_ARGS")
    for index, stage in enumerate(stages):
        name = f"stage {index + 1} of the pipeline"
        if callable(stage):
            check_callback(stage, name, min(index, 1), "(source)" if index else "()")
        elif index > 0 and not isinstance(stage, Writable):
            raise invalid_type(name, "a Writable or a function", stage)
        elif (
            isinstance(stage, Stream)
            and index + 1 < len(stages)
            and not isinstance(stage, Readable)
        ):
            raise invalid_type(name, "a Readable", stage)


class _Pipeline:
    """Reports once every stage that it waits for is done, and closes the rest at an error."""

    def __init__(self, report: Callable[[Any, Any], object], ends: bool) -> None:
        self._report = report
        self._ends = ends
        self._error: object = None
        self._value: object = None
        self._awaited: set[object] = {self}
        self._watches: list[tuple[Stream, Watch]] = []
        self._closers: list[Callable[[], object]] = []
        self._forget_signal: Callable[[], object] = ignore
        self._kept: Stream | None = None

    def start(self, stages: Sequence[Any], signal: AbortSignal | None) -> None:
        """Join the stages. What a function among them raises is the pipeline's error."""
        last = stages[-1]
        if isinstance(last, Writable) and (last._outlives_pipes or not self._ends):
            self._kept = last
        for index, stage in enumerate(stages):
            if isinstance(stage, Stream):
                self._adopt(stage, is_read=index < len(stages) - 1, is_written=index > 0)
        try:
            if signal is not None:
                self._forget_signal = on_abort(signal, lambda why: self._fail(abort_error(why)))
            if self._error is None:
                self._join(stages)
        except Exception as error:
            self._fail(error)
        self._done(self)

    def _join(self, stages: Sequence[Any]) -> None:
        output = self._as_stream(stages[0]() if callable(stages[0]) else stages[0], stages)
        for index, stage in enumerate(stages[1:], 2):
            if isinstance(stage, Writable):
                self._connect(output, stage)
                output = stage  # type: ignore[assignment]
            elif index < len(stages):
                output = self._as_stream(stage(output), stages)
            else:
                self._consume(stage(output))

    def _as_stream(self, source: Any, stages: Sequence[Any]) -> Readable:
        if inspect.iscoroutine(source):
            source.close()
            raise coded(
                TypeError("only a pipeline's last function may return rather than yield"),
                "ERR_INVALID_RETURN_VALUE",
            )
        stream = source if isinstance(source, Readable) else from_iterable(source)
        if not any(stream is stage for stage in stages):
            self._adopt(stream, is_read=True, is_written=False)
        return stream

    def _adopt(self, stream: Stream, is_read: bool, is_written: bool) -> None:
        """Hear the stream's errors, and see that it does not outlast a failure."""
        succeeded = False

        def note(error: object) -> None:
            nonlocal succeeded
            succeeded = error is None

        def close() -> None:
            if stream is not self._kept and not succeeded:
                if is_written:
                    stream.destroy(self._error)
                else:
                    run_callback(stream._abandon, self._error)
            if not stream.destroyed or not stream._emits_close:
                for watched, watch in self._watches:
                    if watched is stream:
                        self._done(watch)

        self._watches.append((stream, Watch(stream, note, is_read, is_written)))
        self._closers.append(close)
        if stream is not self._kept:
            stream.on("error", self._on_error)

    def _on_error(self, error: object) -> None:
        if not _is_consequence(error):
            self._fail(error)

    def _wait_for(self, stream: Stream, readable: bool) -> None:
        def conclude(error: object) -> None:
            self._done(watch, error)

        watch = Watch(stream, conclude, readable, not readable)
        self._watches.append((stream, watch))
        self._awaited.add(watch)

    def _connect(self, source: Readable, destination: Writable) -> None:
        def cut_short(error: object) -> None:
            if error is not None or not source.readable_ended:
                self._fail(error or premature_close())

        def end() -> None:
            if not destination.writable_ended:
                destination.end()

        source._feed(destination)
        self._watches.append((destination, Watch(destination, cut_short, readable=False)))
        if destination is not self._kept:
            if source.readable_ended:
                next_tick(end)
            else:
                source.once("end", end)
        self._wait_for(source, readable=True)
        if destination is not self._kept:
            self._wait_for(destination, readable=False)

    def _consume(self, result: object) -> None:
        """Wait for what the last function returned."""
        if isinstance(result, AsyncIterable):
            output = self._as_stream(result, ())
            self._wait_for(output.resume(), readable=True)
            return
        if not isinstance(result, Awaitable):
            message = "a pipeline's last function must be async, or return an async iterable"
            raise coded(TypeError(message), "ERR_INVALID_RETURN_VALUE")

        def succeed(value: object) -> None:
            self._value = value
            self._done(promise)

        promise = spawn(result)
        self._awaited.add(promise)
        promise.then(succeed, lambda error: self._done(promise, error))

    def _fail(self, error: object) -> None:
        if self._error is None or (_is_consequence(self._error) and not _is_consequence(error)):
            self._error = error
        self._close_stages()

    def _close_stages(self) -> None:
        self._forget_signal()
        while self._closers:
            self._closers.pop(0)()

    def _done(self, part: object, error: object = None) -> None:
        if error is not None:
            self._fail(error)
        if part not in self._awaited:
            return
        self._awaited.remove(part)
        if self._awaited:
            return
        self._close_stages()
        for stream, watch in self._watches:
            if not stream.destroyed:
                watch.remove()
                stream.off("error", self._on_error)
        next_tick(self._report, self._error, self._value)


def _takes_callback(stages: Sequence[object]) -> bool:
    """A last function is a stage if it is async, or if no destination comes before it."""
    if not stages or not callable(last := stages[-1]) or inspect.isasyncgenfunction(last):
        return False
    if len(stages) == 2:
        return isinstance(stages[0], list | tuple) and not inspect.iscoroutinefunction(last)
    if not inspect.iscoroutinefunction(last):
        return True
    before = stages[-2] if len(stages) > 2 else None
    is_sink = isinstance(before, Writable) and not isinstance(before, Readable)
    return is_sink or inspect.iscoroutinefunction(before)


def pipeline(
    *stages: Any,
    callback: Callable[..., object] | None = None,
    signal: AbortSignal | None = None,
    end: bool = True,
) -> Any:
    """Pipe each stage into the next, and call `callback(err, value)` once when all are done.

    The first stage is a readable, an iterable, or a function that returns one. A later stage is a
    stream, or an async generator function that is given what comes before it; the last may be an
    `async def`, whose result is `value`. An error in any stage closes all of them. With
    `end=False` the destination stays open. Returns the last stage, or a promise if there is no
    callback.
    """
    if callback is None and _takes_callback(stages):
        stages, callback = stages[:-1], stages[-1]
    if len(stages) == 1 and isinstance(stages[0], list | tuple):
        stages = tuple(stages[0])
    _check_stages(stages)
    if signal is not None:
        check_signal(signal)
    if callback is not None:
        check_callback(callback, "callback", 2, "(err, value)")
        _Pipeline(lambda *outcome: run_error_first(callback, *outcome), end).start(stages, signal)
        return stages[-1]
    promise, resolve, reject = Promise.with_resolvers()

    def settle(error: object, value: object) -> None:
        if error is None:
            resolve(value)
        else:
            reject(error)

    _Pipeline(settle, end).start(stages, signal)
    return promise
