"""The parser beside h11 and llhttp (through httptools)."""

import contextlib
import random

import h11
import httptools
import pytest
from http_agreement import (
    LlhttpReader,
    Message,
    assert_all_agree,
    assert_damage_is_read_alike,
    chunked,
    random_fields,
    section,
    text,
)
from http_layer import decode_body, parse_head, pieces, split_fields

TARGET_BYTES = b"abcXYZ019/?&=%:@+-._~[]{}|"
# Each reader returns the first message, or None when it is refused or unfinished.


def read_ours(wire, cuts=()):
    head = parse_head(wire, cuts)
    if isinstance(head, str):
        return None
    body_cuts = [cut - head.size for cut in cuts if cut > head.size]
    body = decode_body(wire[head.size :], body_cuts, head.framing, head.content_length)
    if isinstance(body, str):
        return None
    version, trailers = f"1.{head.minor_version}", split_fields(body.trailers)
    return Message(head.method_name, head.target, version, head.fields, body.data, trailers)


def read_h11(wire, cuts=()):
    connection, message = h11.Connection(h11.SERVER), Message()
    for piece in pieces(wire, cuts):
        connection.receive_data(piece)
        try:
            for event in iter(connection.next_event, h11.NEED_DATA):
                if isinstance(event, h11.Request):
                    version, fields = event.http_version.decode(), event.headers.raw_items()
                    message = Message(event.method, event.target, version, fields)
                elif isinstance(event, h11.Data):
                    message.body += event.data
                else:
                    message.trailers = event.headers.raw_items()
                    return message
        except h11.RemoteProtocolError:
            break
    return None


def read_llhttp(wire, cuts=()):
    reader = LlhttpReader()
    with contextlib.suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
        for piece in pieces(wire, cuts):
            reader.parser.feed_data(piece)
    return reader.finished[0] if reader.finished else None


def generate(rng):
    """A valid request, and its bytes."""
    message = Message(
        method=rng.choice([b"GET", b"POST", b"PUT", b"DELETE", b"OPTIONS", b"M-SEARCH"]),
        target=rng.choice([b"/", b"/", b"http://a.b:81/"]) + text(rng, TARGET_BYTES, 20),
        version=rng.choice(["1.1", "1.1", "1.0"]),
        fields=random_fields(rng, 4),
    )
    known, body = [(b"Host", rng.choice([b"a.b", b"a:80", b"[::1]:80"]))], b""
    if rng.random() < 0.5:
        known.append((b"Connection", rng.choice([b"close", b"Keep-Alive", b"a, close"])))
    if message.version == "1.1" and rng.random() < 0.5:
        known.append((b"Transfer-Encoding", b"chunked"))
        message.body, message.trailers = text(rng, range(256), 60), random_fields(rng, 2)
        body = chunked(rng, message)
    elif rng.random() < 0.7:
        body = message.body = text(rng, range(256), 60)
        known.append((b"Content-Length", b"%d" % len(body)))
    message.fields += [(rng.choice([name, name.lower(), name.upper()]), v) for name, v in known]
    rng.shuffle(message.fields)
    line = b"%s %s HTTP/%s\r\n" % (message.method, message.target, message.version.encode())
    return message, line + section(rng, message.fields) + body


READERS = read_ours, read_h11, read_llhttp


@pytest.mark.parametrize("seed", range(4))
def test_generated_requests_agree_however_split(seed):
    rng = random.Random(seed)
    for _ in range(25):
        message, wire = generate(rng)
        assert_all_agree(rng, message, wire, READERS)
        reader = LlhttpReader()
        reader.parser.feed_data(wire)
        assert parse_head(wire).keep_alive == reader.keep_alive


@pytest.mark.parametrize("seed", range(4))
def test_damaged_requests_are_never_read_differently(seed):
    assert_damage_is_read_alike(random.Random(seed), generate, READERS)


def request(fields=b"", body=b"", line=b"POST / HTTP/1.1", host=b"Host: a\r\n"):
    return line + b"\r\n" + host + fields + b"\r\n" + body


def coded(body=b"0\r\n\r\n", coding=b"chunked", fields=b"", **options):
    return request(fields + b"Transfer-Encoding: " + coding + b"\r\n", body, **options)


# Every deliberate difference: the request, and who accepts it.
DIFFERENCES = {
    # Stricter than a peer.
    "no Host": (request(host=b""), "llhttp"),
    "two Hosts": (request(b"Host: a\r\n"), "llhttp"),
    "invalid Host": (request(host=b"Host: a/b\r\n"), "h11 llhttp"),
    "bare LF": (b"GET / HTTP/1.1\nHost: a\n\n", "h11"),
    "bare LF before the request": (b"\n" + request(), "llhttp"),
    "folded line": (request(b"A: b\r\n c\r\n"), "h11"),
    "control byte in a value": (request(b"A: b\x01c\r\n"), "h11"),
    "two spaces in the request line": (request(line=b"GET  / HTTP/1.1"), "llhttp"),
    "no version": (request(line=b"GET /"), "llhttp"),
    "HTTP/2.0": (request(line=b"GET / HTTP/2.0"), "h11 llhttp"),
    "another protocol": (request(line=b"GET / RTSP/1.0"), "llhttp"),
    "fragment": (request(line=b"GET /#a HTTP/1.1"), "h11 llhttp"),
    "target of no form": (request(line=b"GET a HTTP/1.1"), "h11"),
    "asterisk without OPTIONS": (request(line=b"GET * HTTP/1.1"), "h11 llhttp"),
    "user information": (request(line=b"GET http://u@a/ HTTP/1.1"), "h11 llhttp"),
    "CONNECT without a port": (request(line=b"CONNECT a HTTP/1.1"), "h11 llhttp"),
    "CONNECT with a body": (coded(line=b"CONNECT a:1 HTTP/1.1"), "h11 llhttp"),
    "equal lengths": (request(b"Content-Length: 0\r\n" * 2), "h11"),
    "list of equal lengths": (request(b"Content-Length: 0, 0\r\n"), "h11"),
    "length with chunked": (coded(fields=b"Content-Length: 5\r\n"), "h11"),
    "chunked on HTTP/1.0": (coded(line=b"POST / HTTP/1.0"), "h11 llhttp"),
    "another coding": (coded(coding=b"gzip, chunked"), "llhttp"),
    "space after a chunk size": (coded(b"0 \r\n\r\n"), "h11"),
    "extension without a name": (coded(b"0;=a\r\n\r\n"), "h11 llhttp"),
    "extension without a value": (coded(b"0;a=\r\n\r\n"), "h11 llhttp"),
    "oversized extension": (coded(b"0;" + b"a" * 20000 + b"\r\n\r\n"), "h11 llhttp"),
    # Valid by the RFCs, though a peer refuses it.
    "empty line first (RFC 9112 2.2)": (b"\r\n" + request(), "ours llhttp"),
    "any token as method (RFC 9110 9.1)": (request(line=b"brew / HTTP/1.1"), "ours h11"),
    "HTTP/1.2 (RFC 9110 2.5)": (request(line=b"GET / HTTP/1.2"), "ours h11"),
    "digit in a scheme (RFC 3986 3.1)": (request(line=b"GET s3://a/ HTTP/1.1"), "ours h11"),
    "empty list element (RFC 9110 5.6.1.2)": (coded(coding=b"chunked,"), "ours"),
    "spaces in an extension (RFC 9112 7.1.1)": (coded(b"0 ; a = b\r\n\r\n"), "ours"),
    "long chunk size (RFC 9112 7.1)": (coded(b"0" * 21 + b"\r\n\r\n"), "ours llhttp"),
    # Trailers are kept apart from the head, so they cannot change the framing.
    "length in trailers": (coded(b"0\r\nContent-Length: 1\r\n\r\n"), "ours h11"),
}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_deliberate_differences(name):
    wire, expected = DIFFERENCES[name]
    readers = {"ours": read_ours, "h11": read_h11, "llhttp": read_llhttp}
    assert " ".join(who for who, read in readers.items() if read(wire)) == expected
