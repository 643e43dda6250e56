"""AbortController and AbortSignal."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

from ._errors import AbortError, as_exception, invalid_type, throw
from ._native import EventEmitter, next_tick, run_callback, set_timeout


class AbortSignal(EventEmitter):
    """Emits `"abort"`, with the reason, once its controller aborts."""

    def __init__(self) -> None:
        self.aborted = False
        """Whether it has been aborted."""
        self.reason: Any = None
        """Why, or None until then."""
        self.set_max_listeners(0)
        # Kept apart from the listeners, so that thousands of operations can each leave in O(1).
        self._operations: dict[object, Callable[[Any], object]] = {}
        # What any() made this from, and what it made from this. A dependent is its own value, and
        # so held, only while somebody listens to it: a lasting source must not pile them up.
        self._sources: list[AbortSignal] = []
        self._dependents: weakref.WeakKeyDictionary[AbortSignal, object] | None = None

    @classmethod
    def abort(cls, reason: object = None) -> "AbortSignal":
        """Make a signal that is aborted already."""
        signal = cls()
        signal._abort(reason)
        return signal

    @classmethod
    def timeout(cls, delay: float) -> "AbortSignal":
        """Make a signal that aborts with `TimeoutError`. It does not keep the loop alive."""
        signal = cls()
        set_timeout(signal._abort, delay, TimeoutError(f"timed out after {delay} ms")).unref()
        return signal

    @classmethod
    def any(cls, signals: Iterable["AbortSignal"]) -> "AbortSignal":
        """Make a signal that aborts with the first of `signals`."""
        sources = [check_signal(source) for source in signals]
        for source in sources:
            if source.aborted:
                return cls.abort(source.reason)
        combined = cls()
        combined._sources = [root for source in sources for root in source._sources or [source]]
        combined._tell_sources()
        combined.on("removeListener", lambda: combined._tell_sources())
        combined.on("newListener", lambda event: combined._tell_sources(event == "abort"))
        return combined

    def throw_if_aborted(self) -> None:
        """Raise the reason if the signal is aborted."""
        if self.aborted:
            raise as_exception(self.reason)

    def add_event_listener(
        self, event: str, listener: Callable[..., object], *, once: bool = False
    ) -> None:
        """Add a listener, by the web's name for `on`."""
        (self.once if once else self.on)(event, listener)

    def remove_event_listener(self, event: str, listener: Callable[..., object]) -> None:
        """Remove a listener, by the web's name for `off`."""
        self.off(event, listener)

    def _tell_sources(self, gains_listener: bool = False) -> None:
        heard = gains_listener or self._operations or self.listener_count("abort")
        for source in self._sources:
            if source._dependents is None:
                source._dependents = weakref.WeakKeyDictionary()
            source._dependents[self] = self if heard and not self.aborted else None

    def _abort(self, reason: object) -> None:
        if reason is None:
            reason = AbortError("the operation was aborted")
        signals = [signal for signal in (self, *(self._dependents or ())) if not signal.aborted]
        for signal in signals:
            signal.aborted, signal.reason = True, reason
        for signal in signals:
            signal._announce()

    def _announce(self) -> None:
        listeners = [*self._operations.values(), *self.listeners("abort")]
        self._operations.clear()
        self._tell_sources()
        self.remove_all_listeners("abort")
        for listener in listeners:
            # One listener's error must not keep the other operations running.
            try:
                run_callback(listener, self.reason)
            except Exception as error:
                next_tick(throw, error)


class AbortController:
    """Stops the operations that were given its `signal`."""

    def __init__(self) -> None:
        self.signal = AbortSignal()
        """The `AbortSignal` to hand to operations."""

    def abort(self, reason: object = None) -> None:
        """Abort the signal, unless it is aborted already."""
        self.signal._abort(reason)


def check_signal(signal: object) -> AbortSignal:
    """Return the `signal` argument, or refuse it."""
    if not isinstance(signal, AbortSignal):
        raise invalid_type("signal", "an AbortSignal", signal)
    return signal


def abort_error(reason: object) -> AbortError:
    """Make what an operation fails with when its signal aborts for `reason`."""
    error = AbortError("the operation was aborted")
    error.__cause__ = as_exception(reason)
    return error


def on_abort(signal: AbortSignal, listener: Callable[[Any], object]) -> Callable[[], object]:
    """Call `listener(reason)` when the signal aborts, or now. Returns a function to undo this."""
    if check_signal(signal).aborted:
        listener(signal.reason)
        return lambda: None
    key = object()

    def forget() -> None:
        signal._operations.pop(key, None)
        signal._tell_sources()

    signal._operations[key] = listener
    signal._tell_sources()
    return forget
