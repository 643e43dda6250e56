"""The disk fills up part of the way through a write."""

import contextlib
import errno
import os
import resource
import sys
from pathlib import Path

import pytest
from fault_programs import HOST, LARGE

import pynodeloop as node
from pynodeloop import express, fs, http, stream, zlib


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    """An import would save its bytecode cut short, and break every later one."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@contextlib.contextmanager
def room_for(size):
    """Python ignores SIGXFSZ, so a write past the limit is cut short and the next gives EFBIG."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


async def by_handle():
    async with await fs.open("out", "w") as file:
        await file.write_file(LARGE)


async def by_small_writes():
    sink = fs.create_write_stream("out")
    for start in range(0, len(LARGE), 1000):
        sink.write(LARGE[start : start + 1000])
    await stream.finished(sink.end())


async def by_unpacking():
    source = stream.Readable.from_([await zlib.gzip(LARGE)])
    await stream.pipeline(source, zlib.create_gunzip(), fs.create_write_stream("out"))


WRITERS = {
    "write_file": lambda: fs.write_file("out", LARGE),
    "append_file": lambda: fs.append_file("out", LARGE),
    "copy_file": lambda: fs.copy_file("in", "out"),
    "cp": lambda: fs.cp("in", "out"),
    "pipeline": lambda: stream.pipeline(fs.create_read_stream("in"), fs.create_write_stream("out")),
    "handle": by_handle,
    "small_writes": by_small_writes,
    "unpacking": by_unpacking,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_write_that_is_cut_short_is_an_error_and_works_once_there_is_room(name):
    Path("in").write_bytes(LARGE)
    for size in (0, 1, 65_536, 100_000, len(LARGE) - 1):
        with room_for(size), pytest.raises(OSError, match="File too large") as failure:
            node.run(WRITERS[name]())
        assert (failure.value.errno, failure.value.code) == (errno.EFBIG, "EFBIG")
        Path("out").unlink(missing_ok=True)
    with room_for(len(LARGE)):
        node.run(WRITERS[name]())
    assert Path("out").read_bytes() == LARGE


def test_an_upload_that_does_not_fit_fails_and_leaves_no_file():
    app, errors = express.App(), []
    app.post("/", express.multipart("uploads").single("a"), lambda req, res: res.send("stored"))
    app.use(lambda error, req, res, next: (errors.append(error), res.send_status(507)))
    head = b'--x\r\nContent-Disposition: form-data; name="a"; filename="a"\r\n\r\n'

    async def upload():
        async with app.listen(0, HOST) as server:
            response = await node.fetch(
                f"http://{HOST}:{server.address().port}/",
                method="POST",
                headers={"Content-Type": "multipart/form-data; boundary=x"},
                body=head + LARGE + b"\r\n--x--\r\n",
            )
            await response.bytes()
            http.global_agent.destroy()
            return response.status

    for size in (0, 100_000, len(LARGE) - 1):
        with room_for(size):
            assert node.run(upload()) == 507
        assert (errors.pop().code, os.listdir("uploads")) == ("EFBIG", [])
    assert node.run(upload()) == 200


def test_servers_whose_log_is_on_a_full_disk_go_on(run_script):
    with open("/dev/full", "w") as full:
        result = run_script(
            """
            import os
            import pynodeloop as node
            from pynodeloop import asgi, express, http

            async def application(scope, receive, send):
                await send({"type": "http.response.start", "status": int(scope["path"][1:])})
                await send({"type": "http.response.body"})

            def answer(req, res):
                res.write_head(int(req.url[1:])).end()

            async def main():
                statuses = []
                for server in (
                    asgi.Server(application, host="127.0.0.1", port=0, lifespan="off"),
                    http.create_server(answer).listen(0, "127.0.0.1"),
                    express.App().use(answer).listen(0, "127.0.0.1"),
                ):
                    async with server:
                        for path in ("201", "fail", "202"):
                            url = f"http://127.0.0.1:{server.address().port}/{path}"
                            statuses.append((response := await node.fetch(url)).status)
                            await response.bytes()
                        http.global_agent.destroy()
                with open("statuses", "w") as file:
                    print(*statuses, file=file)

            node.run(main())
            """,
            capture_output=False,
            stdout=full,
            stderr=full,
        )
    assert Path("statuses").read_text().split() == ["201", "500", "202"] * 3, result
