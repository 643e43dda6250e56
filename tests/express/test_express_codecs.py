"""The native JSON writer and percent-coding, against the standard library's."""

import collections
import enum
import json
import os
from urllib.parse import parse_qsl, quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pynodeloop._native import decode_component, json_depth
from pynodeloop.express._cookies import parse_cookies
from pynodeloop.express._json import to_json
from pynodeloop.express._url import encode_component, parse_flat
from pynodeloop.url import URLSearchParams

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
texts = st.text(st.characters(exclude_categories=()) | st.sampled_from('"\\\b\n\x7f,[{}]\ud800'))
scalars = st.none() | st.booleans() | st.integers() | texts
scalars |= st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(scalars, inner), max_leaves=12
)
PIECES = ["%", "%2", "%20", "%C3", "%a9", "%FF", "%zz", "+", "&", "=", "a", "é", "😀", "\0"]
queries = st.lists(st.sampled_from(PIECES)).map("".join)


def as_the_standard_library(value):
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def depth_of(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return 1 + max(map(depth_of, items), default=0)
    return 0


@seeded
@given(values)
def test_json_agrees_with_the_standard_library(value):
    assert to_json(value) == as_the_standard_library(value)
    assert json_depth(json.dumps(value, ensure_ascii=False)) == depth_of(value)


def test_json_of_subclasses_and_edges():
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    number, pair = enum.IntEnum("Number", {"LOW": -1}), os.terminal_size
    value = [ordered, number.LOW, pair((2**63 - 1, 2**63)), "\0é" * 5000, {float("-inf"): 1}]
    assert to_json(value) == as_the_standard_library(value)
    assert to_json([float("nan"), {"a": float("inf")}]) == b'[null,{"a":null}]'


def test_json_refuses_what_it_cannot_write():
    circle = []
    circle.append(circle)
    with pytest.raises(ValueError, match="contains itself"):
        to_json(circle)
    with pytest.raises(TypeError, match="a key in JSON"):
        to_json({(1, 2): 3})
    with pytest.raises(TypeError, match="a set cannot be sent"):
        to_json([{1}])


@seeded
@given(queries)
def test_queries_agree_with_the_standard_library(query):
    pairs = parse_qsl(query, keep_blank_values=True)
    assert URLSearchParams(query).entries() == pairs
    assert URLSearchParams(str(URLSearchParams(pairs))).entries() == pairs
    assert encode_component(query) == quote(query, "!'()*")
    assert decode_component(quote(query)) == query


def test_a_form_in_latin_1_with_repeats_and_a_limit():
    assert parse_flat("a=%E9&b=é&a=2&c=3", 3, "iso-8859-1") == {"a": ["é", "2"], "b": "é"}


@pytest.mark.parametrize("text", ["%", "a%2", "%zz", "%C3"])
def test_a_broken_component_is_refused_and_a_cookie_kept_as_sent(text):
    with pytest.raises(ValueError, match=r"hexadecimal|utf-8"):
        decode_component(text)
    cookies = parse_cookies(f' a = "{text}" ;b=j:{{;;=;c=%41+')
    assert cookies == {"a": text, "b": "j:{", "": "", "c": "A+"}
