"""An app's settings, in the form in which requests use them."""

import ipaddress
from collections.abc import Callable
from typing import Any

from .._errors import invalid_value
from ._url import nest, parse_flat

Trust = Callable[[str, int], bool]

_RANGES = {
    "loopback": ["127.0.0.0/8", "::1/128"],
    "linklocal": ["169.254.0.0/16", "fe80::/10"],
    "uniquelocal": ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"],
}
_ETAGS = {False: 0, True: 1, "weak": 1, "strong": 2}
_QUERY_PARSERS: dict[object, Callable[[str], Any]] = {
    False: lambda text: {},
    True: parse_flat,
    "simple": parse_flat,
    "extended": lambda text: nest(parse_flat(text)),
}


def _compile_trust(setting: Any) -> Trust:
    if callable(setting):
        return lambda address, hop: bool(setting(address, hop))
    if isinstance(setting, int):
        return lambda address, hop: setting is True or hop < setting
    names = [name.strip() for name in (setting.split(",") if isinstance(setting, str) else setting)]
    networks = [ipaddress.ip_network(x, False) for name in names for x in _RANGES.get(name, [name])]

    def trusts(address: str, hop: int) -> bool:
        try:
            parsed = ipaddress.ip_address(address)
        except ValueError:
            return False
        return any((getattr(parsed, "ipv4_mapped", None) or parsed) in x for x in networks)

    return trusts


class Settings:
    """What `app.set()` was given, with the ones that requests use checked and compiled."""

    def __init__(self) -> None:
        self.given: dict[str, Any] = {}
        self.parent: Settings | None = None
        self.etag = _ETAGS["weak"]
        self.make_etag: Callable[[bytes], str | None] | None = None
        self.parse_query = _QUERY_PARSERS["simple"]
        self._trust: Trust | None = None

    def set(self, name: str, value: Any) -> None:
        """Store a setting."""
        if name == "trust proxy":
            self._trust = _compile_trust(value)
        elif name == "etag":
            if not callable(value) and value not in _ETAGS:
                raise invalid_value(name, "a bool, 'weak', 'strong' or a function", value)
            self.etag, self.make_etag = (0, value) if callable(value) else (_ETAGS[value], None)
        elif name == "query parser":
            if not callable(value) and value not in _QUERY_PARSERS:
                raise invalid_value(name, "a bool, 'simple', 'extended' or a function", value)
            self.parse_query = value if callable(value) else _QUERY_PARSERS[value]
        self.given[name] = value

    def get(self, name: str) -> Any:
        """Give a setting, or None."""
        if name in self.given:
            return self.given[name]
        defaults = {"etag": "weak", "query parser": "simple"}
        return defaults.get(name) or (self.parent.get(name) if self.parent else None)

    def trusts(self, address: str, hop: int) -> bool:
        """Tell whether to believe what the proxy at `address`, `hop` away, has forwarded."""
        if self._trust is not None:
            return self._trust(address, hop)
        return self.parent is not None and self.parent.trusts(address, hop)


DEFAULTS = Settings()
"""For a router that serves without an app."""
