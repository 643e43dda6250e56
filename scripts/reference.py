"""Writes docs/reference.md from the docstrings, and copies the extension's into its stubs."""

import dataclasses
import inspect
import re
import types
import typing

from scripts import api, stubs
from scripts.native import ROOT

PAGE = ROOT / "docs/reference.md"

INTRODUCTION = """\
# Reference

Every public name, with the first paragraph of its docstring. `help()` shows the rest, and an editor
the types. Whatever is not here is private, `pynodeloop.cli` and `pynodeloop.supervisor` included.
Times are milliseconds unless they are said to be otherwise.

`make format` writes this page from the code.
"""

# The modules whose guide does not have their name.
GUIDES = {
    "pynodeloop": "loop",
    "pynodeloop.dns": "net",
    "pynodeloop.events": "loop",
    "pynodeloop.fs.constants": "fs",
    "pynodeloop.https": "tls",
}


# Programs get these from calls. Their constructors, like those of records, are not for them.
HANDED_OUT = {
    *("pynodeloop.Headers", "pynodeloop.Response", "bench.Result", "child_process.Channel"),
    *("child_process.ExecProcess", "cluster.Cluster", "cluster.Worker", "express.Multipart"),
    *("fs.FSWatcher", "lab.Result", "threadpool.Configuration", "tls.SecureContext"),
    *("trace.Watch", "worker_threads.ParentPort"),
}

LONGEST_REPETITION = 7  # of one signature, on the line of names that share it
ON_THE_CLASS = (staticmethod, classmethod, types.ClassMethodDescriptorType)


class Shown(str):
    __repr__ = str.__str__


def show_default(parameter):
    """Only plain values are spelled out: the others' forms differ between runs and versions."""
    value = parameter.default
    if value is parameter.empty:
        return value
    if parameter.name == "mode" and isinstance(value, int) and value:
        return Shown(oct(value))
    is_plain = value is None or type(value) in (bool, int, float, str, bytes, tuple)
    return Shown(repr(value).replace("'", '"') if is_plain else "...")


def is_made_by_users(cls):
    """Whether calling the class has parameters to show."""
    makers = (cls.__init__, cls.__new__)
    is_written = any(inspect.isfunction(maker) and api.is_ours(maker) for maker in makers)
    is_record = issubclass(cls, tuple) or dataclasses.is_dataclass(cls)
    is_handed_out = is_record or title(cls) in HANDED_OUT
    return not is_handed_out and bool(is_written or cls.__text_signature__)


def is_called(value):
    if inspect.isclass(value):
        return is_made_by_users(value)
    return callable(value) and typing.get_origin(value) is None


def show_signature(value):
    if not is_called(value):
        return ""
    parameters = [
        parameter.replace(annotation=parameter.empty, default=show_default(parameter))
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def summary(doc):
    return " ".join(re.split(r"\n\s*\n", doc.strip())[0].split())


def list_entries(entries):
    """A line for each, or one for several that read the same."""
    lines = {}
    for name, value, doc in entries:
        lines.setdefault((show_signature(value), summary(doc) or "Constants."), []).append(name)
    for (signature, text), names in lines.items():
        if signature and len(names) > LONGEST_REPETITION:
            yield f"- `{'`, `'.join(names)}`, each with `{signature}`: {text}"
        else:
            yield f"- {', '.join(f'`{name}{signature}`' for name in names)}: {text}"


def short_name(module):
    return module.__name__.removeprefix("pynodeloop.")


def anchor(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def title(cls):
    module, name = api.homes()[cls]
    return f"{short_name(module)}.{name}"


def link_to(cls):
    return f"[`{title(cls)}`](#{anchor(title(cls))})" if cls in api.homes() else f"`{cls.__name__}`"


def as_called(cls, entry):
    """A method that needs no instance is named with its class."""
    is_static = isinstance(inspect.getattr_static(cls, entry.name, None), ON_THE_CLASS)
    name = f"{cls.__name__}.{entry.name}"
    return entry._replace(name=name) if is_static and entry.value.__qualname__ == name else entry


def describe_class(name, cls):
    yield f"### {title(cls)}"
    signature = show_signature(cls)
    bases = " and ".join(map(link_to, api.public_bases(cls)))
    call = f"`{name}{signature}`: " if signature else ""
    yield call + summary(cls.__doc__) + (f" Extends {bases}." if bases else "")
    yield "\n".join(list_entries(as_called(cls, entry) for entry in api.members(cls)))


def describe_module(module):
    name = short_name(module)
    guide = GUIDES.get(module.__name__, name)
    yield f"## {name}"
    yield f"{summary(module.__doc__)} See [the guide]({guide}.md)."
    entries = sorted(api.exports(module), key=lambda entry: entry.name)
    yield "\n".join(list_entries(e for e in entries if not inspect.isclass(e.value)))
    for entry in entries:
        if inspect.isclass(entry.value):
            yield from describe_class(entry.name, entry.value)


def render():
    modules = list(api.modules())
    contents = ", ".join(f"[{name}](#{anchor(name)})" for name in map(short_name, modules))
    parts = [part for module in modules for part in describe_module(module)]
    return "\n\n".join(filter(None, [INTRODUCTION.strip(), contents, *parts])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
    for path in stubs.FILES:
        path.write_text(stubs.with_docstrings(path))
