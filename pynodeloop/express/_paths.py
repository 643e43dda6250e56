"""Express's path syntax, compiled to regular expressions that do not backtrack far."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._errors import coded, invalid_type
from .._native import decode_component
from ._errors import HttpError

Path = str | re.Pattern[str] | Sequence["Path"]
Match = Callable[[str], tuple[int, dict[Any, Any]] | None]
Prefix = tuple[str | None, ...]

_TOKEN = re.compile(r'\\(.)|([:*])(?:([^\W\d][\w$]*|\$[\w$]*)|"([^"]+)")|(.)', re.DOTALL)
_MOST_VARIANTS = 256


class _Capture(NamedTuple):
    name: str
    is_wildcard: bool


_Variant = list[str | _Capture]


class Compiled(NamedTuple):
    """`match(path)` gives the size of what matched and the params. None matches everything."""

    prefixes: tuple[Prefix, ...]
    match: Match | None


def _refuse(path: str, problem: str) -> ValueError:
    return coded(ValueError(f"the path {path!r} {problem}"), "ERR_INVALID_ARG_VALUE")


def _extend(variant: _Variant, parts: _Variant) -> _Variant:
    if variant and parts and isinstance(variant[-1], str) and isinstance(parts[0], str):
        return [*variant[:-1], variant[-1] + parts[0], *parts[1:]]
    return variant + parts


def _expand(path: str, tokens: Iterator[re.Match[str]], in_group: bool) -> list[_Variant]:
    """Spell out each choice of the optional groups, those with a group before those without."""
    variants: list[_Variant] = [[]]
    for token in tokens:
        escaped, kind, name, quoted, character = token.groups()
        choices: list[_Variant]
        if character == "}" and in_group:
            return variants
        if character == "{":
            choices = [*_expand(path, tokens, True), []]
        elif character in (":", "*"):
            raise _refuse(path, f"needs a name after the {character} at {token.start()}")
        elif character and character in "()[]?+!}\\":
            raise _refuse(path, f"has a reserved {character}; escape it, or use re.compile()")
        else:
            choices = [[_Capture(name or quoted, kind == "*") if kind else escaped or character]]
        variants = [_extend(variant, choice) for variant in variants for choice in choices]
        if len(variants) > _MOST_VARIANTS:
            raise _refuse(path, "has too many optional parts")
    if in_group:
        raise _refuse(path, "lacks a }")
    return variants


def _capture_source(path: str, variant: _Variant, at: int, capture: _Capture) -> str:
    """Of two captures that could share a text, one may not hold what separates them."""
    character = "." if capture.is_wildcard else "[^/]"
    if at > 0 and isinstance(variant[at - 1], _Capture):
        raise _refuse(path, f"needs text before {capture.name!r}")
    match variant[max(at - 2, 0) : at], variant[at + 1 : at + 3]:
        case [_Capture(_, wide), str(text)], _ if wide if capture.is_wildcard else "/" not in text:
            return f"((?:(?!{re.escape(text)}){character})+|{re.escape(text)})"
        case _, [str(text), _Capture(_, True)] if not capture.is_wildcard and "/" not in text:
            return f"((?:(?!{re.escape(text)}){character})+)"
    return f"({character}+)"


def _prefix_of(variant: _Variant) -> Prefix:
    """List the segments that any match begins with. None stands for one that varies."""
    marks = (x if isinstance(x, str) else "\1" if x.is_wildcard else "\0" for x in variant)
    text, wildcard, _ = "".join(marks).partition("\1")
    segments = text.split("/")[1 : -1 if wildcard else None] if text.startswith("/") else []
    return tuple(x.lower() if x and x.isascii() and "\0" not in x else None for x in segments)


def _decode(value: str) -> str:
    try:
        return decode_component(value)
    except ValueError:
        raise HttpError(400, f"Failed to decode param {value!r}") from None


def _compile_text(path: str, whole: bool, case_sensitive: bool, strict: bool) -> Compiled:
    strict = strict and whole
    text = path if strict else path.rstrip("/")
    if not text and not whole:
        return Compiled(((),), None)
    variants = _expand(path, _TOKEN.finditer(text or path[:1]), False)
    sources = (
        "".join(
            re.escape(part) if isinstance(part, str) else _capture_source(path, variant, at, part)
            for at, part in enumerate(variant)
        )
        for variant in variants
    )
    ending = r"\Z" if strict else r"/?\Z" if whole else r"(?=/|\Z)"
    flags = re.ASCII | re.DOTALL | (0 if case_sensitive else re.IGNORECASE)
    search = re.compile(f"(?:{'|'.join(sources)}){ending}", flags).match
    captures = [part for variant in variants for part in variant if isinstance(part, _Capture)]

    def match(path: str) -> tuple[int, dict[Any, Any]] | None:
        found = search(path)
        if found is None:
            return None
        params: dict[str, Any] = {}
        if not captures:
            return found.end(), params
        for (name, is_wildcard), value in zip(captures, found.groups(), strict=True):
            if value is not None:
                params[name] = [*map(_decode, value.split("/"))] if is_wildcard else _decode(value)
        return found.end(), params

    return Compiled(tuple(map(_prefix_of, variants)), match)


def _compile_expression(pattern: re.Pattern[str], whole: bool) -> Compiled:
    names = {number: name for name, number in pattern.groupindex.items()}
    unnamed = iter(range(pattern.groups))
    keys = [names.get(number) or next(unnamed) for number in range(1, pattern.groups + 1)]

    def match(path: str) -> tuple[int, dict[Any, Any]] | None:
        found = pattern.search(path) if whole else pattern.match(path)
        if found is None:
            return None
        size = len(found[0].removesuffix("/"))
        if not whole and path[size : size + 1] not in ("", "/"):
            return None
        pairs = zip(keys, found.groups(), strict=True)
        return size, {key: _decode(value) for key, value in pairs if value is not None}

    return Compiled(((),), match)


def compile_path(path: Path, whole: bool, case_sensitive: bool, strict: bool) -> Compiled:
    """Compile the path of a route, which must match `whole`, or that of a mount."""
    if isinstance(path, str):
        return _compile_text(path, whole, case_sensitive, strict)
    if isinstance(path, re.Pattern):
        return _compile_expression(path, whole)
    if not isinstance(path, list | tuple) or not path:
        raise invalid_type("path", "a str, a compiled pattern or a list of them", path)
    choices = [compile_path(choice, whole, case_sensitive, strict) for choice in path]

    def match(path: str) -> tuple[int, dict[Any, Any]] | None:
        results = (choice.match(path) if choice.match else (0, {}) for choice in choices)
        return next(filter(None, results), None)

    return Compiled(tuple(prefix for choice in choices for prefix in choice.prefixes), match)
