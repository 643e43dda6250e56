"""The response parser by itself, and beside h11 and llhttp (through httptools)."""

import contextlib
import random
from dataclasses import replace

import h11
import httptools
import pytest
from http_agreement import (
    VALUE_BYTES,
    LlhttpReader,
    Message,
    assert_all_agree,
    assert_damage_is_read_alike,
    chunked,
    random_fields,
    section,
    text,
)
from http_layer import (
    CHUNKED,
    CLOSE,
    LENGTH,
    NONE,
    decode_body,
    every_split,
    parse_response,
    pieces,
    split_fields,
)

SIZED = b"Content-Length: 5\r\n"
EMPTY = b"Content-Length: 0\r\n"
CODED = b"Transfer-Encoding: chunked\r\n"
LAST_CHUNK = b"0\r\n\r\n"


def response(fields=EMPTY, body=b"", line=b"HTTP/1.1 200 OK"):
    return line + b"\r\n" + fields + b"\r\n" + body


@pytest.mark.parametrize(
    ("method", "line", "fields", "framing", "keep_alive"),
    [
        ("GET", b"HTTP/1.1 200 OK", SIZED, LENGTH, True),
        ("GET", b"HTTP/1.1 200 OK", EMPTY, NONE, True),
        ("GET", b"HTTP/1.1 200 OK", CODED, CHUNKED, True),
        ("GET", b"HTTP/1.1 200 OK", b"", CLOSE, False),
        ("GET", b"HTTP/1.1 200 OK", SIZED + b"Connection: a, Close\r\n", LENGTH, False),
        ("GET", b"HTTP/1.0 200 OK", SIZED, LENGTH, False),
        ("GET", b"HTTP/1.0 200 OK", SIZED + b"Connection: keep-alive\r\n", LENGTH, True),
        ("GET", b"HTTP/1.0 200 OK", b"Connection: keep-alive\r\n", CLOSE, False),
        ("GET", b"HTTP/1.1 103 Early Hints", SIZED, NONE, True),
        ("GET", b"HTTP/1.1 101 Switching", SIZED, NONE, False),
        ("GET", b"HTTP/1.1 204 No Content", b"", NONE, True),
        ("GET", b"HTTP/1.1 204 No Content", SIZED, NONE, False),
        ("GET", b"HTTP/1.1 204 No Content", CODED, NONE, False),
        ("GET", b"HTTP/1.1 304 Not Modified", SIZED, NONE, True),
        ("HEAD", b"HTTP/1.1 200 OK", SIZED, NONE, True),
        ("HEAD", b"HTTP/1.1 200 OK", CODED, NONE, True),
        ("HEAD", b"HTTP/1.1 200 OK", b"", NONE, True),
        ("CONNECT", b"HTTP/1.1 200 OK", b"Content-Length: x\r\n" + CODED, NONE, False),
        ("CONNECT", b"HTTP/1.1 407 Who", SIZED, LENGTH, True),
    ],
)
def test_framing(method, line, fields, framing, keep_alive):
    wire = response(fields, line=line)
    for cuts in every_split(wire):
        head = parse_response(wire + b"rest", cuts, method=method)
        assert (head.size, head.framing, head.keep_alive) == (len(wire), framing, keep_alive)
        assert head.content_length == (5 if framing == LENGTH else 0)
        assert head.interim == (head.status == 103)
        assert head.tunnel == (head.status == 101 or (method, head.status) == ("CONNECT", 200))


@pytest.mark.parametrize(
    ("wire", "result"),
    [
        (b"SSH-2.0", "BAD_VERSION"),
        (b"HTTP/1.1\r\n", "BAD_VERSION"),
        (b"HTTP/2.0 200 OK\r\n", "UNSUPPORTED_VERSION"),
        (b"HTTP/1.1 20 OK\r\n", "BAD_STATUS"),
        (b"HTTP/1.1 2000", "BAD_STATUS"),
        (b"HTTP/1.1 099 OK\r\n", "BAD_STATUS"),
        (b"HTTP/1.1 200 O\0K\r\n", "BAD_REASON"),
        (b"HTTP/1.1 200 OK\n", "BARE_LF"),
        (b"HTTP/1.1 200 OK\rA", "BARE_CR"),
        (response(b"Content-Length: -1\r\n"), "BAD_LENGTH"),
        (response(SIZED + CODED), "LENGTH_WITH_CODING"),
        (response(b"A : b\r\n"), "SPACE_BEFORE_COLON"),
        (response()[:-1], "INCOMPLETE"),
    ],
)
def test_refusals(wire, result):
    assert {parse_response(wire, cuts) for cuts in every_split(wire)} == {result}


def test_the_limit_counts_the_whole_head():
    wire = response()
    assert parse_response(wire + b"body", limit=len(wire)).status == 200
    assert {parse_response(wire, limit=size) for size in range(len(wire))} == {"HEAD_TOO_LARGE"}


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (b"timeout=5", 5),
        (b"max=100, Timeout=0", 0),
        (b"timeout=99999999999", 2**31 - 1),
        (b"timeout=", -1),
        (b"timeout=soon", -1),
        (b"max=7", -1),
    ],
)
def test_the_keep_alive_hint(value, seconds):
    assert parse_response(response(b"Keep-Alive: %s\r\n" % value)).idle_seconds == seconds


# Each reader takes all that a connection carried, and returns the first final response, or None
# when it is refused or unfinished. A Message holds the status as `method`, the reason as `target`.


def read_ours(wire, cuts=()):
    head = parse_response(wire, cuts)
    if isinstance(head, str):
        return None
    wire, cuts = wire[head.size :], [cut - head.size for cut in cuts if cut > head.size]
    if head.interim:
        return read_ours(wire, cuts)
    message = Message(head.status, head.reason, f"1.{head.minor_version}", head.fields)
    body = decode_body(wire, cuts, head.framing, head.content_length)
    if isinstance(body, str):
        return replace(message, body=wire) if head.framing == CLOSE else None
    return replace(message, body=body.data, trailers=split_fields(body.trailers))


def read_h11(wire, cuts=()):
    connection, message = h11.Connection(h11.CLIENT), Message()
    connection.send(h11.Request(method="GET", target="/", headers=[("Host", "a")]))
    for piece in [*pieces(wire, cuts), b""]:
        connection.receive_data(piece)
        try:
            for event in iter(connection.next_event, h11.NEED_DATA):
                if isinstance(event, h11.Response):
                    version, fields = event.http_version.decode(), event.headers.raw_items()
                    message = Message(
                        event.status_code, event.reason.strip(b" \t"), version, fields
                    )
                elif isinstance(event, h11.Data):
                    message.body += event.data
                elif isinstance(event, h11.EndOfMessage):
                    return replace(message, trailers=event.headers.raw_items())
        except h11.RemoteProtocolError:
            break
    return None


class LlhttpResponseReader(LlhttpReader):
    ends_at_close = False

    def __init__(self):
        self.parser = httptools.HttpResponseParser(self)
        self.finished = []

    on_status = LlhttpReader.on_url

    def on_headers_complete(self):
        message, self.keep_alive = self.message, self.parser.should_keep_alive()
        message.method = self.parser.get_status_code()
        message.version = self.parser.get_http_version()
        message.target = message.target.strip(b" \t")
        # httptools cannot be told that the connection has ended.
        fields = {name.lower(): value.lower() for name, value in message.fields}
        self.ends_at_close = message.method >= 200 and not (
            b"content-length" in fields
            or fields.get(b"transfer-encoding", b"").endswith(b"chunked")
        )


def read_llhttp(wire, cuts=()):
    reader = LlhttpResponseReader()
    with contextlib.suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
        for piece in pieces(wire, cuts):
            reader.parser.feed_data(piece)
        if reader.ends_at_close:
            reader.on_message_complete()
    return next((message for message in reader.finished if not 100 <= message.method < 200), None)


def generate(rng):
    """A valid response, and its bytes."""
    message = Message(
        method=rng.choice([200, 200, 204, 301, 304, 404, 599]),
        target=text(rng, VALUE_BYTES, 12).strip(b" \t"),
        version=rng.choice(["1.1", "1.1", "1.0"]),
        fields=random_fields(rng, 4),
    )
    known, body = [], b""
    if rng.random() < 0.5:
        known.append((b"Connection", rng.choice([b"close", b"Keep-Alive", b"a, close"])))
    if message.method not in (204, 304):
        body = message.body = text(rng, range(256), 60)
        if message.version == "1.1" and rng.random() < 0.5:
            known.append((b"Transfer-Encoding", b"chunked"))
            message.trailers = random_fields(rng, 2)
            body = chunked(rng, message)
        elif rng.random() < 0.7:
            known.append((b"Content-Length", b"%d" % len(body)))
    message.fields += [(rng.choice([name, name.lower(), name.upper()]), v) for name, v in known]
    rng.shuffle(message.fields)
    interim = rng.choice(
        [b"", b"", b"HTTP/1.1 103 Hints\r\n" + section(rng, random_fields(rng, 2))]
    )
    line = b"HTTP/%s %d %s\r\n" % (message.version.encode(), message.method, message.target)
    return message, interim + line + section(rng, message.fields) + body


READERS = read_ours, read_h11, read_llhttp


@pytest.mark.parametrize("seed", range(4))
def test_generated_responses_agree_however_split(seed):
    rng = random.Random(seed)
    for _ in range(25):
        message, wire = generate(rng)
        assert_all_agree(rng, message, wire, READERS)
        if not (head := parse_response(wire)).interim:
            reader = LlhttpResponseReader()
            reader.parser.feed_data(wire)
            assert head.keep_alive == reader.keep_alive


@pytest.mark.parametrize("seed", range(4))
def test_damaged_responses_are_never_read_differently(seed):
    assert_damage_is_read_alike(random.Random(seed), generate, READERS)


# Every deliberate difference in a head, and who accepts it. Those in chunks are the same as for
# requests: see test_http_peers.py.
DIFFERENCES = {
    # Stricter than a peer.
    "bare LF": (b"HTTP/1.1 200 OK\nContent-Length: 0\n\n", "h11"),
    "empty line first": (b"\r\n" + response(), "llhttp"),
    "folded line": (response(b"A: b\r\n c\r\n"), "h11"),
    "control byte in a value": (response(b"A: b\x01c\r\n"), "h11"),
    "control byte in the reason": (response(line=b"HTTP/1.1 200 O\x01K"), "h11 llhttp"),
    "status below 100": (response(line=b"HTTP/1.1 099 OK"), "llhttp"),
    "HTTP/2.0": (response(line=b"HTTP/2.0 200 OK"), "h11 llhttp"),
    "another protocol": (response(line=b"RTSP/1.0 200 OK"), "llhttp"),
    "equal lengths": (response(EMPTY * 2), "h11"),
    "list of equal lengths": (response(b"Content-Length: 0, 0\r\n"), "h11"),
    "length with chunked": (response(SIZED + CODED, LAST_CHUNK), "h11"),
    "chunked on HTTP/1.0": (response(CODED, LAST_CHUNK, b"HTTP/1.0 200 OK"), "h11 llhttp"),
    "another coding": (response(b"Transfer-Encoding: gzip, chunked\r\n", LAST_CHUNK), "llhttp"),
    "another coding alone": (response(b"Transfer-Encoding: gzip\r\n", b"a"), "llhttp"),
    # Invalid by RFC 9112 4, but harmless and met with.
    "no space after the status": (response(line=b"HTTP/1.1 200"), "ours h11 llhttp"),
    # Valid by the RFCs, though a peer refuses it.
    "HTTP/1.2 (RFC 9110 2.5)": (response(line=b"HTTP/1.2 200 OK"), "ours h11"),
    "any framing fields on 304 (RFC 9112 6.3)": (
        response(SIZED + CODED, line=b"HTTP/1.1 304 Same"),
        "ours h11",
    ),
}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_deliberate_differences(name):
    wire, expected = DIFFERENCES[name]
    readers = {"ours": read_ours, "h11": read_h11, "llhttp": read_llhttp}
    assert " ".join(who for who, read in readers.items() if read(wire)) == expected
