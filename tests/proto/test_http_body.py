import pytest
from http_layer import LENGTH, NONE, Body, decode_body, every_split, split_fields

END = b"0\r\n\r\n"
EXTENSION_LIMIT = 16384

ACCEPTED = [
    (END, b"", b""),
    (b"1\r\na\r\n0A\r\n0\r\n\r\n\0\xff123\r\n000\r\n\r\n", b"a0\r\n\r\n\0\xff123", b""),
    (b"0" * 30 + b"1\r\na\r\n" + END, b"a", b""),
    (b'1;a;b=c;d="";e="\\"; \xff"\r\na\r\n0;z\r\n\r\n', b"a", b""),
    (b'1 \t; a ; b = c ;d\t=\t"e" ;f\r\na\r\n' + END, b"a", b""),
    (b"1\r\na\r\n0\r\nA: b\r\nC:\r\n\r\n", b"a", b"A: b\r\nC:\r\n"),
]

# The last byte of each is the first that shows it to be wrong.
REFUSED = {
    "BAD_CHUNK_SIZE": [b"\r", b" ", b";", b"-", b"+", b"g", b"0x", b"1_", b"1\r\na\r\n\r"],
    "CHUNK_SIZE_OVERFLOW": [b"1" + b"0" * 16, b"0" + b"f" * 17],
    "BARE_LF": [b"1\n", b"1;a\n", b'1;a="\n', b'1;a="\\\n', b"0\r\n\n", b"0\r\nA: b\n"],
    "BARE_CR": [b"1\r\r", b"1;a\rb", b"0\r\n\rx", b"0\r\nA: b\rc"],
    "BAD_CHUNK_EXTENSION": [
        b"1 \r",
        b"1 1",
        b"1;\r",
        b"1;;",
        b"1;=",
        b"1;a \r",
        b"1;a b",
        b"1;a=\r",
        b"1;a=b=",
        b'1;a=b"',
        b'1;a="\r',
        b'1;a="\0',
        b'1;a=""b',
        b"1;\0",
    ],
    "BAD_CHUNK_END": [b"1\r\nab", b"1\r\na\n", b"1\r\na\r0"],
    "BAD_FIELD_NAME": [b"0\r\n:", b"0\r\nA\r"],
    "SPACE_BEFORE_COLON": [b"0\r\nGET "],
    "FOLDED_FIELD": [b"0\r\nA: b\r\n "],
    "BAD_FIELD_VALUE": [b"0\r\nA: \0"],
}


def chunk(extension_size, data_size):
    return b"%x;%s\r\n%s\r\n" % (data_size, b"e" * (extension_size - 1), b"d" * data_size)


@pytest.mark.parametrize(("wire", "data", "trailers"), ACCEPTED)
def test_accepted(wire, data, trailers):
    for cuts in every_split(wire):
        assert decode_body(wire, cuts) == Body(data, trailers, b"")
        assert decode_body(wire + b"next", cuts) == Body(data, trailers, b"next")
    assert {decode_body(wire[:size]) for size in range(len(wire))} == {"INCOMPLETE"}


@pytest.mark.parametrize(
    ("error", "wire"), [(error, wire) for error, wires in REFUSED.items() for wire in wires]
)
def test_refused_at_the_first_wrong_byte(error, wire):
    assert decode_body(wire[:-1]) == "INCOMPLETE"
    assert {decode_body(wire, cuts) for cuts in every_split(wire)} == {error}


@pytest.mark.parametrize("length", range(6))
def test_length(length):
    for cuts in every_split(END):
        assert decode_body(END, cuts, LENGTH, length) == Body(END[:length], b"", END[length:])


def test_no_body():
    assert decode_body(b"next", framing=NONE) == Body(b"", b"", b"next")


@pytest.mark.parametrize("size", [2**32 + 1, 2**63 + 1, 2**64 - 1])
def test_large_sizes_do_not_wrap(size):
    assert decode_body(b"ab", framing=LENGTH, length=size) == "INCOMPLETE"
    assert decode_body(b"%x\r\na\r\n" % size + END) == "INCOMPLETE"


@pytest.mark.limit("HTTP server: chunk extensions, beyond the size of the data")
def test_one_extension_is_bounded_whatever_came_before():
    for before in [b"", chunk(2, 100_000)]:
        assert decode_body(before + chunk(EXTENSION_LIMIT, 1) + END).data.endswith(b"d")
        assert decode_body(before + chunk(EXTENSION_LIMIT + 1, 1)) == "CHUNK_EXTENSIONS_TOO_LARGE"


def test_extensions_are_bounded_in_total_unless_data_pays_for_them():
    assert decode_body(chunk(100, 1) * 200 + END) == "CHUNK_EXTENSIONS_TOO_LARGE"
    assert decode_body(chunk(100, 100) * 1000 + END).data == b"d" * 100_000


def test_leading_zeros_are_bounded_but_fixed_width_sizes_are_free():
    assert decode_body(b"0" * (EXTENSION_LIMIT + 17)) == "CHUNK_EXTENSIONS_TOO_LARGE"
    assert decode_body(b"%016x\r\nd\r\n" % 1 * 2000 + END).data == b"d" * 2000


def test_trailer_limit():
    section = b"A: b\r\nC:  d \r\n\r\n"
    wire = b"0\r\n" + section
    for cuts in every_split(wire):
        trailers = decode_body(wire, cuts, limit=len(section)).trailers
        assert split_fields(trailers) == [(b"A", b"b"), (b"C", b"d")]
        for limit in range(len(section)):
            assert decode_body(wire, cuts, limit=limit) == "TRAILERS_TOO_LARGE"
