"""Ecosystem files: several apps and their options, in JSON, YAML or TOML."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import Refusal, options, spec
from .options import BadOptionError
from .spec import Spec

LARGEST = 1024 * 1024
_MARK = "__at_line_"
# PM2 reads its JSON as JavaScript, so such files have comments and trailing commas.
_JSON_EXTRAS = [
    re.compile(rf'(?P<string>"(?:\\.|[^"\\])*+"?)|{extra}', re.DOTALL)
    for extra in (r"//[^\n]*|/\*.*?(?:\*/|\Z)", r",(?=\s*+[]}])")
]


class _MalformedError(ValueError):
    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line


def _load_json(text: str) -> object:
    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for key, value in pairs:
            if key in mapping:
                raise BadOptionError(key, f"{key!r} is given twice")
            mapping[key] = value
        return mapping

    for extra in _JSON_EXTRAS:
        text = extra.sub(lambda found: found["string"] or " " + "\n" * found[0].count("\n"), text)
    try:
        return json.loads(text, parse_float=str, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise _MalformedError(error.msg, error.lineno) from None
    except BadOptionError as error:
        raise _MalformedError(str(error), _line_of_repeat(text, error.key)) from None


def _line_of_repeat(text: str, key: str) -> int:
    lines: list[int] = []

    def note(pairs: list[tuple[str, object]]) -> None:
        lines.extend(_marked_lines((name for name, _ in pairs), key)[1:])

    try:
        json.loads(_mark(text, key), object_pairs_hook=note)
    except json.JSONDecodeError as error:
        lines.append(error.lineno)
    return lines[0] if lines else 1


def _load_toml(text: str) -> object:
    try:
        return tomllib.loads(text, parse_float=str)
    except tomllib.TOMLDecodeError as error:
        message, _, place = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", place)
        raise _MalformedError(message, int(line[1]) if line else len(text.splitlines())) from None


def _load_yaml(text: str) -> object:
    import yaml

    from ._yaml import TextLoader

    try:
        return yaml.load(text, TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise _MalformedError(
            ", ".join(filter(None, [error.context, error.problem])), line
        ) from None
    except yaml.reader.ReaderError as error:
        raise _MalformedError(error.reason, text.count("\n", 0, error.position) + 1) from None


_LOADERS: dict[str, Callable[[str], object]] = {
    ".json": _load_json,
    ".toml": _load_toml,
    ".yaml": _load_yaml,
    ".yml": _load_yaml,
}


def _mark(text: str, key: str) -> str:
    """Append its line's number to each `key`.

    The parsers keep no positions, but parsing the result shows the line of each mapping's key.
    """
    pattern = re.compile(rf"(?<![\w-]){re.escape(key)}(?![\w-])")
    lines = enumerate(text.split("\n"), 1)
    return "\n".join(pattern.sub(rf"\g<0>{_MARK}{number}", line) for number, line in lines)


def _marked_lines(names: Iterable[str], key: str) -> list[int]:
    marks = (re.fullmatch(rf"{re.escape(key)}{_MARK}(\d+)", name) for name in names)
    return [int(mark[1]) for mark in marks if mark]


def _entries(document: object) -> list[Any]:
    """PM2 takes `apps`, a bare list, or a single app."""
    if isinstance(document, dict):
        document = next((v for k, v in document.items() if k.lower() == "apps"), document)
    return document if isinstance(document, list) else [document] if document else []


class Ecosystem:
    """A file that has been parsed."""

    def __init__(self, path: str) -> None:
        self._path = path
        extension = "." + path.rpartition(".")[2].lower()
        if extension not in _LOADERS:
            raise Refusal(f"{path}: JavaScript is not run; write the same in JSON, YAML or TOML")
        self._load = _LOADERS[extension]
        with open(path, "rb") as file:
            data = file.read(LARGEST + 1)
        if len(data) > LARGEST:
            raise Refusal(f"{path}: an ecosystem file may hold 1 MiB at most")
        try:
            self._text = re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data)))
            self._entries = _entries(self._load(self._text))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise Refusal(f"{path}:{line}: this is not UTF-8; save the file as that") from None
        except _MalformedError as error:
            raise Refusal(f"{path}:{error.line}: {error}") from None
        except RecursionError:
            raise Refusal(f"{path}: it is nested too deeply") from None
        except ValueError as error:
            raise Refusal(f"{path}: {error}") from None
        if not self._entries:
            raise Refusal(f"{path}:1: it lists no apps")

    def specs(self, flags: Mapping[str, Any], profile: str | None) -> list[Spec]:
        """Return the apps, with `flags` over the file's options and `env_PROFILE` over `env`."""
        directory = os.path.dirname(spec.from_here(self._path))
        chosen = options.canonical(f"env_{profile}") if profile else ""
        specs: dict[str, Spec] = {}
        has_profile = False
        for index, entry in enumerate(self._entries):
            try:
                given = self._options(entry) | dict(flags)
                has_profile |= chosen in given
                given["env"] = given.get("env", {}) | given.get(chosen, {})
                app = spec.build(given, directory)
                if specs.setdefault(app.name, app) is not app:
                    raise BadOptionError("name", f"two apps are named {app.name}")
            except BadOptionError as error:
                raise Refusal(f"{self._place(index, error.key)}: {error}") from None
        if profile and not has_profile:
            raise Refusal(f"{self._path}: no app has {chosen}")
        return list(specs.values())

    def names(self) -> list[str]:
        """Return the apps' names, even if their scripts have gone."""
        names = []
        for index, entry in enumerate(self._entries):
            try:
                names.append(spec.name_of(self._options(entry)))
            except BadOptionError as error:
                raise Refusal(f"{self._place(index, error.key)}: {error}") from None
        return names

    def _options(self, entry: object) -> dict[str, Any]:
        if not isinstance(entry, dict):
            raise BadOptionError("apps", "each app must be a mapping of options, with a script")
        given = options.parse(entry)
        if "script" not in given:
            raise BadOptionError("script", "this app has no script")
        return given

    def _place(self, index: int, key: str) -> str:
        """Name the line of an app's option, or else of its first."""
        entry = self._entries[index]
        keys = list(entry) if isinstance(entry, dict) else []
        same = [name for name in keys if options.canonical(name) == options.canonical(key)]
        for name in same[-1:] + keys[:1]:
            try:
                marked = _entries(self._load(_mark(self._text, name)))[index]
            except (ValueError, IndexError):  # the key is also a word of the syntax
                continue
            if lines := _marked_lines(marked, name):
                return f"{self._path}:{lines[0]}"
        return f"{self._path}, app {index + 1}"
