"""App: a router with settings."""

from typing import Any, Self

from .. import http
from .._native import IncomingMessage, ServerResponse
from ._handlers import Handler
from ._paths import Path
from ._response import Locals
from ._router import Router
from ._settings import Settings


class App(Router):
    """An application. It is a request handler for `http` and `https`, and can be mounted."""

    def __init__(self) -> None:
        super().__init__()
        self._settings = Settings()
        self.locals = Locals()
        """Values of your own that last as long as the app, by attribute or key."""
        self.mountpath: Path = "/"
        """The path under which it was mounted."""

    def __call__(
        self, req: IncomingMessage, res: ServerResponse, next: Handler | None = None
    ) -> None:
        """Handle a request, and pass what nothing answers to `next`."""
        self._dispatch(req, res, next, self)

    def listen(self, *args: Any, **options: Any) -> http.Server:
        """Make an `http.Server` for the app, and call its `listen()`."""
        return http.create_server(self).listen(*args, **options)

    def get(self, path: Path, /, *handlers: Any, before: Any = ()) -> Any:
        """Add handlers for GET, or decorate one. Given a name alone, return that setting."""
        if isinstance(path, str) and not handlers and path[:1] not in "/{*":
            return self._settings.get(path)
        return super().get(path, *handlers, before=before)

    def set(self, name: str, value: Any) -> Self:
        """Change a setting. Those of routing apply to the routes that are added afterwards."""
        self._settings.set(name, value)
        self._case_sensitive = self.enabled("case sensitive routing")
        self._strict = self.enabled("strict routing")
        return self

    def enable(self, name: str) -> Self:
        """Set a setting to True."""
        return self.set(name, True)

    def disable(self, name: str) -> Self:
        """Set a setting to False."""
        return self.set(name, False)

    def enabled(self, name: str) -> bool:
        """Tell whether a setting is true."""
        return bool(self._settings.get(name))

    def disabled(self, name: str) -> bool:
        """Tell whether a setting is false or missing."""
        return not self.enabled(name)

    def _mounted(self, handler: Handler, path: Path) -> None:
        if isinstance(handler, App) and handler is not self:
            handler.mountpath = path
            handler._settings.parent = self._settings
