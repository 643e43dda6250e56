import ctypes
import json
import random
import string
import subprocess
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from http_layer import borrowed, guarded, library, split_fields

TOKEN_BYTES = (string.ascii_letters + string.digits + "!#$%&'*+-.^_`|~").encode()
VALUE_BYTES = bytes([9, *range(32, 127), *range(128, 256)])
NUMBERS = sorted(
    {
        base**power + step
        for base in (10, 16)
        for power in range(20)
        for step in (-1, 0)
        if base**power + step < 2**64
    }
)


def ask_node(node_program, script, *arguments):
    command = [node_program, "-p", f"JSON.stringify({script})", *arguments]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@pytest.mark.parametrize(
    ("check", "allowed", "fillers"),
    [
        ("pnl_http_is_token", TOKEN_BYTES, b"a"),
        ("pnl_http_is_field_value", VALUE_BYTES, b"\t ~\x80\xff"),
    ],
    ids=["token", "value"],
)
def test_every_byte_at_every_place_in_a_word(check, allowed, fillers):
    accepts = getattr(library(), check)
    for filler in fillers:
        for place in range(19):
            text = bytearray([filler] * 19)
            for byte in range(256):
                text[place] = byte
                assert accepts(guarded(bytes(text))) == (byte in allowed), text


def test_empty_text_is_a_value_but_not_a_token():
    assert library().pnl_http_is_field_value(guarded(b""))
    assert not library().pnl_http_is_token(guarded(b""))


def test_names_fold_only_ascii_letters():
    equals = library().pnl_http_name_equals
    for byte in range(256):
        one, other = bytes([byte]), bytes([byte ^ 0x20])
        assert equals(guarded(one), borrowed(one))
        assert equals(guarded(one), borrowed(other)) == one.isalpha()
    assert not equals(guarded(b"hos"), borrowed(b"host"))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((value, True) for value in [b"close", b"a,CLOSE", b",, \tclose\t ,a", b'a="\\"",close']),
        *((value, False) for value in [b"", b",", b"closed", b"a close", b'a=",close,"', b'"\\']),
    ],
)
def test_list_contains(value, expected):
    assert library().pnl_http_list_contains(guarded(value), borrowed(b"close")) == expected


def test_numbers():
    length = ctypes.c_uint64()
    for number in NUMBERS:
        for write, text in [
            (library().pnl_http_decimal_format, b"%d" % number),
            (library().pnl_http_hex_format, b"%x" % number),
        ]:
            out = guarded(bytes(len(text)))
            assert (write(out.data, number), out.read()) == (len(text), text)
        assert library().pnl_http_length_parse(guarded(b"%d" % number), length)
        assert length.value == number
    for text in [b"", b" 1", b"1:", b"/", b"\xb1", b"%d" % 2**64, b"%d" % (2**65 + 5)]:
        assert not library().pnl_http_length_parse(guarded(text), length)


def test_dates():
    rng, epoch, last = random.Random(1), datetime.fromtimestamp(0, UTC), 253402300799
    out = guarded(bytes(29))
    for when in [-1, 0, 951782400, 2**31, last, *(rng.randrange(last) for _ in range(500))]:
        assert library().pnl_http_date_format(out.data, when)
        assert out.read().decode() == format_datetime(epoch + timedelta(seconds=when), usegmt=True)
    for when in [last + 1, -(2**40), 2**63 - 1]:
        assert not library().pnl_http_date_format(out.data, when)


def test_reasons_are_nodes(node_program):
    reasons = {str(code): library().pnl_http_status_reason(code).read() for code in range(-1, 1001)}
    known = {code: reason.decode() for code, reason in reasons.items() if reason}
    assert known == ask_node(node_program, "http.STATUS_CODES")


def test_repeat_rules_are_nodes(node_program):
    names = """accept age ages authorization cache-control connection content-encoding
        content-length content-type cookie cookie2 date etag expect expires from host if-match
        if-modified-since if-none-match if-unmodified-since last-modified location max-forwards
        origin proxy-authorization range referer retry-after server set-cookie transfer-encoding
        upgrade user-agent vary x-forwarded-for"""
    script = """process.argv[1].split(/\\s+/).reduce((headers, name) => {
        for (const value of "ab") new http.IncomingMessage()._addHeaderLine(name, value, headers);
        return headers;
    }, {})"""
    outcomes, rule = ["a, b", "a; b", ["a", "b"], "a"], library().pnl_http_field_repeat_rule
    ours = {name: outcomes[rule(guarded(name.encode()))] for name in names.split()}
    assert ours == ask_node(node_program, script, names)


@pytest.mark.parametrize("tail", [b"", b"\r\n", b"C", b"C:", b"C:\n", b"C: d\r"])
def test_field_iterator_stops_at_what_is_not_a_field_line(tail):
    assert split_fields(b"A: b:c\r\n" + tail) == [(b"A", b"b:c")]
