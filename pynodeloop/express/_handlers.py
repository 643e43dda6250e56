"""What a handler is passed, and what becomes of what it returns."""

import inspect
import math
import warnings
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from typing import Any

from .._errors import PromiseRejection, invalid_type
from .._native import Deferred, Downstream, EventEmitter, Immediate, Next, Promise, Timeout, spawn
from ._errors import UnansweredWarning

Handler = Callable[..., Any]
Entry = tuple[str | None, Handler, int]

# What a lambda returns by the way when it has arranged to answer later.
_INCIDENTAL = Downstream, EventEmitter, Immediate, Timeout, bool


def count_arguments(handler: Handler, most: int = 4) -> int:
    """Tell how many arguments to pass. A parameter with a default keeps it, unless it is `next`."""
    if not callable(handler):
        raise invalid_type("a handler", "callable", handler)
    for follow_wrapped in (False, True):
        try:
            parameters = inspect.signature(handler, follow_wrapped=follow_wrapped).parameters
        except ValueError:
            break
        if all(p.kind != p.VAR_POSITIONAL for p in parameters.values()):
            count = sum(
                p.kind <= p.POSITIONAL_OR_KEYWORD and (p.default is p.empty or p.name == "next")
                for p in parameters.values()
            )
            if count > most:
                raise TypeError(f"{handler!r} requires {count} arguments, but is passed {most}")
            return count
    return 3


def entries_for(method: str | None, handlers: Iterable[Any]) -> Iterator[Entry]:
    """Describe handlers, and lists of them, for the C code."""
    for handler in handlers:
        if isinstance(handler, list | tuple):
            yield from entries_for(method, handler)
        else:
            yield method, handler, count_arguments(handler)


class Progress:
    """The async handlers of a request, and those that await `next()`.

    Handlers are numbered as they are called, so the ones downstream have higher numbers.
    """

    def __init__(self) -> None:
        self.running: set[int] = set()
        self.waiting: list[tuple[int, Deferred]] = []

    @classmethod
    def of(cls, root: Next) -> "Progress":
        """Give the request's one, which is made when it is first needed."""
        progress: Progress = root._progress or cls()
        root._progress = progress
        return progress

    def last_unfinished(self, root: Next) -> float:
        """A handler that takes `next` has not finished until it has called that or has answered."""
        res = root._response
        if root._expects_next and not (res.writable_ended or res.destroyed):
            return math.inf
        return max(self.running, default=0)

    def wake(self, root: Next) -> None:
        """Resume those whose wait is over."""
        if self.waiting:
            last = self.last_unfinished(root)
            for number, done in self.waiting:
                if number >= last:
                    done.resolve(None)
            self.waiting = [waiter for waiter in self.waiting if waiter[0] < last]


def await_downstream(root: Next, number: int) -> Generator[Any, None, None]:
    """Wait for the handlers that were called after handler `number`."""
    progress = Progress.of(root)
    if number >= progress.last_unfinished(root):
        return
    if not progress.waiting:
        root._response.once("close", lambda: progress.wake(root))
    done = Promise.with_resolvers()
    progress.waiting.append((number, done))
    yield from done.promise.__await__()


def _warn_if_unanswered(next: Next, handler: Handler, result: object, number: int) -> None:
    res = next._response
    if isinstance(result, _INCIDENTAL) or res.headers_sent or next._root._calls > number:
        return
    code = getattr(inspect.unwrap(handler), "__code__", None)
    warnings.warn_explicit(
        f"{getattr(handler, '__qualname__', 'a handler')} returned a {type(result).__name__} "
        "without answering, so the client is still waiting: use res.send() or res.json()",
        UnansweredWarning,
        code.co_filename if code else "<unknown>",
        code.co_firstlineno if code else 0,
        registry=globals().setdefault("__warningregistry__", {}),
    )


async def _finish(next: Next, handler: Handler, pending: Awaitable[Any], number: int) -> None:
    root = next._root
    progress = Progress.of(root)
    progress.running.add(number)
    try:
        result = await pending
        if result is not None and inspect.iscoroutine(pending):
            _warn_if_unanswered(next, handler, result, number)
    except PromiseRejection as rejection:
        next(rejection.reason or rejection)
    except Exception as error:
        next(error)
    except CancelledError as cancellation:
        if not next._response.destroyed:
            next(cancellation)
        raise
    finally:
        progress.running.remove(number)
        progress.wake(root)


def handler_returned(next: Next, handler: Handler, result: object, number: int) -> None:
    """Deal with a result other than None."""
    if inspect.isawaitable(result):
        spawn(_finish(next, handler, result, number))
    else:
        _warn_if_unanswered(next, handler, result, number)
