"""Where a request goes: an origin and a path, from a URL or from options."""

import functools
import re
from typing import NamedTuple

from .._addresses import check_port, is_ipv6, to_ascii
from .._errors import coded, invalid_value
from ..url import URL

_DEFAULT_PORTS = {"http:": 80, "https:": 443}

# A URL whose path and query the standard leaves as they are, so that only its origin needs parsing.
_match_plain = re.compile(
    r"(https?://[-\w.:\[\]]++)((?:/(?!\.|%2[eE])[-\w.~!$&()*+,;=:@?%]*+)*+)", re.ASCII
).fullmatch


class Origin(NamedTuple):
    """A server, as a client names it."""

    protocol: str
    hostname: str  # an IPv6 address has no brackets
    port: int
    host: str  # the value of the Host header


@functools.lru_cache(maxsize=256, typed=True)
def make_origin(protocol: str, hostname: str, port: int | str | None) -> Origin:
    """Check the parts of an origin, and fill in its default port."""
    default = _DEFAULT_PORTS.get(protocol)
    if default is None:
        raise coded(
            invalid_value("the protocol", "http: or https:", protocol), "ERR_INVALID_PROTOCOL"
        )
    name = to_ascii(hostname, "host").removeprefix("[").removesuffix("]")
    if "/" in name or (":" in name and not is_ipv6(name)):
        raise invalid_value("host", "a name or an address alone", hostname)
    number = default if port in (None, "") else check_port(port)
    # RFC 6874 4: a zone means nothing to the server.
    host = f"[{name.partition('%')[0]}]" if ":" in name else name
    return Origin(protocol, name, number, host if number == default else f"{host}:{number}")


def _origin_of(url: URL) -> Origin:
    return make_origin(url.protocol, url.hostname, url.port)


@functools.lru_cache(maxsize=256)
def _parse_origin(text: str) -> Origin:
    return _origin_of(URL(text))


def split_url(url: str | URL) -> tuple[Origin, str, bytes | None]:
    """Return the origin, the path with its query, and `user:password` if the URL has them."""
    if type(url) is str and (plain := _match_plain(url)):
        return _parse_origin(plain[1]), plain[2] or "/", None
    from urllib.parse import unquote_to_bytes  # here, since every server imports this module

    parsed = url if isinstance(url, URL) else URL(url)
    origin, href = _origin_of(parsed), parsed.href.partition("#")[0]
    path = href[href.index("/", len(origin.protocol) + 2) :]
    user, password = parsed.username, parsed.password
    return origin, path, unquote_to_bytes(f"{user}:{password}") if user or password else None
