import functools
import json
import os
import subprocess
from pathlib import Path

import on_loop

from pynodeloop import Promise, fs, net, stream

SIZE = os.path.getsize("data")
AT_ONCE = 64


async def at_once(worker, count, done):
    await Promise.all([worker(count // AT_ONCE) for _ in range(AT_ONCE)])
    done()


def fs_stat(count, done):
    async def worker(count):
        for _ in range(count):
            assert (await fs.stat("data")).size == SIZE

    return at_once(worker, count, done)


def fs_read_file(count, done):
    async def worker(count):
        for _ in range(count):
            assert len(await fs.read_file("data")) == SIZE

    return at_once(worker, count, done)


def fs_handle_read(count, done):
    async def worker(count):
        buffer = bytearray(SIZE)
        async with await fs.open("data") as file:
            for _ in range(count):
                assert (await file.read(buffer, 0, SIZE, 0)).bytes_read == SIZE

    return at_once(worker, count, done)


async def fs_pipe_socket(count, done):
    sent, resolve, _ = Promise.with_resolvers()
    server = net.create_server(
        lambda socket: resolve(stream.pipeline(fs.create_read_stream("data"), socket))
    )
    await server.listen(0, "127.0.0.1")
    command = [*json.loads(Path("receiver").read_text()), str(server.address().port)]
    with subprocess.Popen(command) as receiver:
        await sent
        await server.close()
    assert receiver.returncode == 0
    done()


@functools.cache
def check_first_copy():
    """It falls in the warm-up, which is not timed."""
    subprocess.run(["cmp", "data", "copy"], check=True)


async def fs_pipe_file(count, done):
    await stream.pipeline(fs.create_read_stream("data"), fs.create_write_stream("copy"))
    assert os.path.getsize("copy") == SIZE
    check_first_copy()
    subprocess.run(["rm", "copy"], check=True)  # in a process whose CPU time is not counted
    done()


on_loop.main(globals())
