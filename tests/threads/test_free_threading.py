"""Loops on several threads, and objects that threads share. All of it holds with a GIL too."""

import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hammering import PROGRAMS, together
from sanitizers import FREE_THREADED

import pynodeloop as node
from pynodeloop import asgi, crypto, express, fs, http, https, threadpool, zlib

ROOT = Path(__file__).parent.parent.parent
HAMMERING = Path(__file__).with_name("hammering.py")

without_gil = pytest.mark.skipif(
    not FREE_THREADED or sys.version_info < (3, 14),
    reason="needs a free-threaded Python",
)


@without_gil
def test_no_module_of_the_package_turns_the_gil_on(run_script):
    source = """
        import importlib, pkgutil, sys
        import pynodeloop

        names = [each.name for each in pkgutil.walk_packages(pynodeloop.__path__, "pynodeloop.")]
        for name in names:
            if not name.endswith((".__main__", "._tether")):  # these are programs
                importlib.import_module(name)
            if sys._is_gil_enabled():
                sys.exit(f"{name} turned the GIL on")
        print("pynodeloop.http" in names)
    """
    environment = {name: value for name, value in os.environ.items() if name != "PYTHON_GIL"}
    result = run_script(source, command=False, env=environment)
    assert (result.stdout, result.stderr) == ("True\n", "")


@without_gil
def test_threads_share_no_count_of_references_to_our_types():
    from pynodeloop import _native

    types = [each for each in vars(_native).values() if isinstance(each, type)]
    assert [each for each in [*types, express.Request] if not sys._is_immortal(each)] == []


@pytest.mark.skipif(sys.version_info < (3, 13), reason="needs the _interpreters module")
def test_a_subinterpreter_is_refused(run_script):
    source = """
        import _interpreters

        for kind in "isolated", "legacy":
            interpreter = _interpreters.create(kind)
            print(_interpreters.exec(interpreter, "import pynodeloop").type.__name__)
            _interpreters.destroy(interpreter)
    """
    assert run_script(source, command=False).stdout == "ImportError\n" * 2


@pytest.mark.parametrize("program", [each.__name__ for each in PROGRAMS])
def test_hammering(program):
    command = [sys.executable, "-X", "faulthandler", HAMMERING, program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=55)
    assert (result.returncode, result.stdout) == (0, "survived\n"), result.stderr


def test_loops_serve_one_another_from_several_threads(credentials, ca):
    app, secrets = express.App(), credentials()
    app.get("/:word", lambda request, response: response.send(request.params["word"]))

    async def asgi_app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": scope["path"][1:].encode()})

    urls, meeting = [], threading.Barrier(3)

    async def serve_and_ask():
        async with (
            http.create_server(app).listen(0, "127.0.0.1") as plain,
            https.create_server(app, **secrets).listen(0, "127.0.0.1") as secure,
            asgi.Server(asgi_app, port=0, lifespan="off") as other,
            https.Agent(ca=ca) as secure_agent,
            http.Agent() as agent,
        ):
            for scheme, server in ("http", plain), ("https", secure), ("http", other):
                urls.append(f"{scheme}://127.0.0.1:{server.address().port}")
            await asyncio.to_thread(meeting.wait, 30)
            answers = []
            for number, url in enumerate(urls * 10):
                chosen = secure_agent if url.startswith("https") else agent
                answers.append(await (await node.fetch(f"{url}/{number}", agent=chosen)).text())
            await asyncio.to_thread(meeting.wait, 30)
            return answers

    expected = [str(number) for number in range(90)]
    assert together(*[lambda: node.run(serve_and_ask())] * 3) == [expected] * 3


def test_loops_on_several_threads_share_the_pool(tmp_path):
    async def work():
        path = tmp_path / str(threading.get_ident())
        for _ in range(30):
            data = await crypto.random_bytes(5000)
            await fs.write_file(path, await zlib.gzip(data))
            assert (
                await threadpool.submit(bytes, await zlib.gunzip(await fs.read_file(path))) == data
            )
        return True

    assert together(*[lambda: node.run(work())] * 3) == [True] * 3


def test_another_thread_reads_a_request_while_its_loop_waits_for_that_thread():
    def answer(request, response):
        response.end(together(lambda: request.url + request.headers["host"][:3])[0])

    async def main():
        async with http.create_server(answer).listen(0, "127.0.0.1") as server:
            url = f"http://127.0.0.1:{server.address().port}/path"
            async with http.Agent() as agent:
                return await (await node.fetch(url, agent=agent)).text()

    assert node.run(main()) == "/path127"


def test_posting_does_not_wait_for_a_loop_that_computes(loop):
    posted, ran = [], []

    def post():
        posted.append(loop.is_running() and loop.call_soon_threadsafe(ran.append, "posted"))

    def compute():
        poster.start()
        while not posted:
            pass
        loop.call_soon(ran.append, "own")

    poster = threading.Timer(0.05, post)
    loop.call_soon(compute)
    node.run()
    poster.join()
    assert ran == ["posted", "own"]


def test_the_measurement_of_scaling_runs():
    options = ["--threads", "2", "--seconds", "0.01", "--rounds", "1", "asgi_server"]
    command = [sys.executable, "-m", "benchmarks.threads", *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=55, cwd=ROOT)
    assert result.stdout.splitlines()[-1].startswith("| asgi_server | "), result.stderr
