"""Programs and clients for the cluster's tests."""

import contextlib
import http.client
import os
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

PATIENCE = 40

PID_SERVER = """
import os
from pynodeloop import http
server = http.create_server(lambda req, res: res.end(str(os.getpid()))).listen(0)
"""


def write_script(directory, source, name="app.py"):
    script = directory / name
    script.write_text(textwrap.dedent(source))
    return script


@contextlib.contextmanager
def running(script, *arguments, env=(), **options):
    command = [sys.executable, "-m", "pynodeloop", str(script), *map(str, arguments)]
    env = {**os.environ, "PYTHONUNBUFFERED": "", **dict(env)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, **options) as child:
        try:
            yield child
        finally:
            child.kill()


def connect(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.connect()
    return contextlib.closing(connection)


def ask(connection, path="/"):
    connection.request("GET", path)
    return connection.getresponse().read().decode()


def get(port, path="/"):
    with connect(port) as connection:
        return ask(connection, path)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Load:
    """Clients that never retry: half keep their connection alive, and half of each kind POST."""

    def __init__(self, port, clients=8):
        self.failures, self.answers = [], set()
        self._port, self._done = port, threading.Event()
        self._threads = [threading.Thread(target=self._run, args=[n]) for n in range(clients)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def _run(self, number):
        headers = {"Connection": "close"} if number & 1 else {}
        method, body = ("POST", b"x" * 100) if number & 2 else ("GET", None)
        with connect(self._port) as connection:
            while not self._done.wait(0.005):
                try:
                    connection.request(method, "/", body, headers)
                    self.answers.add(connection.getresponse().read().decode())
                except (OSError, http.client.HTTPException) as error:
                    self.failures.append(repr(error))
                    connection.close()
