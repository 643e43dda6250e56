"""Named events and their listeners."""

from collections.abc import Callable, Hashable
from typing import Any

from ._abort import AbortSignal, abort_error, check_signal, on_abort
from ._errors import MaxListenersExceededWarning
from ._native import EventEmitter, Promise

__all__ = ["EventEmitter", "MaxListenersExceededWarning", "once"]


def once(
    emitter: EventEmitter, event: Hashable, *, signal: AbortSignal | None = None
) -> Promise[list[Any]]:
    """Return a promise for the list of arguments of the next `event`.

    An `"error"` event, or an aborted `signal`, rejects it.
    """
    if signal is not None:
        check_signal(signal)
    promise, resolve, reject = Promise.with_resolvers()
    # Emptying this breaks the closures' cycle, which would keep the emitter until a collection.
    undo: list[Callable[[], object]] = []

    def stop_listening() -> None:
        while undo:
            undo.pop(0)()

    def succeed(*args: Any) -> None:
        stop_listening()
        resolve(list(args))

    def fail(error: object = None) -> None:
        stop_listening()
        reject(error)

    undo += lambda: emitter.off(event, succeed), lambda: emitter.off("error", fail)
    emitter.on(event, succeed)
    if event != "error":
        emitter.on("error", fail)
    if signal is not None:
        undo.append(on_abort(signal, lambda reason: fail(abort_error(reason))))
    return promise
