"""csrc/proto/http_* compiled on its own and called through ctypes."""

import ctypes as c
import functools
import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"
LIMIT = 16384

RESULTS = re.findall(r"^ +PNL_HTTP_(\w+),", (CSRC / "proto/http_result.h").read_text(), re.M)
METHODS = ["GET", "POST", "HEAD", "PUT", "DELETE", "PATCH", "OPTIONS", "CONNECT", "TRACE", "OTHER"]
NONE, LENGTH, CHUNKED, CLOSE = range(4)
NOTHING, CONTINUE, UNKNOWN = range(3)
NEED_INPUT, DATA, TRAILERS, DONE, ERROR = range(5)


class Span(c.Structure):
    _fields_ = (("data", c.c_void_p), ("size", c.c_size_t))

    def read(self):
        return c.string_at(self.data, self.size)


class Field(c.Structure):
    _fields_ = (("name", Span), ("value", Span))


class Error(c.Structure):
    _fields_ = (("status", c.c_int), ("code", c.c_char_p), ("message", c.c_char_p))


class Request(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("method_name", Span),
        ("target", Span),
        ("fields", Span),
        ("content_length", c.c_uint64),
        ("method", c.c_int),
        ("framing", c.c_int),
        ("expect", c.c_int),
        ("minor_version", c.c_uint8),
        ("keep_alive", c.c_bool),
        ("upgrade", c.c_bool),
    )


class Response(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("reason", Span),
        ("fields", Span),
        ("content_length", c.c_uint64),
        ("framing", c.c_int),
        ("idle_seconds", c.c_int32),
        ("status", c.c_uint16),
        ("minor_version", c.c_uint8),
        ("keep_alive", c.c_bool),
        ("interim", c.c_bool),
        ("tunnel", c.c_bool),
    )


SIGNATURES = {
    "driver_place": (c.c_void_p, c.c_char_p, c.c_size_t),
    "driver_body_error": (c.c_int, c.c_void_p),
    "pnl_http_request_parse": (c.c_int, c.c_void_p, Span, c.c_uint32, c.POINTER(Request)),
    "pnl_http_response_parse": (c.c_int, c.c_void_p, Span, c.c_uint32, c.c_int, c.c_void_p),
    "pnl_http_field_next": (c.c_bool, c.POINTER(Span), c.POINTER(Field)),
    "pnl_http_field_repeat_rule": (c.c_int, Span),
    "pnl_http_body_init": (None, c.c_void_p, c.c_int, c.c_uint64, c.c_uint32),
    "pnl_http_body_decode": (c.c_int, c.c_void_p, c.POINTER(Span), c.POINTER(Span)),
    "pnl_http_is_token": (c.c_bool, Span),
    "pnl_http_is_field_value": (c.c_bool, Span),
    "pnl_http_name_equals": (c.c_bool, Span, Span),
    "pnl_http_list_contains": (c.c_bool, Span, Span),
    "pnl_http_length_parse": (c.c_bool, Span, c.POINTER(c.c_uint64)),
    "pnl_http_decimal_format": (c.c_size_t, c.c_void_p, c.c_uint64),
    "pnl_http_hex_format": (c.c_size_t, c.c_void_p, c.c_uint64),
    "pnl_http_date_format": (c.c_bool, c.c_void_p, c.c_int64),
    "pnl_http_status_reason": (Span, c.c_int),
}


@functools.cache
def library():
    compiler = shlex.split(os.environ.get("CC", "cc"))
    flags = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{CSRC}"]
    sources = [HERE / "driver.c", *sorted(CSRC.glob("proto/http_*.c"))]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "http_layer.so")
        subprocess.run([*compiler, *flags, *sources, "-o", path], check=True)
        loaded = c.CDLL(str(path))
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def guarded(data):
    """A copy that ends at a guard page, valid until the next one is made."""
    address = library().driver_place(data, len(data))
    assert address
    return Span(address, len(data))


def borrowed(data):
    return Span(c.cast(data, c.c_void_p), len(data))


def new_state(kind):
    return c.create_string_buffer(c.c_size_t.in_dll(library(), f"driver_{kind}_size").value)


def error_of(result):
    return (Error * len(RESULTS)).in_dll(library(), "pnl_http_errors")[RESULTS.index(result)]


def split_fields(lines):
    rest, field, found = guarded(lines), Field(), []
    while library().pnl_http_field_next(rest, field):
        found.append((field.name.read(), field.value.read()))
    return found


def pieces(data, cuts):
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


def every_split(data):
    """Cut positions: none, then all at once, then each alone."""
    return [(), range(1, len(data)), *((cut,) for cut in range(1, len(data)))]


@dataclass
class Head:
    size: int
    method_name: bytes
    target: bytes
    fields: list
    content_length: int
    method: int
    framing: int
    expect: int
    minor_version: int
    keep_alive: bool
    upgrade: bool


@dataclass
class Body:
    data: bytes
    trailers: bytes
    rest: bytes


def parse_head(data, cuts=(), limit=LIMIT, parser=None):
    """Returns a Head, or the name of any other result."""
    parser, request = parser or new_state("parser"), Request()
    for end in [*cuts, len(data)]:
        code = library().pnl_http_request_parse(parser, guarded(data[:end]), limit, request)
        if RESULTS[code] != "INCOMPLETE":
            break
    if RESULTS[code] != "OK":
        return RESULTS[code]
    values = (getattr(request, name) for name, _ in Request._fields_)
    head = Head(*(value.read() if isinstance(value, Span) else value for value in values))
    head.fields = split_fields(head.fields)
    return head


def parse_response(data, cuts=(), limit=LIMIT, method="GET"):
    """Returns the members of a Response, or the name of any other result."""
    parser, response = new_state("response_parser"), Response()
    for end in [*cuts, len(data)]:
        arguments = guarded(data[:end]), limit, METHODS.index(method), c.byref(response)
        result = RESULTS[library().pnl_http_response_parse(parser, *arguments)]
        if result != "INCOMPLETE":
            break
    if result != "OK":
        return result
    head = SimpleNamespace(**{name: getattr(response, name) for name, _ in Response._fields_})
    head.reason, head.fields = head.reason.read(), split_fields(head.fields.read())
    return head


def decode_body(data, cuts=(), framing=CHUNKED, length=0, limit=LIMIT):
    """Returns a Body, or the name of any other result."""
    body, output, found = new_state("body"), Span(), {DATA: [], TRAILERS: []}
    library().pnl_http_body_init(body, framing, length, limit)
    decode, fed = library().pnl_http_body_decode, 0
    for piece in pieces(data, cuts):
        rest, fed = guarded(piece), fed + len(piece)
        while (event := decode(body, rest, output)) in found:
            assert output.size > 0
            found[event].append(output.read())
        if event == NEED_INPUT:
            assert rest.size == 0
            continue
        assert decode(body, rest, output) == event
        if event == ERROR:
            return RESULTS[library().driver_body_error(body)]
        return Body(b"".join(found[DATA]), b"".join(found[TRAILERS]), rest.read() + data[fed:])
    return "INCOMPLETE"
