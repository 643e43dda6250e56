"""A pool's job: how the parent packs it, and how a worker does it."""

import dis
import functools
import operator
import pickle
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from .. import _native
from .._loop import Loop
from .._run import retire, run
from .._shipping import DataCloneError, pack
from . import _identity
from ._failure import pack_failure
from ._payload import JOB, RESULT, Payload, decode, encode
from ._port import ParentPort

_CONSTANT = (type(None), bool, int, float, complex, str, bytes, types.BuiltinFunctionType)
_MOST_KEPT = 256
_LARGEST_KEPT = 64 * 1024


class _Packed(NamedTuple):
    """The pickle of a function, which stands for as long as all that went into it is the same."""

    pickle: bytes
    ingredients: list[object]
    module_count: int  # it imports the submodules that were loaded


_packed: weakref.WeakKeyDictionary[object, _Packed] = weakref.WeakKeyDictionary()


@functools.lru_cache(_MOST_KEPT)
def _globals_read_by(code: types.CodeType) -> tuple[str, ...] | None:
    """None if it assigns to one."""
    names: dict[str, None] = {}
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            return None
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            names[instruction.argval] = None
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            if (inner := _globals_read_by(constant)) is None:
                return None
            names.update(dict.fromkeys(inner))
    return None if "globals" in names else tuple(names)


def _is_imported(value: Any) -> bool:
    module = value.__module__
    return module != "__main__" and getattr(sys.modules.get(module), value.__name__, None) is value


def _gather(value: Any, found: list[object], functions: set[object]) -> bool:
    """List all that a pickle of `value` depends on. False if any of it could change in place."""
    kind = type(value)
    if kind is not types.FunctionType:
        found.append(value)
        if kind is types.BuiltinFunctionType:
            return isinstance(value.__self__, types.ModuleType)
        if kind is tuple:
            return all(_gather(part, found, functions) for part in value)
        if kind is types.ModuleType:
            return sys.modules.get(value.__name__) is value
        return kind in _CONSTANT or (isinstance(value, type) and _is_imported(value))
    # The function itself is not listed, as that would keep it alive.
    found.append(value.__code__)
    if value in functions or _is_imported(value):
        return True
    functions.add(value)
    names = _globals_read_by(value.__code__)
    if names is None or value.__closure__ or value.__dict__:
        return False
    defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
    return all(
        _gather(part, found, functions)
        for part in (*defaults, *(value.__globals__.get(name) for name in names))
    )


def _pack_unchanging(function: object) -> bytes | None:
    """Pickling code costs more than the round trip, so do it only once where that is safe."""
    ingredients: list[object] = []
    if type(function) is not types.FunctionType or not _gather(function, ingredients, set()):
        return None
    known = _packed.get(function)
    if (
        known is None
        or known.module_count != len(sys.modules)
        or len(known.ingredients) != len(ingredients)
        or not all(map(operator.is_, known.ingredients, ingredients))
    ):
        packed = pack(function, "the function")
        known = _packed[function] = _Packed(packed, ingredients, len(sys.modules))
    return known.pickle


def pack_job(function: Callable[..., object], args: object, keywords: object) -> Payload:
    """Return the payload for a call, as things stand now."""
    try:
        return encode((_pack_unchanging(function) or function, args, keywords), "an argument", JOB)
    except DataCloneError:
        pack(function, "the function")  # if that is the obstacle, this says so
        raise


def _load(packed: bytes) -> Callable[..., object]:
    return _identity.rebind(pickle.loads(packed))


def _do(payload: Payload, load_and_keep: Callable[[bytes], Callable[..., object]]) -> Payload:
    function, args, keywords = decode(payload)
    payload.clear()  # its memory is better spent on the job
    if type(function) is not bytes:
        function = _identity.rebind(function)
    else:
        function = load_and_keep(function) if len(function) <= _LARGEST_KEPT else _load(function)
    result: Any = function(*args, **keywords)
    if hasattr(type(result), "__await__"):
        result = run(result)
    elif _native.existing_loop() is not None:
        run()
    return encode(result, "the result", RESULT)


def serve(port: ParentPort) -> None:
    """The `Program` of a pool's worker. Jobs run outside any loop, so one may start its own."""
    link = port._output
    load_and_keep = functools.lru_cache(_MOST_KEPT)(_load)
    while (payload := link.receive()) is not None:
        try:
            payload = _do(payload, load_and_keep)
        except SystemExit:
            raise
        except BaseException as error:
            payload = pack_failure(error)
            if (loop := _native.existing_loop()) is not None:
                retire(cast(Loop, loop), quietly=True)  # what it left is not the next job's work
        link.post(payload)
        del payload
