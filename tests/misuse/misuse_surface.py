"""What there is to call, found by introspection, and the names of its parameters."""

import ast
import functools
import inspect
import types
from pathlib import Path

import pynodeloop as node
from pynodeloop import (
    _native,
    crypto,
    events,
    express,
    fs,
    http,
    https,
    net,
    process,
    readline,
    stream,
    threadpool,
    tls,
    trace,
    zlib,
)

NATIVE_TYPES = [each for each in vars(_native).values() if isinstance(each, type)]

_NATIVE_IDS = set(map(id, NATIVE_TYPES))

# The others connect or start something by default, so only a scene may make them.
PYTHON_TYPES = [
    *(node.AbortController, node.AbortSignal, node.Headers, node.Loop, readline.Interface),
    *(net.Server, tls.Server, http.Server, http.Agent, https.Agent, fs.FSWatcher, fs.FileHandle),
    *(express.App, express.Router, express.Request, express.Response),
    *(process.StandardInput, process.StandardOutput),
]
CONSTRUCTORS = NATIVE_TYPES + PYTHON_TYPES
# Only the Python class around one of these can release it.
CLOSED_BY_PYTHON = (_native.NativeLoop, _native.AsyncioLoop, _native.Recorder)

# These wait for as long as they are asked to. A step that turns the loop gives them an end.
BLOCKING = {"run", "run_forever", "run_until_complete", "run_until_idle", "step", "_run_once"}
# Their arguments say where to reach, in ways that a parameter's name does not tell.
LEFT_TO_SCENES = {"fetch", "App.listen", "Agent.create_connection", "BaseEventLoop.getnameinfo"}
_OF_OTHER_LIBRARIES = {"Trace.plot", "Trace.frame"}
_PROTOCOLS = {"__call__", "__iter__", "__next__", "__aiter__", "__anext__", "__await__", "__del__"}
_PROTOCOLS |= {"__enter__", "__exit__", "__aenter__", "__aexit__", "__repr__"}


def _functions_of(*modules):
    named = ((name, getattr(module, name)) for module in modules for name in module.__all__)
    return [
        (name, value)
        for name, value in named
        if inspect.isroutine(value) and name not in BLOCKING | LEFT_TO_SCENES
    ]


FUNCTIONS = [
    _functions_of(node),
    _functions_of(fs),
    _functions_of(stream, events, readline),
    _functions_of(crypto, zlib, threadpool, express, trace),
    [
        (each.__name__, each)
        for each in (net.create_server, http.create_server, process.active_handles)
    ],
    [(name, getattr(node.Promise, name)) for name in ("all", "all_settled", "any", "race")],
]


def is_native(kind):
    return id(kind) in _NATIVE_IDS


def _is_ours(kind):
    return kind.__module__.startswith(("pynodeloop", "asyncio", "_asyncio"))


@functools.cache
def is_subject(kind):
    """Whether its instances are worth calling."""
    is_plain = issubclass(kind, (tuple, BaseException, type))
    is_plain |= kind.__name__ == "FutureIter"  # CPython's own, which misuse can crash
    return not is_plain and any(map(_is_ours, kind.__mro__))


def defines(kind, name):
    return _is_ours(kind) and name in vars(kind)


def _is_offered(owner, name, with_private):
    if name in BLOCKING or f"{owner.__name__}.{name}" in LEFT_TO_SCENES | _OF_OTHER_LIBRARIES:
        return False
    if name in _PROTOCOLS:
        return is_native(owner) or name != "__del__"
    if name.startswith("_"):
        return with_private and is_native(owner) and not name.startswith("__")
    return True


@functools.cache
def _own_members(owner, with_private):
    offered = {k: v for k, v in vars(owner).items() if _is_offered(owner, k, with_private)}
    is_data = (property, types.GetSetDescriptorType, types.MemberDescriptorType)
    return (
        [name for name, value in offered.items() if inspect.isroutine(value)],
        [name for name, value in offered.items() if isinstance(value, is_data)],
    )


@functools.cache
def members(kind, with_private):
    """The names of its methods, in a list for each base, and those of its attributes."""
    own = [_own_members(owner, with_private) for owner in filter(_is_ours, kind.__mro__)]
    return [methods for methods, _ in own if methods], [name for _, names in own for name in names]


def _read_stubs():
    found = {}
    for kind in ast.parse(Path(node.__file__).with_name("_native.pyi").read_text()).body:
        for method in kind.body if isinstance(kind, ast.ClassDef) else ():
            if isinstance(method, ast.FunctionDef):
                spec = method.args
                names = [each.arg for each in spec.posonlyargs + spec.args][1:]
                found[kind.name, method.name] = [
                    *(inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names),
                    *(
                        inspect.Parameter(each.arg, inspect.Parameter.KEYWORD_ONLY)
                        for each in spec.kwonlyargs
                    ),
                ]
    return found


_STUBS = _read_stubs()


@functools.cache
def _method_parameters(owner, name):
    found = parameters(function := getattr(owner, name), owner, name)
    is_bound = inspect.ismethod(function) or inspect.isbuiltin(function)
    has_self = found and found[0].name == "self" and not is_bound
    return found[1:] if has_self else found


def method_parameters(kind, name):
    return _method_parameters(next(each for each in kind.__mro__ if name in vars(each)), name)


def learn_signatures():
    """Once for all episodes, since it takes longer than the calls."""
    for kind in CONSTRUCTORS:
        parameters(kind, kind, "__init__", "__new__")
        members(kind, False)
        for names in members(kind, True)[0]:
            for name in names:
                method_parameters(kind, name)
    for group in FUNCTIONS:
        for _, function in group:
            parameters(function)


@functools.cache
def parameters(function, kind=None, *names):
    """From its signature, or else from the stub of one of `names` in `kind`. None if unknown."""
    try:
        return list(inspect.signature(function).parameters.values())
    except (ValueError, TypeError):
        keys = ((owner.__name__, name) for owner in getattr(kind, "__mro__", ()) for name in names)
        return next((_STUBS[key] for key in keys if key in _STUBS), None)
