"""Programs and clients for the cluster's tests."""

import contextlib
import http.client
import os
import sys
import textwrap

import peer_process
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


def running(script, *arguments, env=(), **options):
    command = [sys.executable, "-m", "pynodeloop", script, *arguments]
    env = {**os.environ, "PYTHONUNBUFFERED": "", **dict(env)}
    return peer_process.running(*command, env=env, **options)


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
