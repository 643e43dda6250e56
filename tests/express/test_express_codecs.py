"""The native JSON writer and percent-coding, against the standard library's."""

import collections
import contextlib
import dataclasses
import enum
import json
import os
import re
import tracemalloc
from urllib.parse import parse_qsl, quote, unquote_to_bytes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pynodeloop._native import decode_component, json_depth, query_pairs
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
MARKS = [";", " ", "\t", '"', "j:", "[1]", "%3B", "%22", "%ED%A0%80", "%C0%AF", "%F0%9F", "\xa0"]
hostile = st.lists(st.sampled_from(PIECES + MARKS) | st.characters(codec="latin-1")).map("".join)


def as_the_standard_library(value):
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def decoded_strictly(text):
    if re.search("%(?![0-9A-Fa-f]{2})", text):
        raise ValueError(text)
    return unquote_to_bytes(text).decode()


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


def test_json_names_a_long_circle_of_dataclasses():
    link = dataclasses.make_dataclass("Link", ["next"])
    first = last = link(None)
    for _ in range(100):
        first = link(first)
    last.next = first
    with pytest.raises(ValueError, match="Circular reference"):
        to_json(first)


def test_json_refuses_a_circle_before_it_has_grown():
    node = dataclasses.make_dataclass("Node", ["text", "children"])("a" * 100_000, [])
    node.children.append(node)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="contains itself"):
            to_json(node)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1_000_000


def test_json_writes_a_value_again_that_is_no_circle():
    shared = [1]
    assert to_json([shared, {"a": shared}, shared]) == b'[[1],{"a":[1]},[1]]'
    for _ in range(150):
        shared = [shared]
    assert to_json([shared, [shared]]) == as_the_standard_library([shared, [shared]])


@seeded
@given(hostile, st.sampled_from(["utf-8", "latin-1"]))
def test_any_bytes_as_a_query_agree_with_the_standard_library(text, charset):
    def decoded(part):
        return unquote_to_bytes(part.replace(b"+", b" ")).decode(charset, "replace")

    query = text.encode("latin-1", "replace")
    items = [item.partition(b"=") for item in query.split(b"&") if item]
    pairs = [(decoded(name), decoded(value)) for name, _, value in items]
    assert query_pairs(query, len(query), charset == "latin-1") == pairs


@seeded
@given(hostile)
def test_any_component_agrees_with_the_standard_library(text):
    try:
        expected = decoded_strictly(text)
    except ValueError:
        with pytest.raises(ValueError, match=r"hexadecimal|utf-8"):
            decode_component(text)
    else:
        assert decode_component(text) == expected


@seeded
@given(st.lists(st.tuples(hostile, hostile).map("=".join) | hostile).map(";".join))
def test_any_cookies_agree_with_the_standard_library(header):
    expected = {}
    for item in header.split(";"):
        name, equals, value = (part.strip(" \t\n\r\v\f") for part in item.partition("="))
        value = re.sub(r'(?s)\A"(.*)"\Z', r"\1", value)
        with contextlib.suppress(ValueError):
            value = decoded_strictly(value)
            value = json.loads(value[2:]) if value.startswith("j:") else value
        if equals:
            expected.setdefault(name, value)
    assert parse_cookies(header) == expected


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
