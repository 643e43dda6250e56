"""The lines of a stream, and questions to whoever types them."""

import math
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any, Self, overload

from ._abort import AbortSignal, abort_error, check_signal, on_abort
from ._closable import Closable
from ._errors import as_exception, coded, invalid_type, invalid_value
from ._native import (
    LineReader,
    Promise,
    Readable,
    Writable,
    check_callback,
    existing_loop,
    next_tick,
    run_callback,
    set_immediate,
)
from ._run import get_loop

__all__ = ["Interface", "create_interface"]

_HIGH_WATER_MARK = 64 * 1024


def _closed_error() -> EOFError:
    return coded(EOFError("the readline interface is closed"), "ERR_USE_AFTER_CLOSE")


def _check_text(argument: str, text: str) -> str:
    if not isinstance(text, str):
        raise invalid_type(argument, "a str", text)
    return text


@dataclass(eq=False)
class _Question:
    query: str
    answer: Callable[..., object]
    reject: Callable[[object], object] | None  # a callback has no way to hear of a failure
    forget_signal: Callable[[], object] = lambda: None


class _Iteration:
    """Lives as long as one `async for`, which meanwhile sets the pace for the listeners too."""

    def __init__(self, lines: "Interface") -> None:
        self._lines = lines

    async def wait_for_line(self) -> str:
        lines = self._lines
        while (line := lines._next_line()) is None:
            if lines.closed:
                if isinstance(lines._error, StopAsyncIteration):  # it would pass for the end
                    raise RuntimeError("reading raised StopAsyncIteration") from lines._error
                raise StopAsyncIteration if lines._error is None else as_exception(lines._error)
            lines._deliver_soon()
            await Promise(lambda resolve: lines._wakers.append(resolve))
        return line

    def __del__(self) -> None:
        lines = self._lines
        if lines.closed or (lines._error is None and not lines.listener_count("line")):
            return
        # The collector may run this in another thread, whose loop is not the interface's.
        if existing_loop() is lines._loop and not lines._loop.is_closed():
            lines._deliver_soon()


class Interface(LineReader, Closable):
    """Gives the lines of `input` to questions, `"line"` listeners and `async for`.

    A line waits until one of those is there to take it, and `"close"` follows the last.
    """

    def __init__(self, input: Readable, output: Writable | None = None, prompt: str = "> ") -> None:
        if not isinstance(input, Readable):
            raise invalid_type("input", "a Readable", input)
        if output is not None and not isinstance(output, Writable):
            raise invalid_type("output", "a Writable", output)
        self._loop = get_loop()
        self.input = input
        """The stream whose lines it gives."""
        self.output = output
        """The stream for prompts and questions, or None."""
        self.closed = False
        """Whether it has closed."""
        self.paused = False
        """Whether it is holding lines back."""
        self._prompt = _check_text("prompt", prompt)
        self._questions: deque[_Question] = deque()
        self._iterations: weakref.WeakSet[_Iteration] = weakref.WeakSet()
        self._wakers: list[Callable[[], object]] = []
        self._delivery_is_due = False
        self._input_is_done = input.readable_ended or input.destroyed or input.errored is not None
        self._error: object = input.errored
        self._listeners: dict[str, Callable[..., None]] = {
            "data": self._on_data,
            "end": self._on_end,
            "error": self._on_stop,
            "close": self._on_stop,
        }
        for event, listener in self._listeners.items():
            input.on(event, listener)
        input.resume()
        self._deliver_soon()

    def get_prompt(self) -> str:
        """Return what `prompt()` writes."""
        return self._prompt

    def set_prompt(self, prompt: str) -> None:
        """Change what `prompt()` writes."""
        self._prompt = _check_text("prompt", prompt)

    def prompt(self) -> None:
        """Write the prompt to the output, and resume. Once closed, do nothing."""
        self._show(self._prompt)

    @overload
    def question(
        self, query: str, callback: None = None, *, signal: AbortSignal | None = None
    ) -> Promise[str]: ...
    @overload
    def question(
        self, query: str, callback: Callable[..., object], *, signal: AbortSignal | None = None
    ) -> None: ...
    def question(
        self,
        query: str,
        callback: Callable[..., object] | None = None,
        *,
        signal: AbortSignal | None = None,
    ) -> Promise[str] | None:
        """Write `query`, and give the next line to a promise or to `callback(answer)`.

        If the interface closes first, the promise is rejected with `EOFError`.
        """
        _check_text("query", query)
        if signal is not None:
            check_signal(signal)
        if self.closed:
            raise _closed_error() if self._error is None else as_exception(self._error)
        if callback is None:
            promise, resolve, reject = Promise.with_resolvers()
            self._ask(_Question(query, resolve, reject), signal)
            return promise
        check_callback(callback, "callback", 1, "(answer)")
        self._ask(_Question(query, callback, None), signal)
        return None

    def pause(self) -> Self:
        """Stop giving lines, from the very next one."""
        return self._set_paused(True)

    def resume(self) -> Self:
        """Undo `pause()`."""
        return self._set_paused(False)

    def close(self) -> None:
        """Stop reading, and emit `"close"`. The input is left open, and paused."""
        self._close(None)

    def __aiter__(self) -> AsyncIterator[str]:
        iteration = _Iteration(self)
        self._iterations.add(iteration)
        return self._iterate(iteration.wait_for_line)

    def _on_data(self, chunk: Any) -> None:
        if self._input_is_done:
            return
        try:
            self._feed(chunk)
        except (TypeError, UnicodeError, MemoryError) as error:
            self._on_stop(error)
        if self._backlog >= _HIGH_WATER_MARK:
            self.input.pause()
        self._deliver_soon()

    def _on_end(self) -> None:
        if not self._input_is_done:
            self._feed_end()
        self._on_stop()

    def _on_stop(self, error: object = None) -> None:
        if not self._input_is_done:
            self._input_is_done = True
            # A socket's "close" passes a bool, which is no error.
            self._error = None if isinstance(error, bool) else error
            self._deliver_soon()

    def _deliver_soon(self) -> None:
        """Never at once, so that listeners run one at a time, and outside the input's events."""
        self._held = self.closed or self.paused or bool(self._questions)
        if not self._delivery_is_due and not self.closed:
            self._delivery_is_due = True
            next_tick(self._deliver)

    def _deliver(self) -> None:
        self._delivery_is_due = False
        if self.closed:
            return
        if self._questions and not self.paused and (line := self._take_line()) is not None:
            self._answer(line)
            return
        if not self._iterations:
            try:
                self._emit_lines()
            except BaseException:
                self._deliver_soon()
                raise
        if not self.closed:
            self._move_on()

    def _move_on(self) -> None:
        backlog = self._backlog
        if backlog and not self._held:
            self._wake_iterations()
        is_read = self._iterations or self._questions or self.listener_count("line")
        if self._input_is_done and (not backlog or (self._error is not None and not is_read)):
            self._close(self._error)
        elif not self.paused and backlog < _HIGH_WATER_MARK:
            self.input.resume()

    def _wake_iterations(self) -> None:
        while self._wakers:
            self._wakers.pop(0)()

    def _set_paused(self, paused: bool) -> Self:
        if paused != self.paused and not self.closed:
            self.paused = paused
            self._deliver_soon()
            if paused:
                self.input.pause()
            self.emit("pause" if paused else "resume")
        return self

    def _show(self, text: str) -> None:
        self.resume()
        if self.output is not None and not self.closed:
            self.output.write(text)

    def _ask(self, question: _Question, signal: AbortSignal | None) -> None:
        def abort(reason: object) -> None:
            if question in self._questions:
                self._withdraw(question)
            if question.reject is not None:
                question.reject(abort_error(reason))

        if signal is not None:
            question.forget_signal = on_abort(signal, abort)
            if signal.aborted:
                return
        self._questions.append(question)
        self._deliver_soon()
        if len(self._questions) == 1:
            self._show(question.query)

    def _withdraw(self, question: _Question) -> None:
        was_shown = question is self._questions[0]
        self._questions.remove(question)
        question.forget_signal()
        self._deliver_soon()
        if was_shown and self._questions:
            self._show(self._questions[0].query)

    def _answer(self, line: str) -> None:
        question = self._questions[0]
        # Whoever awaits the answer must get to ask again before the next line goes elsewhere.
        self._delivery_is_due = True
        set_immediate(self._deliver)
        self._withdraw(question)
        run_callback(question.answer, line)

    def _close(self, error: object) -> None:
        if self.closed:
            return
        self.closed = self.paused = self._held = True
        self._error = error
        for event, listener in self._listeners.items():
            self.input.off(event, listener)
        self.input.pause()
        is_heard = bool(self._iterations) or self.input.listener_count("error") > 0
        self._wake_iterations()
        while self._questions:
            question = self._questions.popleft()
            question.forget_signal()
            if question.reject is not None:
                question.reject(_closed_error() if error is None else error)
                is_heard = True
        try:
            if error is not None and (self.listener_count("error") or not is_heard):
                self.emit("error", error)
        finally:
            self.emit("close")


def create_interface(
    input: Readable,
    output: Writable | None = None,
    *,
    prompt: str = "> ",
    crlf_delay: float = math.inf,
    terminal: bool = False,
) -> Interface:
    """Read `input` by lines, and write prompts and questions to `output`.

    `crlf_delay` and `terminal` are for ported programs, and have one value each: CRLF is always one
    ending, and editing a line is left to the terminal.
    """
    if crlf_delay != math.inf:
        raise invalid_value("crlf_delay", "math.inf", crlf_delay)
    if terminal:
        raise invalid_value("terminal", "False", terminal)
    return Interface(input, output, prompt)
