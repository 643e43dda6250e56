"""Joining streams, iterables and generator functions, so that they succeed or fail together."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from typing import Any

from .._abort import AbortSignal, abort_error, check_signal, on_abort
from .._errors import AbortError, as_exception, coded, invalid_type
from .._native import (
    Promise,
    Readable,
    Stream,
    Writable,
    check_callback,
    next_tick,
    run_error_first,
    spawn,
)
from ._finished import PREMATURE_CLOSE, Watch, ignore, premature_close
from ._sources import from_iterable
from ._stage import Stage


def _is_consequence(error: object) -> bool:
    """Whether the error tells only that a stage was closed, and a later one may tell why."""
    closed = isinstance(error, AbortError | asyncio.CancelledError)
    return closed or getattr(error, "code", None) == PREMATURE_CLOSE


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


def _invalid_result(message: str) -> TypeError:
    return coded(TypeError(message), "ERR_INVALID_RETURN_VALUE")


class _Pipeline:
    """Reports once every stage that it waits for is done, and closes the rest at an error."""

    def __init__(self, report: Callable[[Any, Any], object]) -> None:
        self._report = report
        self._error: object = None
        self._value: object = None
        self._stages: list[Stage] = []
        self._awaited: set[object] = {self}
        self._consumer: asyncio.Task[Any] | None = None
        self._forget_signal: Callable[[], object] = ignore

    def start(self, parts: Sequence[Any], signal: AbortSignal | None, end: bool) -> None:
        """Join the parts. What a function among them raises is the pipeline's error."""
        last = len(parts) - 1
        keeps_last = not end or (isinstance(parts[last], Writable) and parts[last]._outlives_pipes)
        stages = [
            self._adopt(part, index < last, index > 0, index == last and keeps_last)
            if isinstance(part, Stream)
            else part
            for index, part in enumerate(parts)
        ]
        try:
            if signal is not None:
                self._forget_signal = on_abort(signal, self._abort)
            if self._error is None:
                self._join(stages)
        except Exception as error:
            self._fail(error)
        self._done(self)

    def _join(self, stages: Sequence[Any]) -> None:
        first, *rest = stages
        source = self._as_stage(first() if callable(first) else first)
        for index, stage in enumerate(rest, 1):
            source.feeds_function = not isinstance(stage, Stage)
            if not source.feeds_function:
                self._connect(source, stage)
            elif index < len(rest):
                stage = self._as_stage(stage(source.stream))
            else:
                self._consume(stage(source.stream))
                return
            stage.upstream, source = source, stage

    def _as_stage(self, source: object) -> Stage:
        if isinstance(source, Stage):
            return source
        if inspect.iscoroutine(source):
            source.close()
            raise _invalid_result("only a pipeline's last function may return rather than yield")
        return self._adopt(source if isinstance(source, Readable) else from_iterable(source))

    def _adopt(
        self,
        stream: Stream,
        is_read: bool = True,
        is_written: bool = False,
        stays_open: bool = False,
    ) -> Stage:
        stage = Stage(stream, is_read, is_written, stays_open)
        stage.listen("error", self._on_error)
        stage.listen("close", lambda: self._on_close(stage))
        self._stages.append(stage)
        return stage

    def _on_error(self, error: object) -> None:
        if not _is_consequence(error):
            self._fail(error)

    def _on_close(self, stage: Stage) -> None:
        """A function that has left its source needs nothing more, and its own outcome decides."""
        stream = stage.stream
        was_left = isinstance(stream, Readable) and not stream.readable_ended
        unneeded = stage if stage.feeds_function and was_left and stream.errored is None else None
        while unneeded is not None:
            self._dismiss(unneeded)
            unneeded = unneeded.upstream

    def _wait_for(self, stage: Stage, *, readable: bool) -> None:
        def conclude(error: object) -> None:
            self._done(watch, None if stage.is_dismissed and _is_consequence(error) else error)

        watch = Watch(stage.stream, conclude, readable, not readable)
        stage.watches.append(watch)
        self._awaited.add(watch)

    def _connect(self, before: Stage, after: Stage) -> None:
        source, destination = before.stream, after.stream
        assert isinstance(source, Readable)
        assert isinstance(destination, Writable)

        def cut_short() -> None:
            if not source.readable_ended and not after.is_dismissed:
                self._fail(premature_close())

        def end() -> None:
            if not after.is_dismissed and not destination.writable_ended:
                destination.end()

        if destination.errored is not None:
            raise as_exception(destination.errored)
        if not destination.writable:
            message = "a stage of the pipeline is ended or closed already"
            raise coded(BrokenPipeError(message), "ERR_STREAM_UNABLE_TO_PIPE")
        after.listen("finish", cut_short)
        after.listen("close", cut_short)
        before.piped_into = after
        source._feed(destination)
        if source.readable_ended and not after.stays_open:
            next_tick(end)
        elif not after.stays_open:
            before.listen("end", end)
        self._wait_for(before, readable=True)
        if not after.stays_open:
            self._wait_for(after, readable=False)

    def _consume(self, result: object) -> None:
        """Wait for what the last function returned."""
        if isinstance(result, AsyncIterable):
            output = result if isinstance(result, Readable) else from_iterable(result)
            self._wait_for(self._adopt(output.resume()), readable=True)
        elif isinstance(result, Awaitable):
            self._awaited.add(result)
            spawn(self._await_value(result)).then(
                lambda: self._done(result), lambda error: self._done(result, error)
            )
        else:
            raise _invalid_result("a pipeline's last function must be async")

    async def _await_value(self, result: Awaitable[Any]) -> None:
        self._consumer = asyncio.current_task()
        self._value = await result

    def _abort(self, reason: object) -> None:
        if self._consumer is not None:
            self._consumer.cancel()
        self._fail(abort_error(reason))

    def _fail(self, error: object) -> None:
        if self._error is None or (_is_consequence(self._error) and not _is_consequence(error)):
            self._error = error
        self._close_stages()

    def _close_stages(self) -> None:
        self._forget_signal()
        for stage in self._stages:
            self._dismiss(stage)

    def _dismiss(self, stage: Stage) -> None:
        if stage.is_dismissed:
            return
        stage.dismiss(self._error)
        # One that stays open, or closes in silence, gives nothing to wait for.
        if not (stage.stream.destroyed and stage.stream._emits_close):
            for watch in stage.watches:
                self._done(watch)

    def _done(self, part: object, error: object = None) -> None:
        if error is not None:
            self._fail(error)
        if part not in self._awaited:
            return
        self._awaited.remove(part)
        if not self._awaited:
            self._close_stages()
            for stage in self._stages:
                stage.release()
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
        _Pipeline(lambda *outcome: run_error_first(callback, *outcome)).start(stages, signal, end)
        return stages[-1]
    promise, resolve, reject = Promise.with_resolvers()

    def settle(error: object, value: object) -> None:
        if error is None:
            resolve(value)
        else:
            reject(error)

    _Pipeline(settle).start(stages, signal, end)
    return promise
