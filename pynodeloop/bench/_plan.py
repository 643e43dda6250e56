"""A load test's options, checked, and the request that they describe."""

import base64
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .. import __version__, _native
from .._errors import invalid_type, invalid_value
from ..http._target import Origin, split_url
from ..tls._context import CONTEXT_OPTIONS
from ..url import URL

Headers = Mapping[str, object] | Iterable[tuple[str, object]]

_CONNECTIONS_AT_A_RATE = 1000
_HIGHEST_RATE = 10_000_000
_LARGEST_BODY = 255 * 2**20  # the plan reaches the generator in one message, of 256 MiB at most
_METHODS_WITH_CONTENT = ("POST", "PUT", "PATCH")


@dataclass(frozen=True)
class Plan:
    """What was asked for. Times are milliseconds, and None means no limit."""

    url: str
    """What is loaded."""
    method: str
    """The requests' method."""
    concurrency: int
    """How many requests may be open at a time."""
    requests: int | None
    """How many to send."""
    duration: float | None
    """For how long."""
    rate: float | None
    """How many start each second."""
    keep_alive: bool
    """Whether a connection is used again."""
    timeout: float
    """The deadline of each request."""


def prepare(
    url: str | URL,
    *,
    concurrency: int | None = None,
    requests: int | None = None,
    duration: float | None = None,
    rate: float | None = None,
    keep_alive: bool = False,
    timeout: float = 30_000,
    method: str | None = None,
    headers: Headers = (),
    body: str | bytes | None = None,
    reject_unauthorized: bool = True,
    **tls: Any,
) -> tuple[Plan, dict[str, Any]]:
    """Return the plan, and the order that makes _generator.py carry it out."""
    if unknown := [name for name in tls if name not in CONTEXT_OPTIONS]:
        raise TypeError(f"bench.run() has no option {unknown[0]!r}")
    origin, path, credentials = _split(url)
    if concurrency is None:
        concurrency = 1 if rate is None else _CONNECTIONS_AT_A_RATE
    if requests is None and duration is None:
        if rate is not None:
            raise ValueError("a test at a rate needs a duration or a number of requests")
        requests = concurrency
    if rate is not None and (rate := _amount(rate, "rate")) > _HIGHEST_RATE:
        raise invalid_value("rate", f"at most {_HIGHEST_RATE:,} a second", rate)
    method = _check_method(("GET" if body is None else "POST") if method is None else method)
    fields = _list_fields(headers)
    given = {name.lower(): value for name, value in fields}
    if "connection" in given:
        keep_alive = "close" not in given["connection"].lower()
    plan = Plan(
        url=f"{origin.protocol}//{origin.host}{path}",
        method=method,
        concurrency=_count(concurrency, "concurrency"),
        requests=None if requests is None else _count(requests, "requests"),
        duration=None if duration is None else _amount(duration, "duration"),
        rate=rate,
        keep_alive=bool(keep_alive),
        timeout=_amount(timeout, "timeout"),
    )
    content = _encode_body(body, given)
    defaults = {
        "Host": origin.host,
        "User-Agent": f"pynodeloop-bench/{__version__}",
        "Accept": "*/*",
        "Connection": "keep-alive" if keep_alive else "close",
    }
    if credentials is not None:
        defaults["Authorization"] = basic_authorization(credentials)
    if body is not None:
        defaults["Content-Type"] = "text/plain"
    if body is not None or method in _METHODS_WITH_CONTENT:
        defaults["Content-Length"] = str(len(content))
    fields[:0] = [field for field in defaults.items() if field[0].lower() not in given]
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields)]
    return plan, {
        **vars(plan),
        "hostname": origin.hostname,
        "port": origin.port,
        "request": "\r\n".join([*lines, "", ""]).encode() + content,
        "tls": tls if origin.protocol == "https:" else None,
        "verifies": reject_unauthorized is not False,
    }


def basic_authorization(credentials: bytes) -> str:
    """Return the value of the Authorization header for `user:password`."""
    return f"Basic {base64.b64encode(credentials).decode()}"


def _split(url: object) -> tuple[Origin, str, bytes | None]:
    if not isinstance(url, str | URL):
        raise invalid_type("url", "a str or a URL", url)
    text = str(url).strip()
    try:
        return split_url(text if re.match(r"[-+.\w]+:/", text) else f"http://{text}")
    except ValueError as error:
        if getattr(error, "code", None) == "ERR_INVALID_URL":  # not quoted: it may have a password
            error.args = ("Invalid URL: expected [http[s]://]host[:port][/path]",)
        raise


def _count(value: object, argument: str) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise invalid_type(argument, "an int", value)
    _amount(value, argument)
    return int(value)


def _amount(value: object, argument: str) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise invalid_type(argument, "a number", value)
    if not 0 < float(value) < math.inf:
        raise invalid_value(argument, "a finite number above 0", value)
    return float(value)


def _check_method(method: object) -> str:
    if not isinstance(method, str):
        raise invalid_type("method", "a str", method)
    try:
        _native.check_field(method, "")  # a method is spelt as a header's name is
    except ValueError:
        raise invalid_value("method", "a word such as GET", method) from None
    if method.upper() == "CONNECT":
        raise ValueError("CONNECT opens a tunnel, and has no response to measure")
    return method.upper()


def _list_fields(headers: Headers) -> list[tuple[str, str]]:
    if isinstance(headers, str | bytes):
        raise invalid_type("headers", "a mapping or pairs", headers)
    fields = []
    for name, value in headers.items() if isinstance(headers, Mapping) else headers:
        if not isinstance(value, str | int | float):
            raise invalid_type(f"the header {name!r}", "a str or a number", value)
        _native.check_field(name, str(value))
        fields.append((name, str(value).strip()))
    return fields


def _encode_body(body: object, given: Mapping[str, str]) -> bytes:
    """Framing that disagrees with the body would have the server miscount the requests."""
    if not isinstance(body, str | bytes | bytearray | memoryview | None):
        raise invalid_type("body", "a str or bytes", body)
    content = body.encode() if isinstance(body, str) else bytes(body or b"")
    if len(content) > _LARGEST_BODY:
        raise invalid_value("the size of body", f"at most {_LARGEST_BODY:,} bytes", len(content))
    if "transfer-encoding" in given:
        raise ValueError("the body is sent with its length, so Transfer-Encoding cannot be set")
    if (length := given.get("content-length", str(len(content)))) != str(len(content)):
        raise invalid_value("Content-Length", f"the body's length, {len(content)}", length)
    return content
