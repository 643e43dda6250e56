import contextvars
import os
import random
import tracemalloc
from pathlib import Path

import pytest

import pynodeloop as node
from pynodeloop import fs, threadpool

KIB = 1024


@pytest.mark.parametrize("size", [0, 1, 4096, 256 * KIB, 256 * KIB + 1, 512 * KIB + 1, 9000 * KIB])
async def test_what_is_written_is_read(scheduling, size):
    data = random.Random(size).randbytes(size)
    Path("a").write_bytes(b"older and longer")
    assert await fs.write_file("a", data) is None
    assert Path("a").read_bytes() == data
    assert await fs.read_file(Path("a")) == data
    assert await fs.read_file(b"a", "latin1") == data.decode("latin1")


def test_a_callback_may_be_last_or_named(scheduling):
    Path("a").write_text("é")
    seen = []

    def note(*args):
        seen.append(args)

    for start in (
        lambda: fs.read_file("a", note),
        lambda: fs.read_file("a", "utf8", note),
        lambda: fs.read_file("a", note, encoding="hex"),
        lambda: fs.read_file(path="a", callback=note),
        lambda: fs.append_file("a", "!", note),
    ):
        count = len(seen)
        assert start() is None
        assert len(seen) == count
        node.run()
    data = "é".encode()
    assert seen == [(None, data), (None, "é"), (None, "c3a9"), (None, data), (None,)]
    assert Path("a").read_text() == "é!"


def test_a_cached_read_skips_the_pool_and_still_ends_in_the_poll_phase(pool_jobs):
    Path("a").write_text("x")
    variable, order = contextvars.ContextVar("variable"), []
    variable.set("read")
    node.set_immediate(order.append, "immediate")
    fs.read_file("a", lambda err: order.append(err or variable.get()))
    node.next_tick(order.append, "tick")
    variable.set("later")
    node.run()
    assert order == ["tick", "read", "immediate"]
    assert pool_jobs() == 0


async def test_an_empty_file_skips_the_pool_and_a_missing_one_may_appear(pool_jobs):
    Path("empty").touch()
    assert await fs.read_file("empty") == b""
    assert await fs.read_file("empty", "utf8") == ""
    assert pool_jobs() == 0
    errors = []
    for _ in range(2):
        with pytest.raises(FileNotFoundError) as caught:
            await fs.stat("absent")
        errors.append((str(caught.value), caught.value.code, caught.value.syscall))
    assert errors[0] == errors[1]
    Path("absent").write_text("here")
    assert (await fs.stat("absent")).size == 4


async def test_a_crowd_of_cached_reads_is_shared_with_the_pool(pool_jobs):
    names = [str(number) for number in range(50)]
    for name in names:
        Path(name).write_text(name)
    assert await node.Promise.all([fs.read_file(name, "utf8") for name in names]) == names
    assert 0 < pool_jobs() < len(names)


@pytest.mark.parametrize("kept", [0, 64 * KIB])
async def test_a_file_that_is_not_wholly_cached_is_read_whole(kept):
    data = random.Random(1).randbytes(200 * KIB)
    await fs.write_file("a", data, flush=True)

    def evict():
        with open("a") as file:
            os.posix_fadvise(file.fileno(), kept, 0, os.POSIX_FADV_DONTNEED)

    await fs.stat("a")
    evict()
    assert await fs.read_file("a") == data
    for position in (None, 0):
        evict()
        async with await fs.open("a") as file:
            assert (await file.read(length=len(data), position=position)).buffer == data


@pytest.mark.parametrize(("scheduling", "size", "trips"), [("node", 9, 4), ("fair", 2000 * KIB, 1)])
def test_trips_to_the_pool(scheduling, size, trips):
    """With one thread and one queue, each trip lets one job of an endless chain go by."""
    Path("a").write_bytes(bytes(size))
    threadpool.configure(1, scheduling)
    before, passed, read = threadpool.stats().completed, [], []

    def chain():
        if not read:
            passed.append(True)
            threadpool.submit(int).then(chain)

    fs.read_file("a", lambda err, data: read.append(len(data)))
    if scheduling == "node":
        chain()
    node.run()
    assert read == [size]
    assert (len(passed) or threadpool.stats().completed - before) == trips


async def test_a_large_file_is_not_copied():
    Path("a").write_bytes(bytes(4000 * KIB))
    tracemalloc.start()
    try:
        assert len(await fs.read_file("a")) == 4000 * KIB
        assert 4000 * KIB < tracemalloc.get_traced_memory()[1] < 4100 * KIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("path", ["/proc/version", "/sys/devices/system/cpu/online"])
async def test_a_file_whose_size_is_wrong_is_read_to_its_end(scheduling, path):
    expected = Path(path).read_bytes()
    assert os.stat(path).st_size != len(expected)
    assert [await fs.read_file(path), await fs.read_file(path)] == [expected, expected]


async def test_a_fifo_is_opened_once_and_off_the_loop():
    os.mkfifo("fifo")
    await fs.stat("fifo")
    data = random.Random(2).randbytes(300 * KIB)
    assert await node.Promise.all([fs.read_file("fifo"), fs.write_file("fifo", data)]) == [
        data,
        None,
    ]


@pytest.mark.parametrize(
    ("encoding", "text", "data"),
    [
        ("utf8", "é", b"\xc3\xa9"),
        ("latin1", "é", b"\xe9"),
        ("utf16le", "é", b"\xe9\0"),
        ("base64", "/w==", b"\xff"),
        ("hex", "", b""),
    ],
)
async def test_encodings(encoding, text, data):
    await fs.write_file("a", text, encoding)
    assert Path("a").read_bytes() == data
    assert await fs.read_file("a", encoding) == text


async def test_invalid_text_is_replaced():
    Path("a").write_bytes(b"a\xff")
    assert await fs.read_file("a", "utf8") == "a\ufffd"


async def test_data_is_taken_at_the_call():
    data = bytearray(b"first")
    written = fs.write_file("a", data, mode=0o600, flag="wx")
    data[:] = b"changed"
    await written
    assert (Path("a").read_bytes(), os.stat("a").st_mode & 0o777) == (b"first", 0o600)


@pytest.mark.parametrize(
    ("call", "kind", "code", "syscall", "path"),
    [
        (lambda: fs.read_file("missing"), FileNotFoundError, "ENOENT", "open", "missing"),
        (lambda: fs.read_file("."), IsADirectoryError, "EISDIR", "read", "."),
        (lambda: fs.write_file(".", "", flag="wx"), FileExistsError, "EEXIST", "open", "."),
        (lambda: fs.write_file("/dev/full", "x"), OSError, "ENOSPC", "write", "/dev/full"),
    ],
)
async def test_failures(scheduling, call, kind, code, syscall, path):
    with pytest.raises(kind) as caught:
        await call()
    assert (caught.value.code, caught.value.syscall, caught.value.filename) == (code, syscall, path)


async def test_a_signal_stops_a_read_that_has_no_end():
    os.mkfifo("fifo")
    controller = node.AbortController()
    reading = fs.read_file("fifo", signal=controller.signal)
    async with await fs.open("fifo", "w") as writer:
        controller.abort()
        fs.write(writer, b"x", lambda err: None)
        with pytest.raises(node.AbortError):
            await reading


async def test_an_aborted_signal_leaves_the_file_alone():
    with pytest.raises(node.AbortError):
        await fs.write_file("a", "x", signal=node.AbortSignal.abort())
    await fs.write_file("b", "x", signal=node.AbortController().signal)
    assert os.listdir() == ["b"]


def test_writes_are_finished_at_exit(run_script, scheduling):
    result = run_script(f"""
        from pynodeloop import fs, process, threadpool
        threadpool.configure(scheduling={scheduling!r})
        for number in range(50):
            fs.write_file(f"out{{number}}", bytes(100_000))
        process.exit(3)
    """)
    assert (result.returncode, result.stderr) == (3, "")
    assert [path.stat().st_size for path in Path().glob("out*")] == [100_000] * 50


@pytest.mark.parametrize(
    "call",
    [
        "fs.write_file('/dev/full', 'x')",
        "fs.append_file('/dev/full', 'x'); time.sleep(0.05)",  # it fails first, and is not heard
        "fs.write(os.open('/dev/full', os.O_WRONLY), 'x')",
        "fs.copy_file(__file__, '/dev/full')",
    ],
)
@pytest.mark.parametrize(("asked", "status"), [(0, 1), (3, 3)])
def test_a_write_that_fails_at_exit_is_told_of(run_script, call, asked, status):
    result = run_script(f"""
        import os, time
        from pynodeloop import fs, process
        fs.unlink("missing")
        {call}
        process.exit({asked})
    """)
    [line] = result.stderr.splitlines()
    assert line.endswith("was lost: No space left on device")
    assert result.returncode == status


def test_many_reads_at_once_need_few_descriptors(run_script):
    Path("small").write_bytes(bytes(10))
    Path("large").write_bytes(bytes(300 * KIB))
    result = run_script("""
        import resource
        from pynodeloop import Promise, fs
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        reads = [fs.read_file(name).then(len) for name in ["small", "large"] * 300]
        Promise.all(reads).then(sum).then(print)
    """)
    assert result.stdout == f"{300 * (10 + 300 * KIB)}\n", result.stderr
