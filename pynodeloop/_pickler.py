"""cloudpickle's pickler, made reusable, and safe for a class that comes back to where it began."""

import functools
import marshal
import types
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle

_originals: weakref.WeakSet[type] = weakref.WeakSet()
_copies: weakref.WeakSet[type] = weakref.WeakSet()


def _fill_class(fill: Callable[[type, object], object], cls: type, state: object) -> None:
    """cloudpickle would replace an original's methods with copies, cut off from their globals."""
    if cls not in _originals:
        _copies.add(cls)
        fill(cls, state)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles one value at a time."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        super().__init__(types.SimpleNamespace(write=self._pieces.append))

    def dump_pieces(self, value: object) -> list[bytes]:
        """Return the pickle in pieces. A large buffer is a piece, and is not copied."""
        try:
            self.dump(value)
            return self._pieces.copy()
        finally:
            self._pieces.clear()
            self.globals_ref.clear()
            self.clear_memo()

    def reducer_override(self, value: object) -> Any:
        """Reduce as cloudpickle does, except for code and for a class that is sent whole."""
        if type(value) is types.CodeType:  # cloudpickle drops the file name that tracebacks show
            return marshal.loads, (marshal.dumps(value),)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) == 6:
            if value not in _copies:
                _originals.add(value)
            return (*reduced[:5], functools.partial(_fill_class, reduced[5]))
        return reduced
