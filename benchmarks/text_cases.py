"""The cases that read a file of text: its lines, its compression and its hash."""

import gzip
import json
import random
import tempfile
from functools import cache, partial
from pathlib import Path

from benchmarks.launch import node, ours
from benchmarks.model import OPENSSL, QUICK, V8, Case, Peer
from benchmarks.report import Faster
from benchmarks.workloads import self_timed

MB = 1_000_000
LEVEL = Faster(1)


@cache
def make_block():
    """A megabyte of lines of about 50 bytes, like a log's."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(2000)]
    lines = (f"{n} {' '.join(rng.choices(words, k=rng.randint(1, 13)))}\n" for n in range(20_000))
    return "".join(lines).encode()


def make_text(size):
    block = make_block()
    return (block * (size // len(block) + 1))[: size - 1] + b"\n"


@cache
def make_packed(size):
    return gzip.compress(make_text(size), 6)


def per_file(command, effort, *, size, batch=1):
    """CPU seconds for one pass over `text`, or over `text.gz`. `facts` holds the right results."""
    text = make_text(min(size, MB) if effort is QUICK else size)
    facts = {"size": len(text), "lines": text.count(b"\n")}
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "text").write_bytes(text)
        Path(directory, "facts").write_text(json.dumps(facts))
        if any("gunzip" in word for word in command):
            Path(directory, "text.gz").write_bytes(make_packed(len(text)))
        yield from self_timed(command, effort, directory, batch, "cpu")


def case(name, title, target=None, *, remains, **options):
    peer = Peer("Node", node("text.js", name), target)
    measure = partial(per_file, **options)
    return Case(name, title, measure, ours("text.py", name), [peer], remains=remains)


TEXT_CASES = [
    case(
        "readline_event",
        'CPU for the lines of a 100 MB file, by `"line"`',
        LEVEL,
        size=100 * MB,
        remains=V8,
    ),
    case("readline_iterate", "the same, by `async for`", LEVEL, size=100 * MB, remains=V8),
    case("zlib_gzip", "CPU for a 10 MB file through `create_gzip`", size=10 * MB, remains="zlib"),
    case("zlib_gunzip", "the same, back through `create_gunzip`", size=10 * MB, remains="zlib"),
    case(
        "zlib_tiny_writes", "1 MB to `create_gzip`, in writes of 16 bytes", size=MB, remains="zlib"
    ),
    case(
        "zlib_small_buffer",
        "`gzip` of 1,000 bytes, one after another",
        size=1000,
        batch=100,
        remains="zlib",
    ),
    case(
        "hash_stream",
        "CPU for a 100 MB file through a SHA-256 stream",
        size=100 * MB,
        remains=OPENSSL,
    ),
]
