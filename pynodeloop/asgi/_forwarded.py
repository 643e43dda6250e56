"""X-Forwarded-For and X-Forwarded-Proto, which count only from trusted addresses."""

import functools
import ipaddress
import re
from collections.abc import Sequence

from ._types import Scope

_SCHEMES = {b"http": "http", b"https": "https", b"ws": "http", b"wss": "https"}
_LONGEST_HOP = 260  # a DNS name and a port
_with_port = re.compile(r"\[(.*)\](?::([0-9]{1,5}))?|([^:]*):([0-9]{1,5})").fullmatch


def _split_port(hop: str) -> tuple[str, int]:
    match = _with_port(hop)
    if match is None:
        return hop, 0
    return match[1] or match[3] or "", int(match[2] or match[4] or 0)


class Proxies:
    """Addresses, networks and paths of Unix sockets, as a list or joined by commas; or `*`."""

    def __init__(self, allowed: Sequence[str] | str) -> None:
        names = allowed.split(",") if isinstance(allowed, str) else allowed
        self._names = {name.strip() for name in names} - {""}
        self._trusts_all = "*" in self._names
        self._networks = []
        for name in self._names:
            try:
                self._networks.append(ipaddress.ip_network(name))
            except ValueError as error:
                if re.fullmatch(r"[0-9.*]+\.[0-9./*]+|[0-9a-fA-F]*:.*:.*", name):
                    raise ValueError(f"forwarded_allow_ips: {error}") from None
        self._read = functools.lru_cache(4096)(self._read_hop)

    def apply(self, scope: Scope) -> None:
        """Put the client and the scheme that a trusted peer tells of into the scope."""
        peer = scope["client"] or scope["server"]
        if not (self._trusts_all or (peer and self._read(peer[0])[1])):
            return
        chains = []
        for name, value in scope["headers"]:
            if name == b"x-forwarded-for":
                chains.append(value)
            elif name == b"x-forwarded-proto":
                scope["scheme"] = _SCHEMES.get(value.lower(), scope["scheme"])
        # Each proxy appends its peer, so all that is left of the first stranger is hearsay.
        for hop in reversed(b",".join(chains).decode("latin-1").split(",")):
            if len(hop) > _LONGEST_HOP:
                return
            client, is_trusted = self._read(hop)
            if client[0]:
                scope["client"] = client
            if not is_trusted:
                return

    def _read_hop(self, hop: str) -> tuple[tuple[str, int], bool]:
        host, port = _split_port(hop.strip())
        return (host, port), self._trusts_all or host in self._names or self._has_address(host)

    def _has_address(self, host: str) -> bool:
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self._networks)
