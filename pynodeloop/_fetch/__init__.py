"""fetch, on the HTTP client, which only a program that calls it loads.

The package cannot load these names on demand instead: with a `__getattr__` of its own, CPython
would take several times as long over every `node.name`.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Literal

from .._defaults import MAX_HEADER_SIZE
from .._native import Promise
from ._headers import Headers
from ._response import Response

if TYPE_CHECKING:
    from .._abort import AbortSignal
    from ..http import Agent
    from ..url import URL
    from ._request import Fetch

__all__ = ["Headers", "Response", "fetch"]


@functools.cache
def _load() -> type[Fetch]:
    from ._request import Fetch

    return Fetch


def fetch(
    url: str | URL,
    *,
    method: str = "GET",
    headers: Any = None,
    body: object = None,
    redirect: Literal["follow", "manual", "error"] = "follow",
    signal: AbortSignal | None = None,
    timeout: float | None = 300_000,
    agent: Agent | Literal[False] | None = None,
    max_header_size: int = MAX_HEADER_SIZE,
    **options: Any,
) -> Promise[Response]:
    """Send a request, and return a promise for its `Response`, whatever the status.

    `body` is a str, bytes, `URLSearchParams`, a `Readable` or an iterable of chunks. `timeout` is
    the longest silence, in milliseconds. Other options say how to connect: `socket_path`, and those
    of `net.connect` and `tls.connect`.
    """
    outcome = Promise.with_resolvers()
    call = _load()(outcome, redirect, signal, timeout, agent, max_header_size, options)
    try:
        call.start(url, method, headers, body)
    except Exception as error:
        call.fail(error)
    outcome.promise._when_abandoned(call.abandon)
    return outcome.promise
