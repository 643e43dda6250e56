"""The options of a request."""

import binascii
from collections.abc import Callable
from typing import Any, Literal

from .._abort import AbortSignal, abort_error, check_signal, on_abort
from .._defaults import MAX_HEADER_SIZE
from .._errors import coded, invalid_type
from .._native import ClientRequest, check_callback, client_request
from ..stream._finished import ignore
from ..url import URL
from ._agent import Agent
from ._target import Origin, make_origin, split_url

Listener = Callable[..., object]


def choose_agent(agent: object, default: Agent) -> Agent:
    """Return the agent that the `agent` option means."""
    if agent is None:
        return default
    if agent is False:
        return type(default)(keep_alive=False)
    if not isinstance(agent, Agent):
        raise invalid_type("agent", "an Agent, False or None", agent)
    return agent


def new_request(
    agent: Agent, method: str, origin: Origin, path: str, headers: Any, max_header_size: int
) -> ClientRequest:
    """Make a request that has no connection yet."""
    if origin.protocol != agent.protocol:
        message = f"a request for {origin.protocol} cannot go through {agent.protocol[:-1]}"
        raise coded(ValueError(message), "ERR_INVALID_PROTOCOL")
    idle_timeout = agent.idle_timeout if agent.keep_alive else 0
    method = method.upper() if isinstance(method, str) else method
    return client_request(method, path, origin.host, headers, idle_timeout, max_header_size)


def dispatch(request: ClientRequest, agent: Agent, origin: Origin, options: dict[str, Any]) -> None:
    """Find the request a connection. If that raises, the request is over."""
    try:
        if not request.destroyed:
            agent._admit(request, origin, options)
    except BaseException:
        request.on("error", ignore).destroy()
        raise


def obey(request: ClientRequest, signal: AbortSignal, error_for: Callable[[Any], object]) -> None:
    """Destroy the request if the signal aborts before its response has been read."""
    request.once("close", on_abort(signal, lambda reason: request.destroy(error_for(reason))))


def _basic(auth: str | bytes) -> bytes:
    if not isinstance(auth, str | bytes):
        raise invalid_type("auth", "a str, 'user:password'", auth)
    secret = auth.encode() if isinstance(auth, str) else auth
    return b"Basic " + binascii.b2a_base64(secret, newline=False)


def start_request(
    default_agent: Agent,
    url: str | URL | Listener | None,
    callback: Listener | None,
    /,
    *,
    method: str = "GET",
    headers: Any = None,
    host: str | None = None,
    hostname: str | None = None,
    port: int | str | None = None,
    path: str | None = None,
    auth: str | bytes | None = None,
    agent: Agent | Literal[False] | None = None,
    timeout: float | None = None,
    signal: AbortSignal | None = None,
    set_host: bool = True,
    max_header_size: int = MAX_HEADER_SIZE,
    **options: Any,
) -> ClientRequest:
    """`http.request` and `https.request`. What the options say overrides the URL."""
    chosen = default_agent if agent is None else choose_agent(agent, default_agent)
    if callable(url):
        url, callback = None, url
    if url is None:
        origin, url_path, url_auth = make_origin(chosen.protocol, "localhost", None), "/", None
    else:
        origin, url_path, url_auth = split_url(url)
    if hostname is not None or host is not None or port is not None:
        name = next(name for name in (hostname, host, origin.hostname) if name is not None)
        origin = make_origin(origin.protocol, name, origin.port if port is None else port)
    request = new_request(chosen, method, origin, path or url_path, None, max_header_size)
    if not set_host:
        request.remove_header("host")
    if auth or url_auth:
        request.set_header("Authorization", _basic(auth or url_auth or b""))
    if headers is not None:
        request.set_headers(headers)
        if request.has_header("expect"):
            request.flush_headers()
    if callback is not None:
        check_callback(callback, "callback", 1, "(res)")
        request.on("response", callback)
    if timeout is not None:
        request.set_timeout(timeout)
    if signal is not None:
        obey(request, check_signal(signal), abort_error)
    dispatch(request, chosen, origin, options)
    return request
