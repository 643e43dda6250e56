import pytest
from http_layer import (
    CHUNKED,
    CONTINUE,
    LENGTH,
    METHODS,
    NONE,
    NOTHING,
    RESULTS,
    UNKNOWN,
    Span,
    error_of,
    every_split,
    library,
    new_state,
    parse_head,
)

CHUNKS = b"Transfer-Encoding: chunked"


def head(*fields, line=b"POST / HTTP/1.1", host=b"a"):
    hosts = [] if host is None else [b"Host: " + host]
    return b"\r\n".join([line, *hosts, *fields, b"", b""])


def old_head(*fields):
    return head(*fields, line=b"POST / HTTP/1.0", host=None)


ACCEPTED = [
    (
        head(),
        {"target": b"/", "framing": NONE, "keep_alive": True, "expect": NOTHING, "upgrade": False},
    ),
    (b"\r\n\r\n" + head(), {"method_name": b"POST", "minor_version": 1}),
    (head(line=b"get / HTTP/1.1"), {"method": METHODS.index("OTHER"), "method_name": b"get"}),
    (head(line=b"GETS / HTTP/1.1"), {"method": METHODS.index("OTHER")}),
    (head(line=b"GET /a|b?c[]={%} HTTP/1.1"), {"target": b"/a|b?c[]={%}"}),
    (head(line=b"OPTIONS * HTTP/1.1"), {"target": b"*"}),
    (head(line=b"GET http://b:80?q HTTP/1.1"), {"target": b"http://b:80?q"}),
    (head(line=b"GET web+x://[::1]/@ HTTP/1.1"), {"target": b"web+x://[::1]/@"}),
    (head(b"Content-Length: 0", line=b"CONNECT b:443 HTTP/1.1"), {"upgrade": False}),
    (head(line=b"GET / HTTP/1.9"), {"minor_version": 9, "keep_alive": True}),
    *(
        (head(host=host), {"fields": [(b"Host", host)]})
        for host in [b"", b"a:", b"a:65535", b"a_b.c%41", b"[::ffff:1.2.3.4]:80"]
    ),
    (old_head(), {"minor_version": 0, "keep_alive": False, "fields": []}),
    (old_head(b"A:", b"b:\t \xff\t1 \t"), {"fields": [(b"A", b""), (b"b", b"\xff\t1")]}),
    (old_head(b"Connection: Keep-Alive"), {"keep_alive": True}),
    (old_head(b"Connection: keep-alive", b"Connection: close"), {"keep_alive": False}),
    (head(b"CONNECTION: x,,\tCLOSE ,y"), {"keep_alive": False}),
    (head(b"Connection: closed"), {"keep_alive": True}),
    (head(b"Content-Length: 0"), {"framing": NONE, "content_length": 0}),
    (head(b"content-length:  007 "), {"framing": LENGTH, "content_length": 7}),
    (head(b"Content-Length: %d" % (2**64 - 1)), {"content_length": 2**64 - 1}),
    (head(b"Content_Length: 1", b"Content-Lengths: 1", b"Content-Lengtx: 1"), {"framing": NONE}),
    (head(b"TRANSFER-ENCODING:\tChunked"), {"framing": CHUNKED, "content_length": 0}),
    (head(b"Transfer-Encoding: ,chunked,"), {"framing": CHUNKED}),
    (head(b"Expect: 100-Continue"), {"expect": CONTINUE}),
    (head(b"Expect: x", b"Expect: 100-continue"), {"expect": UNKNOWN}),
    (head(b"Expect: 100-continue, x"), {"expect": UNKNOWN}),
    (head(b"Expect:"), {"expect": NOTHING}),
    (old_head(b"Expect: 100-continue"), {"expect": NOTHING}),
    (
        head(b"Upgrade: h2c", b"Connection: x, Upgrade", CHUNKS),
        {"upgrade": True, "framing": CHUNKED},
    ),
    (head(b"Upgrade: h2c"), {"upgrade": False}),
    (head(b"Upgrade:", b"Connection: upgrade"), {"upgrade": False}),
    (old_head(b"Upgrade: h2c", b"Connection: upgrade"), {"upgrade": False}),
]

# The last byte of each is the first that shows it to be wrong.
REFUSED_AT_ONCE = {
    "BAD_METHOD": [b"\x16", b" ", b"GET\t", b"GET\r", b"G(", b"\r\n\0"],
    "BAD_TARGET": [
        b"GET  ",
        b"GET \r",
        b"GET /\0",
        b"GET /\t",
        b"GET /\x7f",
        b"GET /\xc3",
        b"GET /#",
    ],
    "BAD_VERSION": [
        b"GET /\r",
        b"GET / h",
        b"GET /  ",
        b"GET / HTTP/1\r",
        b"GET / HTTP/11",
        b"GET / HTTP/1.10",
        b"GET / HTTP/1.1 ",
        b"GET / HTTP/x",
    ],
    "UNSUPPORTED_VERSION": [b"PRI * HTTP/2.0\r\n", b"GET / HTTP/0.9\r\n"],
    "BARE_CR": [b"\rG", b"GET / HTTP/1.1\r\r", head()[:-1] + b"x", head()[:-3] + b"x"],
    "BARE_LF": [b"\n", b"GET / HTTP/1.1\n", head()[:-2] + b"\n", head()[:-4] + b"\n"],
    "BAD_FIELD_NAME": [head()[:-2] + start for start in [b":", b"A\r", b"A\0", b"\xe9"]],
    "SPACE_BEFORE_COLON": [head()[:-2] + b"A ", head()[:-2] + b"A\t"],
    "FOLDED_FIELD": [head()[:-2] + b" ", head()[:-2] + b"\t", b"GET / HTTP/1.1\r\n "],
    "BAD_FIELD_VALUE": [head()[:-4] + byte for byte in [b"\0", b"\x0b", b"\x1f", b"\x7f"]],
}

REFUSED = {
    "BAD_TARGET_FORM": [
        head(line=start + b" HTTP/1.1")
        for start in [
            b"GET *",
            b"OPTIONS *a",
            b"GET a",
            b"GET a:80",
            b"GET ?q",
            b"GET ://a",
            b"GET 1a://b",
            b"GET http:/a",
            b"GET http:///a",
            b"GET http://u@a/",
            b"GET http://a\\b/",
            b"CONNECT /",
            b"CONNECT a",
            b"CONNECT a:",
            b"CONNECT :1",
            b"CONNECT http://a:1",
        ]
    ],
    "MISSING_HOST": [head(host=None), head(line=b"GET http://a/ HTTP/1.1", host=None)],
    "REPEATED_HOST": [head(b"host: a"), old_head(b"Host:", b"Host:")],
    "BAD_HOST": [
        head(host=host)
        for host in [
            b"a b",
            b"a/",
            b"u@a",
            b":80",
            b"a:x",
            b"a:1:2",
            b"a:65536",
            b"a:4294967376",
            b"a%4",
            b"a%4g",
            b"\xe9",
            b"::1",
            b"[::1",
            b"[::1]x",
            b"[]",
            b"[1.2.3.4]",
            b"[" + b"1:" * 40 + b"]",
        ]
    ],
    "BAD_LENGTH": [
        head(b"Content-Length: " + value)
        for value in [b"", b"+1", b"-1", b"1 1", b"1,1", b"0x1", b"1.0", b"%d" % 2**64]
    ],
    "REPEATED_LENGTH": [head(b"Content-Length: 0", b"Content-Length: 0")],
    "LENGTH_WITH_CODING": [head(b"Content-Length: 0", CHUNKS), head(CHUNKS, b"Content-Length: 1")],
    "CODING_ON_1_0": [old_head(CHUNKS)],
    "CHUNKED_NOT_LAST": [
        head(CHUNKS, b"Transfer-Encoding: identity"),
        *(
            head(b"Transfer-Encoding: " + value)
            for value in [
                b"",
                b"gzip",
                b"chunked, gzip",
                b"chunked;a=b",
                b"xchunked",
                b'"chunked"',
                b'a;b=", chunked',
            ]
        ),
    ],
    "REPEATED_CHUNKED": [head(CHUNKS, CHUNKS), head(CHUNKS + b", chunked")],
    "UNSUPPORTED_CODING": [
        head(b"Transfer-Encoding: gzip, chunked"),
        head(b"Transfer-Encoding: identity", CHUNKS),
    ],
    "CONNECT_WITH_BODY": [
        head(field, line=b"CONNECT a:1 HTTP/1.1") for field in [CHUNKS, b"Content-Length: 1"]
    ],
}


def cases(table):
    return [(error, data) for error, inputs in table.items() for data in inputs]


@pytest.mark.parametrize(("data", "expected"), ACCEPTED)
def test_accepted(data, expected):
    whole = parse_head(data)
    assert whole.size == len(data)
    assert {name: getattr(whole, name) for name in expected} == expected
    assert parse_head(data + b"\0 next") == whole
    for cuts in every_split(data):
        assert parse_head(data, cuts) == whole


@pytest.mark.parametrize(("error", "data"), cases(REFUSED))
def test_refused(error, data):
    assert {parse_head(data, cuts) for cuts in every_split(data)} == {error}


@pytest.mark.parametrize(("error", "data"), cases(REFUSED_AT_ONCE))
def test_refused_at_the_first_wrong_byte(error, data):
    assert parse_head(data[:-1]) == "INCOMPLETE"
    assert {parse_head(data, cuts) for cuts in every_split(data)} == {error}
    assert parse_head(data + b"x" * 16) == error


@pytest.mark.parametrize(("number", "name"), list(enumerate(METHODS[:-1])))
def test_named_methods(number, name):
    target = "a:1" if name == "CONNECT" else "/"
    assert parse_head(head(line=f"{name} {target} HTTP/1.1".encode())).method == number
    names = (Span * (len(METHODS) - 1)).in_dll(library(), "pnl_http_method_names")
    assert names[number].read() == name.encode()


def test_every_limit():
    data = head(b"A: b")
    line_size = data.index(b"\n") + 1
    for cuts in every_split(data)[:2]:
        assert parse_head(data + b"body", cuts, limit=len(data)).size == len(data)
        for limit in range(1, len(data)):
            error = "TARGET_TOO_LONG" if limit < line_size else "HEAD_TOO_LARGE"
            assert parse_head(data, cuts, limit) == error
            assert parse_head(data[:limit], cuts, limit) == error


def test_empty_lines_count_against_the_limit():
    assert parse_head(b"\r\n" * 8192) == "HEAD_TOO_LARGE"
    assert parse_head(b"\r\n" + head(), limit=len(head()) + 1) == "HEAD_TOO_LARGE"


def test_limit_lowered_during_a_head():
    parser = new_state("parser")
    assert parse_head(head()[:-1], parser=parser) == "INCOMPLETE"
    assert parse_head(head(), limit=3, parser=parser) == "HEAD_TOO_LARGE"


@pytest.mark.parametrize("first", [head(CHUNKS, b"Connection: close"), head(CHUNKS, CHUNKS)])
def test_parser_is_ready_for_another_head(first):
    parser = new_state("parser")
    parse_head(first, parser=parser)
    assert parse_head(head(), parser=parser) == parse_head(head())


@pytest.mark.parametrize(
    "template", [b"%s", b"GET /%s", head()[:-2] + b"%s", head()[:-2] + b"A: %s"]
)
def test_bytes_already_seen_are_not_scanned_again(template):
    parser = new_state("parser")
    assert parse_head(template % b"aaaa", parser=parser) == "INCOMPLETE"
    assert parse_head(template % b"\0\0\0\0a", parser=parser) == "INCOMPLETE"


def test_error_table():
    statuses = {
        "TARGET_TOO_LONG": 414,
        "BAD_STATUS": 502,
        "BAD_REASON": 502,
        "UNSUPPORTED_VERSION": 505,
        "HEAD_TOO_LARGE": 431,
        "UNSUPPORTED_CODING": 501,
        "CHUNK_EXTENSIONS_TOO_LARGE": 413,
        "TRAILERS_TOO_LARGE": 431,
    }
    errors = RESULTS[RESULTS.index("INCOMPLETE") + 1 :]
    for name in errors:
        assert error_of(name).status == statuses.get(name, 400)
        assert error_of(name).code.startswith(b"HPE_")
    assert len({error_of(name).message for name in errors}) == len(errors)
    assert error_of("BAD_METHOD").code == b"HPE_INVALID_METHOD"
