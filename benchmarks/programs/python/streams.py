import itertools

import on_loop

from pynodeloop.stream import PassThrough, Readable, Transform

CHUNK = b"x" * 16


def chunks(count):
    return Readable.from_(itertools.repeat(CHUNK, count))


def collect(stream, count, done):
    received = []

    def check():
        assert received == [CHUNK] * count
        done()

    stream.on("data", received.append).on("end", check)


def write_through(stream, count, done):
    def write_all():
        for _ in range(count):
            stream.write(CHUNK)
        stream.end()

    collect(stream.once("resume", write_all), count, done)


def transform(count, done):
    stream = Transform(transform=lambda chunk, encoding, done: done(None, chunk))
    write_through(stream, count, done)


def transform_returning(count, done):
    write_through(Transform(transform=lambda chunk: chunk), count, done)


def pass_through(count, done):
    write_through(PassThrough(), count, done)


def from_iterator(count, done):
    collect(chunks(count), count, done)


def from_async_generator(count, done):
    async def generate():
        for _ in range(count):
            yield CHUNK

    collect(Readable.from_(generate()), count, done)


async def iterate(count, done):
    async for _ in chunks(count):
        count -= 1
    assert count == 0
    done()


on_loop.main(globals())
