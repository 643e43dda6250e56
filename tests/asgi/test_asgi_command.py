"""`pynodeloop serve` and `asgi.serve`, as processes."""

import asyncio
import concurrent.futures
import contextlib
import json
import os
import re
import signal
import socket
import threading

import pytest
from asgi_support import Program, body, serving, start, write
from on_the_loop import on_loop
from raw_http import Client, request
from websockets.asyncio.client import connect

from pynodeloop import asgi
from pynodeloop.asgi._app import read_env_file

APP = """
    import asyncio, os, time

    WORD = "first"
    websocket_ended = asyncio.Event()

    async def app(scope, receive, send):
        if scope["type"] == "lifespan":
            for _ in range(2):
                stage = (await receive())["type"]
                print(stage, flush=True)
                await send({"type": f"{stage}.{os.environ.get('OUTCOME', 'complete')}"})
            return
        if scope["type"] == "websocket":
            await send({"type": "websocket.accept"})
            while (await receive())["type"] != "websocket.disconnect":
                pass
            websocket_ended.set()
            return
        if scope["path"] == "/slow":
            print("slow request", flush=True)
            await websocket_ended.wait()
        if scope["path"] == "/block":
            await asyncio.sleep(0)
            time.sleep(0.4)
        await send({"type": "http.response.start", "status": 200})
        while scope["path"] == "/events":
            await send({"type": "http.response.body", "body": b"tick", "more_body": True})
            await asyncio.sleep(0.05)
        text = f"{os.environ.get('WORD', WORD)} {os.getpid()}"
        await send({"type": "http.response.body", "body": text.encode()})
"""


@pytest.fixture
def launch(tmp_path):
    write(tmp_path / "main.py", APP)
    programs = []

    def launch(*arguments, **options):
        programs.append(Program(tmp_path, *arguments, **options))
        return programs[-1]

    yield launch
    for program in programs:
        program.end()


@pytest.fixture
def serve(launch):
    def serve(*flags, app="main:app", **options):
        return launch("-m", "pynodeloop", "serve", app, "--port", "0", *flags, **options)

    return serve


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_log_has_uvicorns_format(serve, number):
    program = serve("--loop", "uvloop", "--stall-threshold", "0").ready()
    program.get("/a?b")
    program.expect("GET")
    status, output = program.end(number)
    assert status == 0
    assert re.sub(r"(?<=1:)\d+|(?<=\[)\d+", "N", output).splitlines() == [
        "INFO:     --loop uvloop has no effect: the loop is pynodeloop's",
        "INFO:     Started server process [N]",
        "INFO:     Waiting for application startup.",
        "lifespan.startup",
        "INFO:     Application startup complete.",
        "INFO:     pynodeloop running on http://127.0.0.1:N (Press CTRL+C to quit)",
        'INFO:     127.0.0.1:N - "GET /a?b HTTP/1.1" 200 OK',
        "INFO:     Shutting down",
        "INFO:     Waiting for application shutdown.",
        "lifespan.shutdown",
        "INFO:     Application shutdown complete.",
        "INFO:     Finished server process [N]",
    ]


def test_a_stall_is_logged_with_its_route_and_line(serve):
    program = serve().ready()
    program.get("/block")
    line = APP.splitlines().index("            time.sleep(0.4)") + 1
    program.expect(rf"WARNING: .* stalled .*main\.py:{line}, while serving GET /block")


def test_a_filter_that_the_app_adds_applies_to_the_access_log(serve, tmp_path):
    write(
        tmp_path / "quiet.py",
        """
        import logging
        from main import app
        logging.getLogger("uvicorn.access").addFilter(lambda record: record.args[2] != "/health")
        """,
    )
    program = serve(app="quiet:app").ready()
    program.get("/health")
    program.get("/other")
    assert re.findall(r'"GET (\S+) HTTP/1.1" 200 OK', program.end()[1]) == ["/other"]


FORMAT = "mine %(levelprefix)s %(request_line)s %(status_code)s"
MAPPING = {
    "version": 1,
    "formatters": {"a": {"()": "uvicorn.logging.AccessFormatter", "fmt": FORMAT}},
    "handlers": {
        "a": {"class": "logging.StreamHandler", "formatter": "a"},
        "b": {"class": "logging.StreamHandler"},
    },
    "root": {"handlers": ["b"], "level": "INFO"},
    "loggers": {"uvicorn.access": {"handlers": ["a"], "propagate": False}},
}
INI = f"""
[loggers]
keys=root,access
[handlers]
keys=a,b
[formatters]
keys=a
[logger_root]
level=INFO
handlers=b
[logger_access]
qualname=uvicorn.access
handlers=a
propagate=0
[handler_a]
class=StreamHandler
formatter=a
[handler_b]
class=StreamHandler
[formatter_a]
class=uvicorn.logging.AccessFormatter
format={FORMAT}
"""


@pytest.mark.parametrize("name", ["log.json", "log.YAML", "log.ini"])
def test_a_log_configuration_for_uvicorn_works(serve, tmp_path, name):
    text = INI if name.endswith("ini") else json.dumps(MAPPING, indent=1)
    (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    program = serve("--log-config", name).ready()
    program.get()
    program.expect("^mine INFO:     GET / HTTP/1.1 200 OK$")


@pytest.mark.parametrize(
    ("app", "flags", "status", "complaint"),
    [
        ("main:app", ["--http2"], 2, "--http2"),
        ("main:app", ["--env-file", "none"], 2, "'none' does not exist"),
        ("main:app", ["--log-config", "main.py"], 1, "cannot use the log configuration main.py"),
        ("main.py:app", [], 3, "without .py"),
        ("main:other", [], 3, "no attribute 'other'"),
        ("main:WORD", [], 1, "no ASGI 3 app"),
        ("broken:app", [], 1, r'broken.py", line 1.*No module named \'absent\''),
        ("broken:app", ["--workers", "2"], 3, r'broken.py", line 1.*a worker exited'),
    ],
)
def test_a_failure_to_start_names_its_cause(serve, tmp_path, app, flags, status, complaint):
    write(tmp_path / "broken.py", "import absent")
    outcome = serve(*flags, app=app).end(None)
    assert outcome[0] == status
    assert re.search(complaint, outcome[1], re.S)


def test_a_failed_start_up_ends_the_server(serve):
    status, output = serve(env={"OUTCOME": "failed"}).end(None)
    assert (status, "running on" in output) == (3, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file_as_people_save_it(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("GIVEN", "outside")
    text = 'A=é\n\n# note\nexport B = "two\nlines" # note\nGIVEN=inside\nC=${GIVEN}\n'
    (tmp_path / "env").write_text(text, encoding=encoding, newline="\r\n")
    assert read_env_file(tmp_path / "env") == {"A": "é", "B": "two\nlines", "C": "outside"}


@pytest.mark.parametrize("content", [b"A=1\n\nB two\n", b"A=1\n\nB=\xe9\n", b'A=1\n\nB="2\n'])
def test_an_env_file_that_cannot_be_read_names_the_line(tmp_path, content):
    (tmp_path / "env").write_bytes(content)
    with pytest.raises(asgi.SetupError, match="line 3"):
        read_env_file(tmp_path / "env")


@on_loop
async def test_sigterm_with_every_kind_of_connection_open(serve):
    program = serve("--timeout-graceful-shutdown", "2").ready()
    idle, slow, stream = clients = [Client(("127.0.0.1", program.port)) for _ in range(3)]
    await idle.ask(request())
    await stream.send(request("/events"))
    await stream.head()
    async with connect(f"ws://127.0.0.1:{program.port}", proxy=None) as websocket:
        await slow.send(request("/slow"))
        program.expect("slow request")
        program.process.terminate()
        await websocket.wait_closed()
    assert websocket.close_code == 1012
    assert (await slow.response()).get("connection") == "close"
    assert await idle.rest() == b""
    assert not (await stream.rest()).endswith(b"0\r\n\r\n")
    for client in clients:
        client.close()
    status, output = await asyncio.to_thread(program.end, None)
    assert (status, "lifespan.shutdown" in output, "Traceback" in output) == (0, True, False)


def test_sighup_loses_no_request_and_survives_broken_code(serve, tmp_path):
    write(tmp_path / "env", "WEB_CONCURRENCY=2\nWORD=old")
    program = serve("--env-file", "env", "--no-access-log").ready()
    done = threading.Event()

    def load():
        words = set()
        while not done.wait(0.002):
            words.add(program.get().split()[0])
        return words | {program.get().split()[0]}

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        words = pool.submit(load)
        try:
            write(tmp_path / "main.py", "syntax error")
            program.process.send_signal(signal.SIGHUP)
            program.expect("The workers go on")
            write(tmp_path / "main.py", APP)
            write(tmp_path / "env", "WORD=new")
            program.process.send_signal(signal.SIGHUP)
            program.expect("Reloaded the workers")
        finally:
            done.set()
    assert words.result() == {"old", "new"}
    status, output = program.end()
    assert (status, output.count("lifespan.startup"), output.count("lifespan.shutdown")) == (
        0,
        4,
        4,
    )


def test_sighup_does_not_end_a_service_without_workers(serve):
    program = serve(start_new_session=True).ready()
    program.process.send_signal(signal.SIGHUP)
    program.expect("Ignoring SIGHUP.*--workers")
    assert program.get().startswith("first")


def test_sighup_stays_ignored_under_nohup(launch):
    source = "import signal; from pynodeloop import asgi; signal.signal(1, signal.SIG_IGN)"
    program = launch("-c", f"{source}; asgi.serve('main:app', port=0)").ready()
    program.process.send_signal(signal.SIGHUP)
    assert program.get().startswith("first")
    assert "SIGHUP" not in program.end()[1]


def test_the_end_of_its_terminal_stops_a_server_gracefully(launch):
    outer, inner = os.openpty()
    source = f"""if True:
        import fcntl, termios
        from pynodeloop import asgi
        fcntl.ioctl({inner}, termios.TIOCSCTTY, 0)
        asgi.serve("main:app", port=0)
    """
    with open(outer), open(inner):
        program = launch("-c", source, start_new_session=True, pass_fds=[inner]).ready()
    status, output = program.end(None)
    assert status == 0
    assert "lifespan.shutdown" in output


@on_loop
async def test_an_inherited_unix_socket_is_trusted_by_its_path(tmp_path):
    async def app(scope, receive, send):
        await send(start())
        await send(body(repr((scope["server"], scope["client"])).encode()))

    path = str(tmp_path / "socket")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        async with serving(app, fd=os.dup(listener.fileno()), forwarded_allow_ips=path):
            with contextlib.closing(Client(path, socket.AF_UNIX)) as client:
                response = await client.ask(request("/", "X-Forwarded-For: 192.0.2.1"))
    assert response.body.decode() == repr(((path, None), ("192.0.2.1", 0)))


@pytest.mark.limit("pynodeloop serve: a process's requests")
def test_a_process_ends_at_its_limit_of_requests(serve):
    program = serve("--limit-max-requests", "2").ready()
    assert program.get() == program.get()
    assert program.end(None)[0] == 0


def test_a_worker_is_replaced_at_its_limit_of_requests(serve):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = "--workers", "1", "--limit-max-requests", "2", "--fd", str(listener.fileno())
        program = serve(*flags, pass_fds=[listener.fileno()]).ready()
        assert program.port == listener.getsockname()[1]
    first = program.get()
    assert program.get() == first
    program.expect("Finished server process")
    assert program.get() != first


def test_reload_follows_changes_and_outlasts_a_mistake(serve, tmp_path):
    program = serve("--reload", "--reload-delay", "0.05").ready()
    write(tmp_path / "main.py", "syntax error")
    program.expect("waiting for a change")
    write(tmp_path / "main.py", APP.replace("first", "second"))
    assert program.get().startswith("second")
    assert program.end(signal.SIGINT)[0] == 0


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]])
@on_loop
async def test_a_unix_socket_replaces_a_stale_one(serve, tmp_path, flags):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(tmp_path / "socket"))
    program = serve("--uds", "socket", *flags)
    program.expect("running on unix socket")
    client = Client(str(tmp_path / "socket"), socket.AF_UNIX)
    assert (await client.ask(request())).status == 200
    client.close()
    assert program.end()[0] == 0
    assert not os.path.exists(tmp_path / "socket")


@pytest.mark.parametrize("arguments", ["app", "'__main__:app', workers=2"])
def test_serve_returns_after_an_interrupt(launch, tmp_path, arguments):
    source = f"""
        from main import app
        from pynodeloop import asgi
        if __name__ == "__main__":
            asgi.serve({arguments}, port=0)
            print("returned")
    """
    write(tmp_path / "script.py", source)
    program = launch("script.py").ready()
    assert program.get().startswith("first")
    status, output = program.end(signal.SIGINT)
    assert (status, output.splitlines()[-1]) == (0, "returned")
