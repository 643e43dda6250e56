"""cloudpickle's pickler, made reusable, and safe for a class that comes back to where it began."""

import functools
import marshal
import types
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle

from ._native import set_apart

_originals: weakref.WeakSet[type] = weakref.WeakSet()
_copies: weakref.WeakSet[type] = weakref.WeakSet()


def _fill_class(fill: Callable[[type, object], object], cls: type, state: object) -> None:
    """cloudpickle would replace an original's methods with copies, cut off from their globals."""
    if cls not in _originals:
        _copies.add(cls)
        fill(cls, state)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles one value at a time. If it `sets_apart`, large bytes and text stay outside."""

    def __init__(self, *, sets_apart: bool) -> None:
        self._pieces: list[bytes] = []
        self._apart: dict[int, bytes | str] = {}
        super().__init__(types.SimpleNamespace(write=self._pieces.append))
        if sets_apart:
            self.persistent_id = types.MethodType(set_apart, self._apart)

    def dump_pieces(self, value: object) -> tuple[list[bytes], dict[int, bytes | str]]:
        """Return the pickle in pieces, and what it has left out, by persistent id.

        A large buffer is a piece, and is not copied.
        """
        try:
            self.dump(value)
            return self._pieces.copy(), self._apart.copy()
        finally:
            self._pieces.clear()
            self._apart.clear()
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
