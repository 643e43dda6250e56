"""http.Agent: the settings of connection pools, and which pool a request belongs to."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, Self, TypeVar

from .. import net
from .._errors import check_number, invalid_type, invalid_value
from .._native import ClientRequest, Socket, current_loop
from ._pool import Pool
from ._target import Origin

_T = TypeVar("_T")

# TCP's own probes, by which a request learns in the end that its server has vanished.
_SOCKET_DEFAULTS = {"no_delay": True, "keep_alive": True, "keep_alive_initial_delay": 60_000}


def _at_least(least: int, argument: str, value: float) -> float:
    if not check_number(value, argument) >= least:
        raise invalid_value(argument, f"at least {least}", value)
    return value


def _frozen(name: str, value: Any) -> Hashable:
    if isinstance(value, (list, tuple)):
        return tuple(_frozen(name, item) for item in value)
    if not isinstance(value, Hashable):
        raise invalid_type(f"the connection option {name}", "immutable or a list", value)
    return type(value), value  # 0 equals False, but only False turns a check off


class Agent:
    """Keeps connections open between requests, with a pool for each server and each loop.

    `max_sockets` and `max_free_sockets` are for each pool. An idle socket is closed after
    `idle_timeout` milliseconds, or sooner if the server says so. Other options go to
    `create_connection`.
    """

    protocol = "http:"
    """The scheme of the URLs that it serves, with its colon."""

    def __init__(
        self,
        *,
        keep_alive: bool = True,
        max_sockets: float = math.inf,
        max_free_sockets: float = 256,
        idle_timeout: float = 5000,
        **options: Any,
    ) -> None:
        self.keep_alive = keep_alive
        """Whether connections are kept between requests."""
        self.max_sockets = _at_least(1, "max_sockets", max_sockets)
        """The most sockets in one pool."""
        self.max_free_sockets = _at_least(0, "max_free_sockets", max_free_sockets)
        """The most idle sockets in one pool."""
        self.idle_timeout = _at_least(0, "idle_timeout", idle_timeout)
        """How many milliseconds an idle socket is kept."""
        if "timeout" in options:
            raise TypeError("an Agent has idle_timeout; timeout is an option of a request")
        self._options = options
        self._pools: dict[Any, dict[Hashable, Pool]] = {}  # by loop

    def create_connection(self, **options: Any) -> Socket:
        """Return a socket that is connecting, or is connected. A subclass may do this otherwise."""
        return net.connect(**options)

    @property
    def sockets(self) -> dict[str, list[Socket]]:
        """This loop's sockets that are in use, by `"host:port"`."""
        return self._by_name(
            lambda pool: (s for s in pool.sockets if s not in pool.idle and not s.destroyed)
        )

    @property
    def free_sockets(self) -> dict[str, list[Socket]]:
        """This loop's sockets that are idle, by `"host:port"`."""
        return self._by_name(lambda pool: pool.idle)

    @property
    def requests(self) -> dict[str, list[ClientRequest]]:
        """This loop's requests that wait for a socket, by `"host:port"`."""
        return self._by_name(lambda pool: pool.waiting)

    def close_idle_connections(self) -> None:
        """Close this loop's sockets that carry no request."""
        for pool in self._pools_here():
            while pool.idle:
                pool.idle.popitem()[0].destroy()

    def destroy(self) -> None:
        """Close all of this loop's sockets, and fail their requests. It can still be used."""
        for pool in self._pools_here():
            pool.destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.destroy()

    def _admit(self, request: ClientRequest, origin: Origin, options: dict[str, Any]) -> None:
        """Requests share a socket only if they would have connected in the very same way."""
        key: Hashable = origin
        if options:
            key = origin, *[(name, _frozen(name, options[name])) for name in sorted(options)]
        try:
            pool = self._pools[current_loop()][key]
        except KeyError:
            pool = self._new_pool(key, origin, options)
        pool.admit(request)

    def _new_pool(self, key: Hashable, origin: Origin, options: dict[str, Any]) -> Pool:
        loop = current_loop()
        if loop not in self._pools:
            for closed in [other for other in [*self._pools] if other.is_closed()]:
                self._pools.pop(closed, None)
        pools = self._pools.setdefault(loop, {})
        options = _SOCKET_DEFAULTS | self._options | options
        if (path := options.pop("socket_path", None)) is not None:
            options["path"] = path
        options.update(host=origin.hostname, port=origin.port)

        def vanish() -> None:
            if pools.get(key) is pool:
                del pools[key]

        name = f"{origin.hostname}:{origin.port}"
        pool = pools[key] = Pool(name, self, partial(self._dial, key, options), vanish)
        return pool

    def _dial(self, key: Hashable, options: dict[str, Any]) -> Socket:
        return self.create_connection(**options)

    def _pools_here(self) -> list[Pool]:
        return [*self._pools.get(current_loop(), {}).values()]

    def _by_name(self, members: Callable[[Pool], Iterable[_T]]) -> dict[str, list[_T]]:
        found: dict[str, list[_T]] = {}
        for pool in self._pools_here():
            for member in members(pool):
                found.setdefault(pool.name, []).append(member)
        return found
