"""Errors that carry a status, and the pages for what no handler answered."""

import html
import logging
from collections.abc import Mapping
from typing import Any

from .._errors import as_exception, invalid_value
from .._native import ServerResponse, express_path, http_status_reason
from ._url import encode_url

_log = logging.getLogger("pynodeloop.express")

_PAGE = (
    '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<title>{}</title>\n'
    "</head>\n<body>\n<pre>{}</pre>\n</body>\n</html>\n"
)
# What a handler had said about the answer that it did not give.
_STALE_HEADERS = (
    "Cache-Control",
    "Content-Disposition",
    "Content-Encoding",
    "Content-Language",
    "Content-Range",
    "ETag",
    "Last-Modified",
    "Transfer-Encoding",
)


class HttpError(Exception):
    """An error to answer with `status` and `headers`. `code` names the cause, for programs."""

    def __init__(
        self,
        status: int,
        message: str | None = None,
        *,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        if not (isinstance(status, int) and 400 <= status <= 599):
            raise invalid_value("status", "from 400 to 599", status)
        self.status = status
        """The response's status."""
        self.message = message or reason_of(status)
        """What went wrong; by default, the status's reason phrase."""
        self.code = code
        """The cause's name, such as `"LIMIT_UNEXPECTED_FILE"`, or None."""
        self.headers = dict(headers or {})
        """Headers to send with the response."""
        super().__init__(status, self.message)

    def __str__(self) -> str:
        return self.message


class UnansweredWarning(RuntimeWarning):
    """A handler returned a value, as in Flask or FastAPI, instead of sending it."""


def reason_of(status: int) -> str:
    """Give the usual phrase of a status, or else its digits."""
    return http_status_reason(status) or str(status)


def send_page(res: ServerResponse, status: int, title: str, message: str) -> None:
    """Answer with a small HTML page, which may not load or run anything."""
    body = _PAGE.format(title, html.escape(message).replace("&#x27;", "&#39;")).encode()
    res.status_code = status
    res.status_message = None
    res.set_header("Content-Security-Policy", "default-src 'none'")
    res.set_header("X-Content-Type-Options", "nosniff")
    res.set_header("Content-Type", "text/html; charset=utf-8")
    res.set_header("Content-Length", len(body))
    res.end(body)


def _status_of(error: object, res: ServerResponse) -> int:
    claims = getattr(error, "status", None), getattr(error, "status_code", None), res.status_code
    return next((code for code in claims if isinstance(code, int) and 400 <= code <= 599), 500)


def answer_unhandled(res: ServerResponse, error: object) -> None:
    """End a request that has passed every handler: 404, or its error's status."""
    req: Any = res.req
    status = 404 if error is None else _status_of(error, res)
    client_left = req.aborted and isinstance(error, ConnectionError)
    if error is not None and (status >= 500 or res.headers_sent) and not client_left:
        culprit = req.method, req.original_url
        _log.error("error in the handler of %s %r", *culprit, exc_info=as_exception(error))
    if res.headers_sent:
        if error is not None and not res.writable_ended:
            res.destroy()
        return
    for name in _STALE_HEADERS:
        res.remove_header(name)
    if isinstance(error, HttpError):
        res.set_headers(error.headers)
    missing = f"Cannot {req.method} {encode_url(express_path(req.original_url))}"
    send_page(res, status, "Error", missing if error is None else reason_of(status))
