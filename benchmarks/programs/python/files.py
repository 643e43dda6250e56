from pathlib import Path

import on_loop

from pynodeloop import fs

DATA = Path("data").read_bytes()


def read_callback(count, done):
    def on_read(err, data):
        nonlocal count
        assert not err, err
        assert len(data) == len(DATA)
        count -= 1
        if count:
            fs.read_file("data", on_read)
        else:
            assert data == DATA
            done()

    fs.read_file("data", on_read)


def read_promise(count, done):
    def on_read(data):
        nonlocal count
        assert len(data) == len(DATA)
        count -= 1
        if count:
            fs.read_file("data").then(on_read)
        else:
            assert data == DATA
            done()

    fs.read_file("data").then(on_read)


async def read_await(count, done):
    for _ in range(count):
        data = await fs.read_file("data")
        assert len(data) == len(DATA)
    assert data == DATA
    done()


def write_callback(count, done):
    def on_written(err):
        nonlocal count
        assert not err, err
        count -= 1
        if count:
            fs.write_file("copy", DATA, on_written)
        else:
            assert Path("copy").read_bytes() == DATA
            done()

    fs.write_file("copy", DATA, on_written)


if __name__ == "__main__":
    on_loop.main(globals())
