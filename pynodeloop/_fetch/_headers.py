"""The headers of a fetched response."""

from collections.abc import Iterator, Mapping


class Headers(Mapping[str, str]):
    """A mapping whose names may be in any case. A repeated header's values are joined by `", "`."""

    __slots__ = ("_values",)

    def __init__(self, values: dict[str, list[str]]) -> None:
        self._values = values

    def has(self, name: str) -> bool:
        """Say whether the header is there."""
        return name in self

    def get_set_cookie(self) -> list[str]:
        """Return each `Set-Cookie` by itself, since a cookie may hold a comma."""
        return [*self._values.get("set-cookie", ())]

    def __getitem__(self, name: str) -> str:
        return ", ".join(self._values[name.lower() if isinstance(name, str) else name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Headers({dict(self)!r})"
