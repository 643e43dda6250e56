"""What blocks is one trip to uvloop's executor, which is quicker than aiofiles' several."""

import asyncio
import hashlib
import hmac
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import timing
import uvloop
from call_inputs import (
    CHUNK,
    HASH,
    HMAC,
    ITERATIONS,
    SCRYPT,
    SIZE,
    key_of,
    names,
    nothing,
    passwords,
    remove_output,
)


def in_thread(function, *args):
    return asyncio.get_running_loop().run_in_executor(None, function, *args)


async def read_64m(count):
    for _ in range(count):
        assert len(await in_thread(Path("data").read_bytes)) == SIZE


async def fs_readdir(count, size):
    expected = names(size)
    for _ in range(count):
        found = sorted(await in_thread(os.listdir, "listed"))
    assert found == expected


async def fs_copy(count):
    for _ in range(count):
        await in_thread(shutil.copy, "data", "output")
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
