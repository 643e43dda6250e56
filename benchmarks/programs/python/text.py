import functools
import gzip
import hashlib
import json
from pathlib import Path

import on_loop

from pynodeloop import crypto, fs, readline, zlib
from pynodeloop.stream import Writable, finished, pipeline

FACTS = json.loads(Path("facts").read_text())


@functools.cache
def text():
    return Path("text").read_bytes()


@functools.cache
def text_digest():
    return hashlib.sha256(text()).hexdigest()


def check_packed(packed):
    """A gzip ends with the length of what it holds."""
    assert int.from_bytes(packed[-4:], "little") == FACTS["size"]


def readline_event(count, done):
    size = 0

    def on_line(line):
        nonlocal size
        size += len(line)

    def on_close():
        assert size == FACTS["size"] - FACTS["lines"]
        done()

    lines = readline.create_interface(input=fs.create_read_stream("text"))
    lines.on("line", on_line).on("close", on_close)


async def readline_iterate(count, done):
    size = 0
    async for line in readline.create_interface(input=fs.create_read_stream("text")):
        size += len(line)
    assert size == FACTS["size"] - FACTS["lines"]
    done()


async def through(path, transform):
    chunks = []
    sink = Writable(write=lambda chunk: chunks.append(chunk))
    await pipeline(fs.create_read_stream(path), transform, sink)
    return b"".join(chunks)


async def zlib_gzip(count, done):
    check_packed(await through("text", zlib.create_gzip()))
    done()


async def zlib_gunzip(count, done):
    assert await through("text.gz", zlib.create_gunzip()) == text()
    done()


async def zlib_tiny_writes(count, done):
    data, chunks = text(), []
    packer = zlib.create_gzip().on("data", chunks.append)
    for start in range(0, len(data), 16):
        if not packer.write(data[start : start + 16]):
            await packer.drain()
    await finished(packer.end())
    check_packed(b"".join(chunks))
    done()


async def zlib_small_buffer(count, done):
    for _ in range(count):
        packed = await zlib.gzip(text())
    assert gzip.decompress(packed) == text()
    done()


async def hash_stream(count, done):
    assert (await through("text", crypto.create_hash("sha256"))).hex() == text_digest()
    done()


on_loop.main(globals())
