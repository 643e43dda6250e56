"""Small tools for programs: `minimist` reads a command line."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ._errors import coded, invalid_type

__all__ = ["minimist"]

_Names = str | Iterable[str]

_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]+")
_DECIMAL = re.compile(
    r"(?P<sign>[-+]?)(?:(?P<whole>[0-9]+)|([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?)"
)
_OPTION = re.compile(r"--?[^-]")
_LETTER = re.compile(r"[A-Za-z]")
_ENDS_AS_NUMBER = re.compile(r"[0-9]\.?\Z")
_WORD_CHARACTER = re.compile(r"\w", re.ASCII)
_TRUTHS = {"true": True, "false": False}


def _as_number(text: str) -> int | float | str:
    """Return the number that `text` spells, or else `text`."""
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    match = _DECIMAL.fullmatch(text)
    if match is None:
        return text
    number = float(text)
    if match["whole"] and math.isfinite(number):
        return int(match["sign"] + (match["whole"].lstrip("0") or "0"))
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def _as_list(argument: str, names: _Names) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in listed:
        if not isinstance(name, str):
            raise invalid_type(f"each item of {argument}", "a str", name)
    return listed


def _items(argument: str, mapping: Mapping[str, Any] | None) -> Iterator[tuple[str, Any]]:
    if mapping is None:
        return iter(())
    if not isinstance(mapping, Mapping):
        raise invalid_type(argument, "a dict", mapping)
    return zip(_as_list(argument, mapping), mapping.values(), strict=True)


def _clash(message: str) -> ValueError:
    return coded(ValueError(message), "ERR_INVALID_ARG_VALUE")


class _Parser:
    """Fills `result` from the left. What is known of the options decides who takes a value."""

    def __init__(
        self,
        boolean: bool | _Names,
        string: _Names,
        alias: Mapping[str, _Names] | None,
        unknown: Callable[[str], object] | None,
    ) -> None:
        self.result: dict[str, Any] = {"_": []}
        self._unknown = unknown
        self._aliases: dict[str, list[str]] = {}
        for name, others in _items("alias", alias):
            group = [name, *_as_list("alias", others)]
            self._aliases |= {one: [other for other in group if other != one] for one in group}
        self._all_boolean = boolean is True
        booleans = [] if isinstance(boolean, bool) else _as_list("boolean", boolean)
        self._booleans = dict.fromkeys(filter(None, booleans))
        self._strings = {
            spelling
            for name in _as_list("string", string)
            if name
            for spelling in self._group(name)
        }

    def start_booleans(self, defaults: Mapping[str, Any]) -> None:
        """Give each boolean the value that it has unless it is named."""
        for name in self._booleans:
            self._set(name, defaults.get(name, False))

    def read(self, words: deque[str], stop_early: bool) -> None:
        """Use up `words`."""
        while words:
            word = words.popleft()
            if word.startswith("--"):
                self._read_long(word, words)
            elif _OPTION.match(word):
                self._read_short(word, words)
            else:
                if self._unknown is None or self._unknown(word) is not False:
                    self.result["_"].append(word if "_" in self._strings else _as_number(word))
                if stop_early:
                    self.result["_"] += words
                    return

    def add_defaults(self, defaults: Mapping[str, Any]) -> None:
        """Fill in what the command line left out."""
        for name, value in defaults.items():
            if not self._has(name):
                for spelling in self._group(name):
                    self._store(spelling, value)

    def _read_long(self, word: str, words: deque[str]) -> None:
        name, equals, text = word[2:].partition("=")
        if name and equals:
            self._accept(word, name, text != "false" if name in self._booleans else text)
        elif "=" in text:
            raise _clash(f"the option {word!r} has no name")
        elif name.startswith("no-") and name != "no-":
            self._accept(word, name[3:], False)
        else:
            self._read_value(word, word[2:], words, may_take=not self._all_boolean)

    def _read_short(self, word: str, words: deque[str]) -> None:
        """Each character is an option, until the rest of the word looks like one's value."""
        ends_as_number = _ENDS_AS_NUMBER.search(word, 2)
        for end, name in enumerate(word[1:-1], 2):
            following, is_last = word[end], end == len(word) - 1
            is_letter = _LETTER.match(name)
            if is_letter and following == "=":
                return self._accept(word, name, word[end + 1 :])
            if (
                (is_last and following == "-")
                or (is_letter and ends_as_number and ends_as_number.start() >= end)
                or not (is_last or _WORD_CHARACTER.match(following))
            ):
                return self._accept(word, name, word[end:])
            self._accept(word, name, self._bare_value(name))
        return self._read_value(word, word[-1], words, may_take=bool(words and words[0]))

    def _read_value(self, word: str, name: str, words: deque[str], may_take: bool) -> None:
        """Decide whether the next word is this option's value."""
        is_boolean = any(spelling in self._booleans for spelling in self._group(name))
        if words and may_take and not is_boolean and not _OPTION.match(words[0]):
            self._accept(word, name, words.popleft())
        elif words and words[0] in _TRUTHS:
            self._accept(word, name, _TRUTHS[words.popleft()])
        else:
            self._accept(word, name, self._bare_value(name))

    def _bare_value(self, name: str) -> str | bool:
        return "" if name in self._strings else True

    def _group(self, name: str) -> list[str]:
        return [name, *self._aliases.get(name, ())]

    def _accept(self, word: str, name: str, value: str | bool) -> None:
        is_known = (
            name in self._booleans
            or name in self._strings
            or name in self._aliases
            or (self._all_boolean and word.startswith("--") and "=" not in word)
        )
        if is_known or self._unknown is None or self._unknown(word) is not False:
            self._set(name, value)

    def _set(self, name: str, value: object) -> None:
        if isinstance(value, str) and name not in self._strings:
            value = _as_number(value)
        for spelling in self._group(name):
            self._store(spelling, value)

    def _store(self, name: str, value: object) -> None:
        """A dotted name makes dicts, and a repeated one a list."""
        *parents, key = name.split(".")
        place = self.result
        for parent in parents:
            place = place.setdefault(parent, {})
            if not isinstance(place, dict):
                raise _clash(f"the option {name!r} cannot be set, since {parent!r} has a value")
        if key not in place or key in self._booleans or isinstance(place[key], bool):
            # The caller's defaults must not be changed by what is added to them later.
            place[key] = value.copy() if isinstance(value, list | dict) else value
        elif isinstance(place[key], list):
            place[key].append(value)
        else:
            place[key] = [place[key], value]

    def _has(self, name: str) -> bool:
        place: object = self.result
        for key in name.split("."):
            if not isinstance(place, dict) or key not in place:
                return False
            place = place[key]
        return True


def minimist(
    argv: Iterable[str],
    *,
    boolean: bool | _Names = (),
    string: _Names = (),
    alias: Mapping[str, _Names] | None = None,
    default: Mapping[str, Any] | None = None,
    stop_early: bool = False,
    double_dash: bool = False,
    unknown: Callable[[str], object] | None = None,
    **spelled: bool,
) -> dict[str, Any]:
    """Read arguments such as `process.argv[2:]` into a dict, as npm's minimist does.

    Words that belong to no option are listed under `"_"`. With `double_dash`, which minimist spells
    `**{"--": True}`, those after `--` are listed under `"--"` instead.
    """
    double_dash = spelled.pop("--", double_dash)
    if spelled:
        raise TypeError(f"minimist() has no option {next(iter(spelled))!r}")
    if isinstance(argv, str) or not isinstance(argv, Iterable):
        raise invalid_type("argv", "a list of str", argv)
    if unknown is not None and not callable(unknown):
        raise invalid_type("unknown", "callable", unknown)
    words = _as_list("argv", argv)
    cut = words.index("--") if "--" in words else len(words)
    defaults = dict(_items("default", default))

    parser = _Parser(boolean, string, alias, unknown)
    parser.start_booleans(defaults)
    parser.read(deque(words[:cut]), stop_early)
    parser.add_defaults(defaults)
    if double_dash:
        parser.result["--"] = words[cut + 1 :]
    else:
        parser.result["_"] += words[cut + 1 :]
    return parser.result
