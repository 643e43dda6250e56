"""Editors read docstrings from stubs, so those of the extension's public names are copied in."""

import ast
import importlib
import inspect
import itertools
import textwrap

from scripts import api
from scripts.native import ROOT

FILES = sorted((ROOT / "pynodeloop").rglob("*.pyi"))


def names_of(statement):
    return [statement.name] if hasattr(statement, "name") else list(api.assigned_names(statement))


def stood_for(definition, tree, module):
    """The class at run time. A base that only the stub has stands for its first subclass."""
    heirs = [
        other.name
        for other in tree.body
        if definition.name in map(ast.unparse, getattr(other, "bases", []))
    ]
    return getattr(module, definition.name, None) or (heirs and getattr(module, heirs[0]))


def declarations(path):
    """Yields each statement that declares something public, the next one, and the real thing."""
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    tree = ast.parse(path.read_text())
    exported = [entry.value for public in api.modules() for entry in api.exports(public)]
    public = {id(value) for value in exported if callable(value)}
    public |= {id(base) for cls in api.homes() for base in cls.__mro__}
    for statement, following in itertools.pairwise([*tree.body, None]):
        for name in names_of(statement):
            if id(getattr(module, name, None)) in public:
                yield statement, following, getattr(module, name)
        if isinstance(statement, ast.ClassDef):
            cls = stood_for(statement, tree, module)
            for member, after in itertools.pairwise([*statement.body, None]):
                for name in names_of(member):
                    if id(cls) in public and name[0] != "_":
                        yield member, after, getattr(cls, name)


def stale(path):
    """Yields where a docstring goes, as two (line, column)s, its indentation, and its text."""
    for statement, following, value in declarations(path):
        doc = inspect.cleandoc(api.own_doc(value))
        has_body = hasattr(statement, "body")
        old = statement.body[0] if has_body else following
        if api.text_of(old).split() == doc.split():
            continue
        if api.text_of(old) or (has_body and ast.unparse(old) == "..."):
            start, end = (old.lineno, old.col_offset), (old.end_lineno, old.end_col_offset)
        elif has_body:
            start = end = statement.lineno + 1, 0
        else:
            start = end = statement.end_lineno + 1, 0
        yield start, end, statement.col_offset + 4 * has_body, doc


def with_docstrings(path):
    """The stub's text, brought up to date but not yet formatted."""
    text = path.read_text()
    line_starts = [0, 0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
    for start, end, indentation, doc in sorted(stale(path), reverse=True):
        margin = {"initial_indent": " " * indentation, "subsequent_indent": " " * indentation}
        paragraphs = f'"""{doc}"""'.split("\n\n")
        literal = "\n\n".join(textwrap.fill(part, 100, **margin) for part in paragraphs)
        before, after = (line_starts[line] + column for line, column in (start, end))
        ending = "\n" if start == end else ""
        text = f"{text[:before].rstrip()}\n{literal}{ending}{text[after:]}"
    return text
