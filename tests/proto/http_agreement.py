"""What the tests of requests and of responses share, to read the same messages as the peers."""

import re
from dataclasses import dataclass, field, replace

import httptools

NAME_BYTES = b"abcXYZ019!#$%&'*+-.^_`|~"
VALUE_BYTES = bytes([9, *range(32, 127), *range(128, 256)])
# Valid, but both peers refuse it: see DIFFERENCES.
SPACED_EXTENSION = re.compile(rb"\r\n[0-9a-fA-F]+[ \t]+;")


@dataclass
class Message:
    method: bytes = b""
    target: bytes = b""
    version: str = ""
    fields: list = field(default_factory=list)
    body: bytes = b""
    trailers: list = field(default_factory=list)


class LlhttpReader:
    def __init__(self):
        self.parser = httptools.HttpRequestParser(self)
        self.finished = []

    def on_message_begin(self):
        self.message = Message()

    def on_url(self, part):
        self.message.target += part

    def on_header(self, name, value):
        section = self.message.trailers if self.message.version else self.message.fields
        section.append((name, value.rstrip(b" \t")))  # llhttp leaves this to its caller

    def on_headers_complete(self):
        self.message.method = self.parser.get_method()
        self.message.version = self.parser.get_http_version()
        self.keep_alive = self.parser.should_keep_alive()

    def on_body(self, part):
        self.message.body += part

    def on_message_complete(self):
        self.finished.append(self.message)


def text(rng, alphabet, longest):
    return bytes(rng.choices(alphabet, k=rng.randint(0, longest)))


def random_fields(rng, most):
    return [
        (b"X" + text(rng, NAME_BYTES, 12), text(rng, VALUE_BYTES, 30).strip(b" \t"))
        for _ in range(rng.randint(0, most))
    ]


def section(rng, fields):
    lines = (
        name + b":" + text(rng, b" \t", 2) + value + text(rng, b" ", 2) for name, value in fields
    )
    return b"".join(line + b"\r\n" for line in lines) + b"\r\n"


def chunked(rng, message):
    wire, rest = b"", message.body
    while True:
        size = min(len(rest), rng.randint(1, 30))
        wire += rng.choice([b"%x", b"%X", b"%04x"]) % size
        wire += rng.choice([b"", b"", b";a", b";a=b;c", b';a="b;\\" c"']) + b"\r\n"
        if size == 0:
            return wire + section(rng, message.trailers)
        wire, rest = wire + rest[:size] + b"\r\n", rest[size:]


def assert_all_agree(rng, message, wire, readers):
    """`readers` are ours, and then the peers'."""
    places = range(1, len(wire))
    for cuts in [(), places, sorted(rng.sample(places, 4))]:
        assert [read(wire, cuts) for read in readers] == [message] * len(readers)
    for cut in places:
        assert readers[0](wire, [cut]) == message


def assert_damage_is_read_alike(rng, generate, readers):
    accepted = 0
    for _ in range(1000):
        wire = bytearray(generate(rng)[1])
        place = rng.randrange(len(wire))
        wire[place : place + rng.randint(0, 1)] = text(rng, b'\r\n\t\0\x7f\xff :;,="0aA', 1)
        wire = bytes(wire)
        ours = readers[0](wire)
        assert readers[0](wire, sorted(rng.sample(range(1, len(wire)), 4))) == ours
        if ours is not None:
            accepted += 1
            theirs = [found for read in readers[1:] if (found := read(wire))]
            assert theirs or SPACED_EXTENSION.search(wire), wire
            for found in theirs:
                # h11 normalises the values of framing fields, so those are judged by the body.
                assert replace(found, fields=[]) == replace(ours, fields=[]), wire
                assert [name for name, _ in found.fields] == [name for name, _ in ours.fields]
    assert 100 < accepted < 900
