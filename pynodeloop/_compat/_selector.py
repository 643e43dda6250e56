"""The C loop's readers and writers, as the stock loop expects to look them up."""

import selectors
from typing import Any

from .. import _native


def _key(file: Any, descriptor: int, reader: object, writer: object) -> selectors.SelectorKey:
    events = (selectors.EVENT_READ if reader else 0) | (selectors.EVENT_WRITE if writer else 0)
    return selectors.SelectorKey(file, descriptor, events, (reader, writer))


class SelectorView:
    """The read-only part of a selector."""

    def __init__(self, loop: _native.AsyncioLoop) -> None:
        self._loop = loop

    def get_key(self, file: Any) -> selectors.SelectorKey:
        """Return what is registered for a file or descriptor."""
        for row in self._loop._watched(file if isinstance(file, int) else file.fileno()):
            return _key(*row)
        raise KeyError(f"{file!r} is not registered")

    def get_map(self) -> dict[int, selectors.SelectorKey]:
        """Return all that is registered, by descriptor."""
        return {row[1]: _key(*row) for row in self._loop._watched(None)}

    def close(self) -> None:
        """Leave that to the C loop."""
