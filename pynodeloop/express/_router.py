"""Router and Route. The walk through their handlers is in C, and calls the private methods here."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar, overload

from .. import _native, http
from .._native import IncomingMessage, Next, ServerResponse
from . import _errors, _handlers
from ._handlers import Entry, Handler, count_arguments, entries_for
from ._paths import Path, compile_path
from ._request import Request
from ._response import Response

_H = TypeVar("_H", bound=Handler)
_Handlers = Handler | Iterable["_Handlers"]


class _AddsHandlers(Protocol):
    """Add handlers for a path, or decorate one."""

    @overload
    def __call__(self, path: Path, /, *, before: _Handlers = ()) -> Callable[[_H], _H]: ...
    @overload
    def __call__(self, path: Path, /, *handlers: _Handlers, before: _Handlers = ()) -> Any: ...


def _add_or_decorate(owner: object, add: Callable[..., None], handlers: tuple[Any, ...]) -> Any:
    if handlers:
        add(*handlers)
        return owner

    def decorator(handler: _H) -> _H:
        add(handler)
        return handler

    return decorator


def _is_path(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _is_path(value[0])
    return isinstance(value, str | re.Pattern)


class Route:
    """The handlers of one path. It has a function for each method, as a `Router` has."""

    def __init__(self, path: Path) -> None:
        self.path = path
        """The path that it matches."""
        self._methods: set[str | None] = set()
        self._entries: list[Entry] = []

    def _add(self, method: str | None, *handlers: Any, before: _Handlers = ()) -> Any:
        def add(*handlers: Any) -> None:
            self._entries += list(entries_for(method, [before, *handlers]))
            self._methods.add(method)

        return _add_or_decorate(self, add, handlers)

    all: Callable[..., Any]
    get: Callable[..., Any]
    head: Callable[..., Any]
    post: Callable[..., Any]
    put: Callable[..., Any]
    patch: Callable[..., Any]
    delete: Callable[..., Any]
    options: Callable[..., Any]


class Router(_native.RouteTable):
    """Routes and middleware, which are tried in the order of their adding. It is middleware too."""

    def __init__(
        self, *, case_sensitive: bool = False, strict: bool = False, merge_params: bool = False
    ) -> None:
        self._case_sensitive = case_sensitive
        self._strict = strict
        self._merges_params = self._has_params = merge_params
        self._param_callbacks: dict[str, list[tuple[Handler, int]]] = {}

    def __call__(
        self, req: IncomingMessage, res: ServerResponse, next: Handler | None = None
    ) -> None:
        """Handle a request, and pass what nothing answers to `next`."""
        self._dispatch(req, res, next, None)

    def use(self, *handlers: Path | _Handlers) -> Any:
        """Add middleware, for every request or for those under a path that is given first."""
        has_path = bool(handlers) and _is_path(handlers[0])
        path: Any = handlers[0] if has_path else "/"
        prefixes, match = compile_path(path, False, self._case_sensitive, False)

        def add(*handlers: Any) -> None:
            for entry in list(entries_for(None, handlers)):
                self._add_layer(prefixes, match, None, [entry])
                self._mounted(entry[1], path)

        return _add_or_decorate(self, add, handlers[has_path:])

    def route(self, path: Path) -> Route:
        """Add a `Route`, to which the handlers of several methods can be chained."""
        route = Route(path)
        prefixes, match = compile_path(path, True, self._case_sensitive, self._strict)
        self._add_layer(prefixes, match, route._methods, route._entries)
        return route

    def param(self, name: str | Iterable[str], callback: Handler | None = None) -> Any:
        """Run `callback(req, res, next, value, name)` before handlers whose path has `:name`."""

        def add(callback: Handler) -> None:
            entry = callback, count_arguments(callback, 5)
            for each in [name] if isinstance(name, str) else name:
                self._param_callbacks.setdefault(each, []).append(entry)
            self._has_params = True

        return _add_or_decorate(self, add, () if callback is None else (callback,))

    all: _AddsHandlers
    get: _AddsHandlers
    head: _AddsHandlers
    post: _AddsHandlers
    put: _AddsHandlers
    patch: _AddsHandlers
    delete: _AddsHandlers
    options: _AddsHandlers

    def _mounted(self, handler: Handler, path: Path) -> None:
        pass

    def _prepare_params(
        self, next: Next, outer: dict[Any, Any], params: dict[Any, Any], entries: list[Entry]
    ) -> list[Entry]:
        """Put the callbacks of a layer's params before its handlers."""
        callbacks = [
            (None, _param_handler(next, name, params[name], *entry), 3)
            for name in params
            for entry in self._param_callbacks.get(name, ())
        ]
        if self._merges_params:
            merged = outer | params
            params.clear()
            params.update(merged)
        return [*callbacks, *entries]

    @staticmethod
    def _answer_unhandled(res: Response, error: object, allowed: set[str] | None) -> None:
        if error is not None or not allowed or res.headers_sent:
            _errors.answer_unhandled(res, error)
            return
        methods = ", ".join(sorted(allowed | {"HEAD"} if "GET" in allowed else allowed))
        res.set_header("Allow", methods).set_header("Content-Type", "text/plain")
        res.set_header("X-Content-Type-Options", "nosniff").end(methods)

    _handler_returned = staticmethod(_handlers.handler_returned)
    _await_downstream = staticmethod(_handlers.await_downstream)


def _param_handler(walk: Next, name: str, value: object, callback: Handler, count: int) -> Handler:
    """A callback runs once for a value. Later layers get what it stored, and what it signalled."""
    if walk._param_memo is None:
        walk._param_memo = {}
    memo = walk._param_memo
    key = name, repr(value), id(callback)

    def handler(req: Request, res: Response, next: Next) -> object:
        def proceed(signal: object = None, *_: object) -> object:
            memo[key] = req.params.get(name), signal
            return next(signal)

        if key not in memo:
            return callback(*(req, res, proceed, value, name)[:count])
        req.params[name], signal = memo[key]
        return next(signal)

    return handler


def _define_method(name: str, method: str | None) -> None:
    def on_route(self: Route, /, *handlers: _Handlers, before: _Handlers = ()) -> Any:
        return self._add(method, *handlers, before=before)

    def on_router(self: Router, path: Path, /, *handlers: _Handlers, before: _Handlers = ()) -> Any:
        added = self.route(path)._add(method, *handlers, before=before)
        return self if handlers else added

    which = "this HTTP" if method else "any"
    for owner, function in (Route, on_route), (Router, on_router):
        function.__name__, function.__qualname__ = name, f"{owner.__name__}.{name}"
        function.__doc__ = f"Add handlers for {which} method, or decorate one."
        setattr(owner, name, function)


_define_method("all", None)
for _method in http.METHODS:
    _define_method(_method.lower().replace("-", "_"), _method)

_native.install_hooks(ExpressRequest=Request, ExpressResponse=Response)
