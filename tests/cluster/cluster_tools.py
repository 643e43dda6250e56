"""Programs and clients for the cluster's tests."""

import contextlib
import http.client
import os
import subprocess
import sys
import textwrap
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
