"""Sending a request and following its redirects, by the Fetch Standard."""

from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any, Literal
from urllib.parse import quote_from_bytes

from .. import http
from .._abort import AbortSignal, abort_error, check_signal
from .._errors import as_exception, coded, invalid_type, invalid_value
from .._native import ClientRequest, ClientResponse, Deferred, Readable
from ..http._client import choose_agent, dispatch, new_request, obey
from ..http._target import Origin, split_url
from ..stream._finished import ignore
from ..url import URL, URLSearchParams
from ._body import Body
from ._headers import Headers
from ._response import Response

_MOST_REDIRECTS = 20
_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_FORBIDDEN_METHODS = frozenset({"CONNECT", "TRACE", "TRACK"})
_URL_PARTS = ("host", "hostname", "path", "port")  # to net.connect, a path is a Unix socket
_VISIBLE_ASCII = bytes(range(0x20, 0x7F))

_CODINGS = "gzip, deflate"
_DEFAULT_HEADERS = {"Accept": "*/*", "Accept-Encoding": _CODINGS, "User-Agent": "pynodeloop"}
_BODY_HEADERS = (
    "content-encoding",
    "content-language",
    "content-length",
    "content-location",
    "content-type",
    "expect",
    "transfer-encoding",
)
# What was meant for one origin, and never follows a redirect to another.
_ORIGIN_HEADERS = ("authorization", "cookie", "host", "proxy-authorization")
_IDENTITY_OPTIONS = {"cert", "key", "passphrase", "secure_context", "servername", "session"}
_ORIGIN_OPTIONS = _IDENTITY_OPTIONS | {"socket_path"}
_TLS_OPTIONS = _IDENTITY_OPTIONS | {
    "alpn_protocols",
    "ca",
    "check_server_identity",
    "ciphers",
    "max_version",
    "min_version",
    "reject_unauthorized",
}


def _without(options: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _extract(body: object) -> tuple[bytes | Readable, str | None]:
    """Return what to send, and the type that it implies."""
    if isinstance(body, str):
        return body.encode(), "text/plain;charset=UTF-8"
    if isinstance(body, (bytes, bytearray, memoryview)):
        return bytes(body), None
    if isinstance(body, URLSearchParams):
        return str(body).encode(), "application/x-www-form-urlencoded;charset=UTF-8"
    if isinstance(body, Readable):
        if not body.readable:
            raise invalid_value("body", "a stream that has not ended or failed", body)
        return body, None
    if isinstance(body, Iterable | AsyncIterable) and not isinstance(body, Mapping):
        return Readable.from_(body, object_mode=False), None
    raise invalid_type("body", "a str, bytes, URLSearchParams, a Readable or an iterable", body)


def _split(url: str | URL) -> tuple[Origin, str]:
    origin, path, credentials = split_url(url)
    if credentials is not None:
        error = ValueError("fetch takes no user name or password in a URL: send Authorization")
        raise coded(error, "ERR_INVALID_URL")
    return origin, path


def _bad_redirect(problem: str, code: str = "ERR_FETCH_REDIRECT") -> ValueError:
    return coded(ValueError(f"cannot follow the redirect: {problem}"), code)


class Fetch:
    """One call of fetch. It lets go of the promise once that is settled: see Body."""

    origin: Origin
    path: str
    method: str
    headers: Any
    content: bytes | Readable | None = None
    content_type: str | None = None
    request: ClientRequest | None = None
    redirects = 0

    def __init__(
        self,
        outcome: Deferred,
        mode: str,
        signal: AbortSignal | None,
        timeout: float | None,
        agent: http.Agent | Literal[False] | None,
        max_header_size: int,
        options: dict[str, Any],
    ) -> None:
        self.outcome: Deferred | None = outcome
        self.mode = mode
        self.signal = signal
        self.timeout = timeout or 0
        self.agent = agent
        self.max_header_size = max_header_size
        self.options = options

    def start(self, url: str | URL, method: str, headers: Any, body: object) -> None:
        """Check the arguments, and send the first request."""
        if self.mode not in ("follow", "manual", "error"):
            raise invalid_value("redirect", "'follow', 'manual' or 'error'", self.mode)
        if not isinstance(method, str):
            raise invalid_type("method", "a str", method)
        for name in self.options:
            if name in _URL_PARTS:
                error = TypeError(f"fetch takes {name} from the URL, and not as an option")
                raise coded(error, "ERR_INVALID_ARG_VALUE")
        self.origin, self.path = _split(url)
        self.method, self.headers = method.upper(), headers
        if self.method in _FORBIDDEN_METHODS:
            raise invalid_value("method", "one that fetch allows", method)
        if self.signal is not None:
            check_signal(self.signal).throw_if_aborted()
        if body is not None:
            if self.method in ("GET", "HEAD"):
                raise invalid_value("method", "one that can have a body, such as POST", method)
            self.content, self.content_type = _extract(body)
        self._send()

    def abandon(self) -> None:
        """Stop, since the task that awaited it was cancelled."""
        if self.request is not None:
            self.request.destroy(
                abort_error(RuntimeError("the task that awaited it was cancelled"))
            )

    def fail(self, error: object) -> None:
        """Reject the promise, unless it is settled."""
        outcome, self.outcome, self.request = self.outcome, None, None
        if outcome is not None:
            outcome.reject(error)

    def _send(self) -> None:
        origin, options = self.origin, self.options
        if origin.protocol == "http:":
            agent = http.global_agent
            options = options and _without(options, _TLS_OPTIONS)
        else:
            from .. import https  # only a program that needs TLS pays for loading it

            agent = https.global_agent
        # After a redirect to the other protocol, the caller's agent cannot serve.
        if self.agent is not None:
            chosen = choose_agent(self.agent, agent)
            agent = chosen if chosen.protocol == agent.protocol or not self.redirects else agent
        request = self.request = new_request(
            agent, self.method, origin, self.path, _DEFAULT_HEADERS, self.max_header_size
        )
        self._set_headers(request)
        request.on("response", self._answered).on("error", self.fail)
        if self.signal is not None:
            obey(request, self.signal, as_exception)
        dispatch(request, agent, origin, options)
        try:
            request.set_timeout(self.timeout)
            if isinstance(self.content, Readable):
                self.content.on("error", ignore).pipe(request)  # which passes the error on
            else:
                request.end(self.content)
        except Exception as error:
            request.destroy(error)

    def _set_headers(self, request: ClientRequest) -> None:
        if self.content_type is not None:
            request.set_header("Content-Type", self.content_type)
        if self.headers is not None:
            request.set_headers(self.headers)
            # A part of a compressed body could not be decoded.
            if request.has_header("range") and request.get_header("accept-encoding") is _CODINGS:
                request.set_header("Accept-Encoding", "identity")

    def _answered(self, message: ClientResponse) -> None:
        if message.status_code in _REDIRECTS and self.mode != "manual":
            locations = message.headers_distinct.get("location")
            if locations or self.mode == "error":
                self._redirect(message, locations or [])
                return
        outcome, self.outcome, self.request = self.outcome, None, None
        if outcome is not None:
            values = message.headers_distinct
            body = Body(message, values.get("content-encoding"))
            place, redirected = (self.origin, self.path), self.redirects > 0
            outcome.resolve(Response(message, Headers(values), body, place, redirected))

    def _redirect(self, message: ClientResponse, locations: list[str]) -> None:
        message.req.off("error", self.fail).on("error", ignore)
        message.destroy()
        try:
            self.headers = message.req.get_headers()
            self._move(self._destination(locations))
            self._adapt_method(message.status_code)
            self.redirects += 1
            self._send()
        except Exception as error:
            self.fail(error)

    def _destination(self, locations: list[str]) -> URL:
        if self.mode == "error":
            raise _bad_redirect("redirect is 'error'")
        if self.redirects == _MOST_REDIRECTS:
            raise _bad_redirect(f"there were {_MOST_REDIRECTS} already", "ERR_TOO_MANY_REDIRECTS")
        if len(set(locations)) > 1:
            raise _bad_redirect("it has several locations")
        location = quote_from_bytes(locations[0].encode("latin1"), safe=_VISIBLE_ASCII)
        return URL(location, f"{self.origin.protocol}//{self.origin.host}{self.path}")

    def _move(self, url: URL) -> None:
        origin, self.path = _split(url)
        if origin != self.origin:
            self.origin = origin
            self.options = _without(self.options, _ORIGIN_OPTIONS)
            for name in _ORIGIN_HEADERS:
                self.headers.pop(name, None)

    def _adapt_method(self, status: int) -> None:
        if status != 303 and isinstance(self.content, Readable):
            raise _bad_redirect("a streamed body cannot be sent again")
        if (status in (301, 302) and self.method == "POST") or (
            status == 303 and self.method not in ("GET", "HEAD")
        ):
            self.method, self.content, self.content_type = "GET", None, None
            for name in _BODY_HEADERS:
                self.headers.pop(name, None)
