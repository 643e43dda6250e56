import on_loop
from call_inputs import (
    CHUNK,
    HASH,
    HMAC,
    ITERATIONS,
    SCRYPT,
    SIZE,
    check_first_copy,
    key_of,
    names,
    nothing,
    passwords,
    remove_output,
)

from pynodeloop import Promise, child_process, crypto, events, fs, stream, threadpool
from pynodeloop.worker_threads import Worker


async def read_64m(count, done):
    for _ in range(count):
        assert len(await fs.read_file("data")) == SIZE
    done()


async def fs_readdir(count, done, size):
    expected = names(size)
    for _ in range(count):
        found = await fs.readdir("listed")
    assert found == expected
    done()


async def fs_copy(count, done):
    for _ in range(count):
        await fs.copy_file("data", "output")
        check_first_copy()
        remove_output(SIZE)
    done()


async def fs_append(count, done):
    for _ in range(count):
        await fs.append_file("output", CHUNK)
    remove_output(count * len(CHUNK))
    done()


async def fs_small_writes(count, done):
    file = fs.create_write_stream("output")
    for _ in range(count):
        if not file.write(CHUNK):
            await file.drain()
    await stream.finished(file.end())
    remove_output(count * len(CHUNK))
    done()


async def pool_submit(count, done):
    for _ in range(count):
        await threadpool.submit(nothing)
    done()


async def random_bytes(count, done):
    for _ in range(count):
        assert len(await crypto.random_bytes(16)) == 16
    done()


def hash_small(count, done):
    for _ in range(count):
        digest = crypto.create_hash("sha256").update(CHUNK).digest("hex")
    assert digest == HASH
    done()


def hmac_small(count, done):
    for _ in range(count):
        digest = crypto.create_hmac("sha256", b"key").update(CHUNK).digest("hex")
    assert digest == HMAC
    done()


async def scrypt(count, done):
    for _ in range(count):
        assert await crypto.scrypt(b"a", b"b", 16) == SCRYPT
    done()


async def pbkdf2_queued(count, done, digest, size):
    given = passwords(count)
    keys = await Promise.all([crypto.pbkdf2(p, b"salt", ITERATIONS, size, digest) for p in given])
    assert keys[-1] == key_of(given[-1], digest)
    done()


def pbkdf2_queued_sha256(count, done):
    return pbkdf2_queued(count, done, "sha256", 32)


def pbkdf2_queued_sha512(count, done):
    return pbkdf2_queued(count, done, "sha512", 64)


async def child_output(count, done):
    for _ in range(count):
        result = await child_process.exec_file("cat", ["data"], encoding=None, max_buffer=SIZE)
        assert len(result.stdout) == SIZE
    done()


async def worker_start(count, done):
    for _ in range(count):
        assert await events.once(Worker("", eval=True), "exit") == [0]
    done()


on_loop.main(globals())
