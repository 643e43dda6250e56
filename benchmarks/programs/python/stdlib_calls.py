"""What blocks is one trip to uvloop's executor, which is quicker than aiofiles' several."""

import asyncio
import hashlib
import hmac
import os
import shutil
import sys
from functools import partial

import timing
import uvloop
from call_inputs import (
    CHUNK,
    HASH,
    HMAC,
    ITERATIONS,
    SCRYPT,
    SIZE,
    check_first_copy,
    contents,
    key_of,
    names,
    nothing,
    passwords,
    remove_output,
)

AT_ONCE = 64


def in_thread(function, *args):
    return asyncio.get_running_loop().run_in_executor(None, function, *args)


def read():
    with open("data", "rb", buffering=0) as file:
        return file.read()


async def read_repeatedly(count):
    for _ in range(count):
        assert len(await in_thread(read)) == SIZE


async def read_await(count):
    for _ in range(count):
        data = await in_thread(read)
        assert len(data) == SIZE
    assert data == contents()


async def at_once(worker, count):
    await asyncio.gather(*(worker(count // AT_ONCE) for _ in range(AT_ONCE)))


async def stat_repeatedly(count):
    for _ in range(count):
        assert (await in_thread(os.stat, "data")).st_size == SIZE


read_64m = read_repeatedly
fs_stat = partial(at_once, stat_repeatedly)
fs_read_file = partial(at_once, read_repeatedly)


async def fs_readdir(count, size):
    expected = names(size)
    for _ in range(count):
        found = sorted(await in_thread(os.listdir, "listed"))
    assert found == expected


async def fs_copy(count):
    for _ in range(count):
        await in_thread(shutil.copy, "data", "output")
        check_first_copy()
        remove_output(SIZE)


def append():
    with open("output", "ab", buffering=0) as file:
        file.write(CHUNK)


async def fs_append(count):
    for _ in range(count):
        await in_thread(append)
    remove_output(count * len(CHUNK))


async def pool_submit(count):
    for _ in range(count):
        await in_thread(nothing)


async def random_bytes(count):
    for _ in range(count):
        assert len(os.urandom(16)) == 16


async def hash_small(count):
    for _ in range(count):
        digest = hashlib.sha256(CHUNK).hexdigest()
    assert digest == HASH


async def hmac_small(count):
    for _ in range(count):
        digest = hmac.digest(b"key", CHUNK, "sha256").hex()
    assert digest == HMAC


async def scrypt(count):
    derive = partial(hashlib.scrypt, b"a", salt=b"b", n=16384, r=8, p=1, dklen=16)
    for _ in range(count):
        assert await in_thread(derive) == SCRYPT


async def pbkdf2_queued(count, digest):
    given = passwords(count)
    jobs = [in_thread(hashlib.pbkdf2_hmac, digest, p, b"salt", ITERATIONS) for p in given]
    assert (await asyncio.gather(*jobs))[-1] == key_of(given[-1], digest)


pbkdf2_queued_sha256 = partial(pbkdf2_queued, digest="sha256")
pbkdf2_queued_sha512 = partial(pbkdf2_queued, digest="sha512")


async def child_output(count):
    pipe = asyncio.subprocess.PIPE
    for _ in range(count):
        child = await asyncio.create_subprocess_exec("cat", "data", stdout=pipe, stderr=pipe)
        assert len((await child.communicate())[0]) == SIZE


async def worker_start(count):
    """A new interpreter that runs an event loop, as a worker does."""
    for _ in range(count):
        program = "import asyncio; asyncio.run(asyncio.sleep(0))"
        child = await asyncio.create_subprocess_exec(sys.executable, "-c", program)
        assert await child.wait() == 0


def drive(workload, count, done, *args):
    runner.run(workload(count, *args))
    done()


with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
    timing.main(globals(), drive)
