"""The caller's side of a load test: the generator's process, and the promise of its result."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .. import _progress, child_process
from .._abort import AbortSignal, check_signal, on_abort
from .._errors import invalid_type
from .._native import Promise
from ._plan import prepare
from ._result import Result

_GENERATOR = os.path.join(os.path.dirname(__file__), "_generator.py")


class Progress(NamedTuple):
    """How far a test has come."""

    fraction: float
    """The share that is done, from 0 to 1."""
    requests: int
    """The requests that have ended."""
    elapsed: float
    """The milliseconds since it began."""


@contextlib.contextmanager
def progress_bar(*, shown: bool) -> Iterator[Callable[[Progress], None]]:
    """Give an `on_progress` that draws a bar."""
    with _progress.bar(shown=shown) as advance:
        yield lambda now: advance(now.fraction, f"{now.requests:,} requests")


class Session:
    """A running test. `ended` is fulfilled once its process has gone, and then `result` answers."""

    def __init__(
        self,
        url: Any,
        *,
        on_progress: Callable[[Progress], object] | None = None,
        signal: AbortSignal | None = None,
        **options: Any,
    ) -> None:
        self._plan, order = prepare(url, **options)
        if on_progress is not None and not callable(on_progress):
            raise invalid_type("on_progress", "callable", on_progress)
        if signal is not None:
            check_signal(signal)
        self._on_progress = on_progress
        self._outcome: Result | BaseException | None = None
        self._stopped = False
        self.ended, end, _ = Promise.with_resolvers()
        # Detached, so that Ctrl-C reaches only the caller, which asks for the result so far.
        self._child = child_process.fork(
            _GENERATOR,
            exec_argv=[],  # such as -X tracemalloc would slow it
            stdio=["ignore", "ignore", "inherit", "ipc"],
            serialization="advanced",
            detached=True,
        )
        self._child.on("message", self._hear).on("error", self._fail)
        self._child.once("close", lambda: end(None))
        try:
            self._tell(order)
        except BaseException:
            self.kill()
            raise
        if signal is not None:
            self._child.once("close", on_abort(signal, lambda _: self.stop()))

    def stop(self) -> None:
        """End it early, with the result so far."""
        self._stopped = True
        self._tell("stop")

    def kill(self) -> None:
        """End it with no result, unless it has ended."""
        self._child.kill("SIGKILL")

    def result(self) -> Result:
        """Return the result, or raise what prevented one."""
        if isinstance(self._outcome, Result):
            return self._outcome
        ending = self._child.signal_code or f"status {self._child.exit_code}"
        raise self._outcome or RuntimeError(f"the load generator ended with {ending}")

    def _tell(self, message: object) -> None:
        self._child.send(message, lambda _: None)  # if it has gone, "close" follows

    def _hear(self, message: tuple[str, Any]) -> None:
        match message:
            case "report", report:
                self._outcome = Result(self._plan, report, interrupted=self._stopped)
            case "error", error:
                self._outcome = error
            case "progress", (count, nanoseconds) if self._on_progress is not None:
                elapsed, plan = nanoseconds / 1e6, self._plan
                parts = (count, plan.requests), (elapsed, plan.duration)
                fraction = max(done / whole for done, whole in parts if whole)
                self._on_progress(Progress(min(fraction, 1), count, elapsed))

    def _fail(self, error: BaseException) -> None:
        self._outcome = self._outcome or error
        self.kill()
