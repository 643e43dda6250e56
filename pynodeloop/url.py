"""URLs and their query strings, by the WHATWG URL Standard."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, overload

from ._errors import coded, invalid_type, invalid_value
from ._native import percent_encode, query_pairs

if TYPE_CHECKING:
    import ada_url

__all__ = ["URL", "URLSearchParams"]

_SURROGATE = re.compile("[\ud800-\udfff]")


def _text(value: object, argument: str) -> str:
    """The standard's USVString. A number is written out, but None or bytes would be a mistake."""
    if type(value) is str and value.isascii():
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, (str, int, float, URL)):
        raise invalid_type(argument, "a str", value)
    return _SURROGATE.sub("\ufffd", str(value))


def _parse(url: object, base: object = None) -> ada_url.URL:
    import ada_url  # a program that parses no URL does not pay for loading it

    text, base_text = _text(url, "url"), None if base is None else _text(base, "base")
    try:
        return ada_url.URL(text, base_text)
    except ValueError:
        # The message leaves the URL out, since it may hold a password.
        problem = "not an absolute URL" if base is None else "not a URL, or base is not one"
        error = ValueError(f"Invalid URL: the text is {problem}")
        raise coded(error, "ERR_INVALID_URL", input=text, base=base_text) from None


class _Part:
    """A part of a URL. As the standard says, a value that does not fit is ignored."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, url: None, owner: type) -> Self: ...
    @overload
    def __get__(self, url: URL, owner: type) -> str: ...
    def __get__(self, url: URL | None, owner: type) -> Any:
        return self if url is None else getattr(url._current(), self._name)

    def __set__(self, url: URL, value: str | int) -> None:
        parsed, text = url._current(), _text(value, self._name)
        try:
            setattr(parsed, self._name, text)
        except ValueError:
            return
        if self._name == "search":
            url._refresh_params()


class URL:
    """A parsed URL, resolved against `base`. Its parts are strings, and can be assigned."""

    __slots__ = ("_params", "_params_changed", "_parsed")

    protocol = _Part()
    """The scheme and its colon, as in `"https:"`."""
    username = _Part()
    """The user, or `""`."""
    password = _Part()
    """The password, or `""`."""
    host = _Part()
    """The host and any port, as in `"example.com:8443"`."""
    hostname = _Part()
    """The host alone."""
    port = _Part()
    """The port as text, or `""` for the scheme's default."""
    pathname = _Part()
    """The path, as in `"/a/b"`."""
    search = _Part()
    """The query with its `?`, or `""`."""
    hash = _Part()
    """The fragment with its `#`, or `""`."""

    def __init__(self, url: str | URL, base: str | URL | None = None) -> None:
        self._parsed = _parse(url, base)
        self._params: URLSearchParams | None = None
        self._params_changed = False

    @classmethod
    def parse(cls, url: str | URL, base: str | URL | None = None) -> Self | None:
        """Return the URL, or None if the text is not one."""
        try:
            return cls(url, base)
        except ValueError:
            return None

    @classmethod
    def can_parse(cls, url: str | URL, base: str | URL | None = None) -> bool:
        """Say whether the text is a URL."""
        return cls.parse(url, base) is not None

    @property
    def href(self) -> str:
        """The whole URL. Assigning one that is invalid raises `ValueError`."""
        return self._current().href

    @href.setter
    def href(self, url: str | URL) -> None:
        self._parsed = _parse(url)
        self._refresh_params()

    @property
    def origin(self) -> str:
        """The scheme, host and port, or `"null"` for a scheme that has no origin."""
        return self._parsed.origin

    @property
    def search_params(self) -> URLSearchParams:
        """The query's pairs. Changing them changes the URL."""
        if self._params is None:
            self._params = URLSearchParams(self.search)
            self._params._url = self
        return self._params

    def to_json(self) -> str:
        """Return `href`."""
        return self.href

    def _current(self) -> ada_url.URL:
        """The query is written when it is next needed, so that adding n pairs stays linear."""
        if self._params_changed:
            self._parsed.search = str(self._params)
            self._params_changed = False
        return self._parsed

    def _refresh_params(self) -> None:
        self._params_changed = False
        if self._params is not None:
            self._params._pairs = _parse_query(self._parsed.search)

    def __str__(self) -> str:
        return self.href

    def __repr__(self) -> str:
        shown = URL(self)
        shown.password = shown.password and "***"
        return f"URL({shown.href!r})"

    def __eq__(self, other: object) -> bool:
        return self.href == other.href if isinstance(other, URL) else NotImplemented

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.href,)


def _parse_query(query: str) -> list[tuple[str, str]]:
    return query_pairs(query.removeprefix("?").encode())


def _format_query(pairs: Iterable[tuple[str, str]]) -> str:
    items = [
        f"{percent_encode(name, '*-._')}={percent_encode(value, '*-._')}" for name, value in pairs
    ]
    return "&".join(items).replace("%20", "+")


def _pair(pair: Any) -> tuple[str, str]:
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise invalid_value("each item of query", "a pair", pair)
    return _text(pair[0], "name"), _text(pair[1], "value")


class URLSearchParams:
    """A list of names and values, from a query string, a mapping or pairs. Iterating gives pairs.

    A list as a mapping's value gives a pair for each of its items.
    """

    __slots__ = ("_pairs", "_url")

    def __init__(self, query: str | Mapping[str, Any] | Iterable[Any] = "") -> None:
        self._url: URL | None = None
        if isinstance(query, str):
            self._pairs = _parse_query(_text(query, "query"))
        elif isinstance(query, Mapping):
            self._pairs = [
                _pair((name, item))
                for name, value in query.items()
                for item in (value if isinstance(value, (list, tuple)) else [value])
            ]
        else:
            self._pairs = [_pair(pair) for pair in query]

    @property
    def size(self) -> int:
        """The number of pairs."""
        return len(self._pairs)

    def get(self, name: str, default: str | None = None) -> str | None:
        """Return the first value of the name, or `default`."""
        name = _text(name, "name")
        for key, value in self._pairs:
            if key == name:
                return value
        return default

    def get_all(self, name: str) -> list[str]:
        """Return every value of the name."""
        name = _text(name, "name")
        return [value for key, value in self._pairs if key == name]

    def has(self, name: str, value: object = None) -> bool:
        """Say whether the name is there, with that value if one is given."""
        values = self.get_all(name)
        return bool(values) if value is None else _text(value, "value") in values

    def append(self, name: str, value: object) -> None:
        """Add a pair at the end."""
        self._pairs.append(_pair((name, value)))
        self._changed()

    def set(self, name: str, value: object) -> None:
        """Give the name this one value, in the place of its first."""
        pair = _pair((name, value))
        place = next((i for i, (key, _) in enumerate(self._pairs) if key == pair[0]), self.size)
        self.delete(name)
        self._pairs.insert(place, pair)

    def delete(self, name: str, value: object = None) -> None:
        """Remove the pairs of the name, or only those with that value."""
        name, text = _text(name, "name"), None if value is None else _text(value, "value")
        self._pairs = [
            pair for pair in self._pairs if pair[0] != name or text not in (None, pair[1])
        ]
        self._changed()

    def sort(self) -> None:
        """Order the pairs by name, as UTF-16, and keep the order of each name's values."""
        self._pairs.sort(key=lambda pair: pair[0].encode("utf-16-be"))
        self._changed()

    def keys(self) -> list[str]:
        """Return the name of each pair."""
        return [name for name, _ in self._pairs]

    def values(self) -> list[str]:
        """Return the value of each pair."""
        return [value for _, value in self._pairs]

    def entries(self) -> list[tuple[str, str]]:
        """Return the pairs."""
        return self._pairs.copy()

    items = entries

    def _changed(self) -> None:
        if self._url is not None:
            self._url._params_changed = True

    def __getitem__(self, name: str) -> str:
        value = self.get(name)
        if value is None:
            raise KeyError(name)
        return value

    def __contains__(self, name: str) -> bool:
        return self.has(name)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self.entries())

    def __len__(self) -> int:
        return self.size

    def __str__(self) -> str:
        return _format_query(self._pairs)

    def __repr__(self) -> str:
        return f"URLSearchParams({self._pairs!r})"

    def __eq__(self, other: object) -> bool:
        return self._pairs == other._pairs if isinstance(other, URLSearchParams) else NotImplemented

    def __reduce__(self) -> tuple[type[Self], tuple[list[tuple[str, str]]]]:
        return type(self), (self._pairs,)
