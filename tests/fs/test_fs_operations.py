import gc
import inspect
import os
import socket
import sys
import threading
import weakref
from datetime import UTC, datetime
from pathlib import Path

import pytest

import pynodeloop as node
from pynodeloop import fs, stream

TYPES = ["file", "directory", "symbolic_link", "fifo", "socket", "character_device", "block_device"]


def types_of(entry):
    return [name for name in TYPES if getattr(entry, f"is_{name}")()]


def make_tree(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(path.name))


async def test_stats_agree_with_the_system(scheduling):
    make_tree("a")
    os.utime("a", ns=(1_500_000_123, 2_250_000_000))
    os.symlink("a", "link")
    async with await fs.open("a") as file:
        pairs = [
            (await fs.lstat("link"), os.lstat("link")),
            (await fs.stat("/dev/null"), os.stat("/dev/null")),
            (await fs.stat("link"), os.stat("a")),
            (await fs.fstat(file.fd), os.stat("a")),
        ]
    fields = "dev ino mode nlink uid gid rdev size blksize blocks mtime_ns ctime_ns"
    for ours, theirs in pairs:
        for name in fields.split():
            assert getattr(ours, name) == getattr(theirs, f"st_{name}"), name
    kinds = [types_of(ours) for ours, _ in pairs]
    assert kinds == [["symbolic_link"], ["character_device"], ["file"], ["file"]]
    assert (ours.atime_ns, ours.mtime_ms) == (1_500_000_123, 2250)
    assert ours.mtime == datetime(1970, 1, 1, 0, 0, 2, 250_000, UTC)
    assert "size=1" in repr(ours)


async def test_cached_operations_skip_the_pool(pool_jobs):
    make_tree("abc")
    assert (await fs.stat("abc")).size == 3
    async with await fs.open("abc") as file:
        assert os.get_blocking(file.fd)
        assert not os.get_inheritable(file.fd)
        assert [(await file.read()).buffer for _ in range(2)] == [b"abc", b""]
    assert pool_jobs() == 0
    await fs.stat("/proc/version")
    await fs.stat("/proc/version")
    assert pool_jobs() == 2


@pytest.mark.parametrize("root", ["top", "top/", b"top"])
async def test_readdir(scheduling, root):
    make_tree("top/b/y/z", "top/b/x", "top/a", os.fsdecode(b"top/\xff"))
    os.symlink(".", "top/loop")
    like = os.fsencode if isinstance(root, bytes) else os.fsdecode
    names = [b"a", b"b", b"loop", b"\xff"]
    assert await fs.readdir(root) == [like(name) for name in names]
    names += [b"b/x", b"b/y", b"b/y/z"]
    assert await fs.readdir(root, recursive=True) == [like(name) for name in names]
    entries = await fs.readdir(root, with_file_types=True, recursive=True)
    paths = [os.path.join(entry.parent_path, entry.name) for entry in entries]
    assert paths == [like(b"top/" + name) for name in names]


async def test_the_types_of_entries():
    assert await fs.readdir(".", recursive=True) == []
    os.mkdir("directory")
    os.mkfifo("fifo")
    make_tree("file")
    os.symlink("missing", "symbolic_link")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    entries = await fs.readdir(".", with_file_types=True)
    assert [types_of(entry) for entry in entries] == [[name] for name in sorted(os.listdir())]


async def test_mkdir(scheduling):
    assert await fs.mkdir("a", "700") is None
    assert os.stat("a").st_mode & 0o777 == 0o700
    assert await fs.mkdir("a/b//c/d/", recursive=True) == "a/b"
    assert await fs.mkdir("a/b/c/d", recursive=True) is None
    await node.Promise.all([fs.mkdir(f"x/y/z/{n}", recursive=True) for n in range(20)])
    assert len(os.listdir("x/y/z")) == 20


async def test_mkdtemp():
    first, second = await fs.mkdtemp("tmp-"), await fs.mkdtemp(Path("tmp-"))
    assert sorted(os.listdir()) == sorted({first, second})
    assert (first[:4], len(first), os.stat(first).st_mode & 0o777) == ("tmp-", 10, 0o700)


async def test_rm_never_follows_a_link(scheduling):
    make_tree("keep/file", "tree/a/b/file", "file", *(f"tree/many/{n}" for n in range(2000)))
    for link in ("tree/a/link", "link", "slashed"):
        os.symlink(os.path.abspath("keep"), link)
    for path in ("tree", "link", "slashed/", "missing"):
        await fs.rm(path, recursive=True, force=True)
    await fs.rm("file")
    assert await fs.readdir(".", recursive=True) == ["keep", "keep/file"]


async def test_rm_goes_deeper_than_a_path_can():
    top = os.getcwd()
    for _ in range(100):
        os.mkdir("d" * 100)
        os.chdir("d" * 100)
    os.chdir(top)
    await fs.rm("d" * 100, recursive=True)
    assert os.listdir() == []


def test_rm_names_the_entry_that_it_cannot_remove(run_script):
    make_tree("top/inner/locked/file")
    for path, mode in [
        (".", 0o777),
        ("top", 0o777),
        ("top/inner", 0o777),
        ("top/inner/locked", 0o555),
    ]:
        os.chmod(path, mode)
    result = run_script("""
        import os
        from pynodeloop import fs
        if os.getuid() == 0:
            os.setuid(65534)
        fs.rm("top", lambda err: print(err.code, err.filename), recursive=True, force=True)
    """)
    os.chmod("top/inner/locked", 0o755)
    assert result.stdout == "EACCES top/inner/locked/file\n", result.stderr


async def test_copy_file(scheduling):
    data = os.urandom(700_000)
    Path("a").write_bytes(data)
    os.chmod("a", 0o640)
    Path("b").write_bytes(bytes(900_000))
    await fs.copy_file("a", "b")
    await fs.copy_file("b", "c", fs.constants.COPYFILE_FICLONE | fs.constants.COPYFILE_EXCL)
    await fs.copy_file("c", "./c")
    with pytest.raises(IsADirectoryError):
        await fs.copy_file(".", "c")
    assert (Path("c").read_bytes(), os.stat("c").st_mode & 0o777) == (data, 0o640)
    await fs.copy_file("/proc/version", "d")
    assert Path("d").read_bytes() == Path("/proc/version").read_bytes()


def test_a_copy_that_fails_is_removed(run_script):
    Path("a").write_bytes(bytes(100_000))
    result = run_script("""
        import resource
        from pynodeloop import fs
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        fs.copy_file("a", "b", lambda error: print(error.code))
    """)
    assert (result.stdout, Path("b").exists()) == ("EFBIG\n", False)


async def test_names_and_links(scheduling):
    make_tree("a")
    await fs.rename("a", "b")
    await fs.link("b", "hard")
    await fs.symlink("hard", "soft")
    await fs.unlink("b")
    assert (await fs.readlink("soft"), await fs.readlink(b"soft")) == ("hard", b"hard")
    assert await fs.realpath("soft") == os.path.realpath("hard")
    await fs.mkdir("d")
    await fs.rmdir("d")
    assert sorted(os.listdir()) == ["hard", "soft"]


async def test_attributes(scheduling):
    make_tree("a")
    os.symlink("a", "link")
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    await fs.chmod("link", 0o750)
    await fs.access("a", fs.constants.R_OK | fs.constants.X_OK)
    await fs.chown("link", owner[0], -1)
    await fs.lchown("link", -1, owner[1])
    await fs.truncate("a", 5)
    await fs.utimes("link", -1.25, datetime(2020, 1, 1, 0, 0, 0, 1, UTC))
    await fs.lutimes("link", 1, 2)
    file, link = os.stat("a"), os.lstat("link")
    assert (file.st_mode & 0o777, file.st_size, file.st_uid, link.st_gid) == (0o750, 5, *owner)
    assert (file.st_atime, file.st_mtime_ns, link.st_mtime) == (-1.25, 1577836800_000001000, 2)


@pytest.mark.parametrize(
    ("name", "args", "code", "syscall"),
    [
        ("stat", ["missing"], "ENOENT", "stat"),
        ("lstat", [""], "ENOENT", "lstat"),
        ("open", ["missing"], "ENOENT", "open"),
        ("access", ["d/file", os.X_OK], "EACCES", "access"),
        ("readdir", ["d/file"], "ENOTDIR", "scandir"),
        ("readdir", [""], "ENOENT", "scandir"),
        ("readlink", ["d"], "EINVAL", "readlink"),
        ("realpath", ["missing"], "ENOENT", "realpath"),
        ("mkdir", ["d"], "EEXIST", "mkdir"),
        ("mkdir", ["d/file", 0o777, True], "EEXIST", "mkdir"),
        ("mkdir", ["d/file/x/y", 0o777, True], "ENOTDIR", "mkdir"),
        ("mkdir", ["", 0o777, True], "ENOENT", "mkdir"),
        ("mkdtemp", ["missing/"], "ENOENT", "mkdtemp"),
        ("rm", ["missing"], "ENOENT", "lstat"),
        ("rm", ["d"], "EISDIR", "rm"),
        ("rm", ["d/..", True, True], "EINVAL", "rm"),
        ("rm", ["d/./", True, True], "EINVAL", "rm"),
        ("rmdir", ["d"], "ENOTEMPTY", "rmdir"),
        ("rename", ["missing", "other"], "ENOENT", "rename"),
        ("copy_file", ["d/file", "d/file", 1], "EEXIST", "copyfile"),
        ("copy_file", ["d/file", "/dev/full"], "ENOSPC", "copyfile"),
    ],
)
async def test_an_error_names_its_cause(scheduling, name, args, code, syscall):
    make_tree("d/file")
    with pytest.raises(OSError, match=args[0] or None) as caught:
        await getattr(fs, name)(*args)
    error = caught.value
    assert (error.code, error.syscall, error.filename) == (code, syscall, args[0])
    assert error.filename2 == (args[1] if name in ("rename", "copy_file") else None)
    assert os.listdir("d") == ["file"]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: fs.stat(), TypeError, "'path'"),
        (lambda: fs.stat(print), TypeError, "'path'"),
        (lambda: fs.stat(None), TypeError, "path must be"),
        (lambda: fs.stat("a\0b"), ValueError, "null byte"),
        (lambda: fs.stat("a", 1), TypeError, "callback must be"),
        (lambda: fs.stat("a", *range(20), print), TypeError, "at most"),
        (lambda: fs.stat("a", lambda a, b, c: None), TypeError, r"\(err, value\)"),
        (lambda: fs.read_file("a", print, callback=print), TypeError, "two callbacks"),
        (lambda: fs.read_file("a", "nonsense"), ValueError, "encoding"),
        (lambda: fs.read_file("a", signal=1), TypeError, "signal"),
        (lambda: fs.read_file("a", other=1), TypeError, "other"),
        (lambda: fs.write_file("a", 1), TypeError, "data must be"),
        (lambda: fs.write_file(True, "x"), TypeError, "path must be"),
        (lambda: fs.open("a", "rb"), ValueError, "flags must be"),
        (lambda: fs.close(-1), ValueError, "fd must be"),
        (lambda: fs.chmod("a", "9"), ValueError, "mode must be"),
        (lambda: fs.chown("a", 2**64, 0), ValueError, "uid must be"),
        (lambda: fs.utimes("a", 0, float("nan")), ValueError, "mtime must be"),
        (lambda: fs.rm("a", recursive="no"), TypeError, "recursive must be"),
        (lambda: fs.read(0, b"x"), TypeError, "writable"),
        (lambda: fs.read(0, 10), TypeError, "writable"),
        (lambda: fs.read(0, bytearray(4), 2, 3), ValueError, "within the 4 bytes"),
        (lambda: fs.read(0, memoryview(bytearray(4))[::2]), TypeError, "contiguous"),
        (lambda: fs.write(1, "text", 5), TypeError, "position"),
    ],
)
def test_a_bad_argument_raises_at_the_call(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_every_function_takes_the_parameters_that_its_signature_names():
    functions = [f for f in map(vars(fs).get, fs.__all__) if inspect.isbuiltin(f)]
    assert len(functions) > 30
    for function in functions:
        with pytest.raises(TypeError, match="callback must be"):
            function(**dict.fromkeys(inspect.signature(function).parameters, 0))


def test_descriptors_by_callback(scheduling):
    seen, buffer = [], bytearray(b"......")

    def note(*args):
        seen.append(args)

    fs.open("a", "w+", note)
    node.run()
    fd = seen.pop()[1]
    for start in (
        lambda: fs.write(fd, b"-abcd-", 1, 4, note),
        lambda: fs.write(fd, "é", note, position=1),
        lambda: fs.read(fd, buffer, 1, 5, 0, note),
        lambda: fs.close(fd, note),
    ):
        start()
        node.run()
    assert seen == [(None, 4, b"-abcd-"), (None, 2, "é"), (None, 4, ".aéd.".encode()), (None,)]
    assert seen[2][2] is buffer
    fs.read(fd, buffer, lambda err: note(err.code, buffer.clear()))
    node.run()
    assert seen[-1] == ("EBADF", None)


async def test_file_handle(scheduling):
    async with await fs.open("a", "w+") as file:
        assert (await file.write("hello")).bytes_written == 5
        await file.write_file(b" world")
        await file.truncate(9)
        await file.chmod(0o600)
        await file.chown(-1, -1)
        assert await file.read(length=99, position=6) == (3, b"wor")
        await file.utimes(1, 2)
        await node.Promise.all([file.sync(), file.datasync()])
        stats = await file.stat()
    assert (stats.size, stats.mode & 0o777, stats.mtime_ms) == (9, 0o600, 2000)
    with await fs.open("a") as file:
        await file.read(bytearray(6))
        assert await file.read_file("utf8") == "wor"
        with pytest.raises(OSError, match="'a'"):
            await file.write("x")
    assert file.fd == -1
    with pytest.raises(OSError, match="Bad file descriptor: 'a'"):
        file.stat()
    await file.close()


async def test_close_waits_for_operations_in_flight(open_files):
    os.mkfifo("fifo")
    file = await fs.open("fifo", "r+")
    order = []
    reading = file.read().then(lambda result: order.append(result.buffer))
    closing = file.close().then(lambda: order.append("closed"))
    await fs.mkdir("meanwhile")
    assert (order, len(open_files())) == ([], 1)
    await fs.write_file("fifo", "late")
    await node.Promise.all([reading, closing])
    assert order == [b"late", "closed"]


def test_a_dropped_handle_warns_and_closes():
    async def drop():
        await fs.open("a", "w")
        await node.sleep()

    # Outside the task: on a free-threaded Python, each context has its own filters.
    with pytest.warns(ResourceWarning, match="unclosed <FileHandle 'a'"):
        node.run(drop())


async def test_a_handle_belongs_to_its_thread():
    def use():
        with pytest.raises(RuntimeError, match="thread"):
            file.stat()
        refused.append(True)

    refused = []
    async with await fs.open("a", "w") as file:
        thread = threading.Thread(target=use)
        thread.start()
        thread.join()
    assert refused


async def test_operations_leak_nothing(scheduling):
    make_tree("d/file")
    signal = node.AbortController().signal

    async def work():
        for _ in range(150):
            async with await fs.open("d/file", "r+") as file:
                await file.write(bytearray(b"ab"))
                await file.read(bytearray(2))
            await node.Promise.all_settled(
                [
                    fs.read_file("d/file", "hex", signal=signal),
                    fs.stat("d").then(lambda stats: (stats.mtime, stats.mtime_ns)),
                    fs.readdir(".", True, True),
                    fs.rename("missing", "other"),
                    fs.realpath("d"),
                ]
            )
            await stream.pipeline(fs.create_read_stream("d/file"), fs.create_write_stream("copy"))
        gc.collect()
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        return sys.getallocatedblocks()

    await work()
    before = await work()
    assert await work() - before < 100


def test_a_read_result_in_a_cycle_with_its_buffer_is_collected():
    class Page(bytearray):
        pass

    async def main():
        async with await fs.open(__file__) as file:
            page = Page(8)
            page.last_read = await file.read(page)
            return weakref.ref(page)

    page = node.run(main())
    gc.collect()
    assert page() is None
