"""Programs and clients for the cluster's tests."""

import contextlib
import http.client
import os
import subprocess
import sys
import textwrap

from waiting import PATIENCE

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
