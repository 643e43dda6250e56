"""process.env."""

import os
from collections.abc import Iterator, MutableMapping


class Environment(MutableMapping[str, str]):
    """`os.environ` as Node offers it: values are made strings, and a missing attribute is None."""

    __slots__ = ()

    def __getitem__(self, name: str) -> str:
        return os.environ[name]

    def __setitem__(self, name: str, value: object) -> None:
        os.environ[name] = str(value)

    def __delitem__(self, name: str) -> None:
        del os.environ[name]

    def __iter__(self) -> Iterator[str]:
        return iter(os.environ)

    def __len__(self) -> int:
        return len(os.environ)

    def __getattr__(self, name: str) -> str | None:
        if name.startswith("__"):  # a protocol that copy, pickle or the like is probing for
            raise AttributeError(name)
        return self.get(name)

    def __setattr__(self, name: str, value: object) -> None:
        self[name] = value

    def __delattr__(self, name: str) -> None:
        self.pop(name, None)

    def __repr__(self) -> str:
        return repr(dict(self))
