"""Promises for what is not promise-based: delays and error-first callbacks."""

import functools
from collections.abc import Callable
from typing import Any

from ._abort import AbortSignal, abort_error, check_signal, on_abort
from ._errors import invalid_type
from ._native import Promise, start_sleep


def sleep(
    delay: float = 1, value: Any = None, *, signal: AbortSignal | None = None, ref: bool = True
) -> Promise[Any]:
    """Return a promise that resolves with `value` after `delay` milliseconds.

    An aborted `signal` rejects it with `AbortError`. With `ref=False` the loop may end first, as
    it may once the only task that awaits it has been cancelled.
    """
    if signal is not None:
        check_signal(signal)
    elapsed, timeout = start_sleep(delay, value)
    if not ref:
        timeout.unref()
    if signal is None:
        return elapsed
    promise, resolve, reject = Promise.with_resolvers()

    def abort(reason: object) -> None:
        timeout.close()
        reject(abort_error(reason))

    promise._when_abandoned(timeout)
    elapsed.finally_(on_abort(signal, abort)).then(resolve, reject)
    return promise


def promisify(function: Callable[..., object]) -> Callable[..., Promise[Any]]:
    """Wrap a function whose last argument is an error-first callback, to return a promise."""
    if not callable(function):
        raise invalid_type("function", "callable", function)

    @functools.wraps(function)
    def wrapper(*args: Any, **keywords: Any) -> Promise[Any]:
        def start(resolve: Callable[[Any], None], reject: Callable[[Any], None]) -> object:
            def callback(error: object = None, value: object = None, *_: object) -> None:
                if error or isinstance(error, BaseException):
                    reject(error)
                else:
                    resolve(value)

            return function(*args, callback, **keywords)

        return Promise(start)

    return wrapper
