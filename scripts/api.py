"""Finds what is public: each name in an `__all__`, and the members of the classes among them."""

import ast
import functools
import importlib
import inspect
import itertools
import pkgutil
import sys
from pathlib import Path
from typing import NamedTuple

import pynodeloop

# These make up the command, and offer programs nothing.
NOT_LIBRARIES = ("pynodeloop.cli", "pynodeloop.supervisor")


class Entry(NamedTuple):
    name: str
    value: object  # None for an attribute that only instances have
    doc: str


def modules(package=pynodeloop):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
        if "._" not in found.name and found.name not in NOT_LIBRARIES:
            yield from modules(importlib.import_module(found.name))


def is_ours(thing):
    return thing.__module__.partition(".")[0] == "pynodeloop"


@functools.cache
def source_of(module_name):
    path = Path(sys.modules[module_name].__file__)
    return ast.parse(path.read_text() if path.suffix == ".py" else "")


def assigned_names(statement, owner=None):
    """The variables that a statement sets, or with an owner such as "self", its attributes."""
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    for target in [statement.target] if isinstance(statement, ast.AnnAssign) else targets:
        for part in getattr(target, "elts", [target]):
            before, _, name = ast.unparse(part).rpartition(".")
            if before == (owner or "") and name.isidentifier():
                yield name


def text_of(statement):
    """The text of a statement that is only a string."""
    value = statement.value if isinstance(statement, ast.Expr) else None
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else ""


def variables(body, owner=None):
    """Maps each variable to the string that follows its assignment, which Python does not keep."""
    found = {}
    for statement, following in itertools.pairwise([*body, None]):
        if isinstance(statement, ast.If):
            inner = variables(statement.body + statement.orelse, owner)
        elif isinstance(statement, ast.FunctionDef) and owner:
            inner = variables(statement.body, owner)
        else:
            inner = dict.fromkeys(assigned_names(statement, owner), text_of(following))
        found |= {name: found.get(name) or doc for name, doc in inner.items()}
    return found


def attributes(cls):
    """The variables of a class that is written in Python, and those that its methods set."""
    found = {}
    for definition in source_of(cls.__module__).body:
        if isinstance(definition, ast.ClassDef) and definition.name == cls.__name__:
            found = variables(definition.body, "self")
            declared = variables(definition.body)
            found |= {name: doc or found.get(name, "") for name, doc in declared.items()}
    return found


def own_doc(value):
    """A docstring that was written for this very thing, rather than for its type."""
    has_own = callable(value) or inspect.ismodule(value) or hasattr(type(value), "__get__")
    doc = (value.__doc__ or "") if has_own else ""
    return "" if doc.startswith("Alias for field number") else doc


def exports(module):
    written = variables(source_of(module.__name__).body)
    for name in module.__all__:
        value = getattr(module, name)
        yield Entry(name, value, written.get(name) or own_doc(value))


@functools.cache
def homes():
    """Maps each public class to its module and name."""
    return {
        entry.value: (module, entry.name)
        for module in reversed(list(modules()))
        for entry in exports(module)
        if inspect.isclass(entry.value)
    }


def public_bases(cls):
    """The nearest bases that have documentation of their own, here or elsewhere."""
    known = [base for base in cls.__mro__[1:-1] if base in homes() or not is_ours(base)]
    known = [base for base in known if base.__name__[0] != "_" and base.__name__ != "Generic"]
    return [b for b in known if not any(b in other.__mro__[1:] for other in known)]


def members(cls):
    """What a class adds to its public bases, or documents anew."""
    bases, found = public_bases(cls), {}
    for part in reversed(cls.__mro__):
        if is_ours(part) and not any(issubclass(base, part) for base in bases):
            written = attributes(part)
            for name in {*vars(part), *written}:
                value = getattr(part, name) if name in vars(part) else None
                doc = written.get(name) or own_doc(value) or (name in found and found[name].doc)
                is_inherited = any(hasattr(base, name) for base in bases)
                if name[0] != "_" and not (is_inherited and not (doc and part is cls)):
                    is_code = name == "code" and isinstance(value, str)
                    found[name] = Entry(name, value, doc or (f'`"{value}"`.' if is_code else ""))
    if issubclass(cls, tuple):
        return [found[name] for name in cls.__match_args__]
    return [found[name] for name in sorted(found)]
