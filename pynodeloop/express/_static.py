"""The middleware that serves a directory."""

import os
from typing import Any

from .._native import Next, decode_component, express_path
from ._errors import HttpError, send_page
from ._files import FileOptions, Transfer
from ._handlers import Handler
from ._request import Request
from ._response import Response


def _redirect_to_directory(req: Request, res: Response) -> None:
    # Two slashes at the start would name another host, and browsers read a backslash as one.
    path = express_path(req.original_url).lstrip("/").replace("\\", "%5C")
    _, mark, query = req.original_url.partition("?")
    res.location(f"/{path}/{mark}{query}")
    send_page(res, 301, "Redirecting", f"Redirecting to {res.get('location')}")


def static(
    root: str | os.PathLike[str], *, fallthrough: bool = True, redirect: bool = True, **options: Any
) -> Handler:
    """Serve the files under `root`, and nothing outside it by any spelling or link.

    The other options are `index`, `extensions`, `dotfiles`, `etag`, `last_modified`,
    `accept_ranges`, `cache_control`, `max_age`, `immutable`, `headers` and `set_headers`.
    """
    folder, settings = os.path.abspath(root), FileOptions(**options)

    def serve_static(req: Request, res: Response, next: Next) -> None:
        if req.method not in ("GET", "HEAD"):
            if fallthrough:
                next()
            else:
                res.status(405).set("Allow", "GET, HEAD").end()
            return
        has_slash = express_path(req.original_url).endswith("/")

        def done(error: Exception | None) -> None:
            if error is None or isinstance(error, ConnectionAbortedError):
                return
            if not isinstance(error, HttpError) or error.status not in (400, 403, 404):
                next(error)
            elif error.code == "EISDIR" and redirect and not has_slash:
                _redirect_to_directory(req, res)
            else:
                next(None if fallthrough else error)

        try:
            path = decode_component(req.path)
        except ValueError:
            done(HttpError(400))
        else:
            # A mount shows "/" both for "/mount/" and for "/mount".
            Transfer(res, folder, settings, done).start(path if has_slash or path != "/" else "")

    return serve_static
