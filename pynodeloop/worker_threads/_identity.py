"""Which worker the running code is in."""

import threading
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from ._port import ParentPort


class Identity(NamedTuple):
    """The values of the module's attributes of the same names."""

    is_main_thread: bool = True
    parent_port: ParentPort | None = None
    thread_id: int = 0
    worker_data: Any = None


_IMPORTED = {"is_main_thread": True, "parent_port": None, "worker_data": None}

_of_process = Identity()
_of_thread = threading.local()


def current() -> Identity:
    """Return the identity of this thread's worker, or of the main program."""
    return getattr(_of_thread, "identity", _of_process)


def assume(port: ParentPort, data: object) -> None:
    """Become a worker: the whole process if this is its main thread, otherwise this thread."""
    global _of_process
    identity = Identity(False, port, threading.get_native_id(), data)
    if threading.current_thread() is threading.main_thread():
        _of_process = identity
    else:
        _of_thread.identity = identity


def rebind(function: Callable[..., object]) -> Callable[..., object]:
    """Give a function this worker's `parent_port` and the like, where it has the main program's.

    `from worker_threads import parent_port` ran in the parent, and bound None there.
    """
    if type(function) is not types.FunctionType:
        return function
    variables = function.__globals__
    if variables.keys().isdisjoint(_IMPORTED):
        return function
    ours = current()._asdict()
    stale = {
        name: ours[name]
        for name, value in _IMPORTED.items()
        if variables.get(name, ...) is value and ours[name] is not value
    }
    if not stale:
        return function
    if "__spec__" not in variables:  # a copy that came with the function, and no module's
        variables.update(stale)
        return function
    shared = _copy_functions(variables, {**variables, **stale})
    return shared.get(function, function)


def _copy_functions(
    old: dict[str, Any], new: dict[str, Any]
) -> dict[object, Callable[..., object]]:
    """Have a module's functions in `new` see that, which leaves the module to other threads."""
    copies: dict[object, Callable[..., object]] = {}
    for name, value in new.items():
        if type(value) is types.FunctionType and value.__globals__ is old:
            copy = types.FunctionType(
                value.__code__, new, value.__name__, value.__defaults__, value.__closure__
            )
            copy.__kwdefaults__ = value.__kwdefaults__
            vars(copy).update(vars(value))
            new[name] = copies[value] = copy
    return copies
