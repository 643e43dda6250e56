"""Small apps, and ways to run them in this process and under the command."""

import contextlib
import http.client
import os
import queue
import re
import signal
import subprocess
import sys
import textwrap
import threading

from on_the_loop import PATIENCE
from raw_http import Client

from pynodeloop import asgi


def start(status=200, headers=()):
    return {"type": "http.response.start", "status": status, "headers": headers}


def body(data=b"", more=False):
    return {"type": "http.response.body", "body": data, "more_body": more}


async def hello(scope, receive, send):
    await send(start())
    await send(body(b"hello"))


class Site:
    def __init__(self, server, stack):
        self.server, self.stack = server, stack
        self.port = getattr(server.address(), "port", None)

    def connect(self):
        client = Client(("127.0.0.1", self.port))
        self.stack.callback(client.close)
        return client

    async def ask(self, message):
        return await self.connect().ask(message)


@contextlib.asynccontextmanager
async def serving(app, **options):
    async with asgi.Server(app, **{"port": 0, "lifespan": "off", **options}) as server:
        with contextlib.ExitStack() as stack:
            yield Site(server, stack)


class Program:
    """A server in a process of its own. `lines` is what has been read of its output."""

    def __init__(self, directory, *arguments, env=None, **options):
        self.process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=directory,
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        self.lines, self._unread = [], queue.Queue()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self._unread.put(line)
        self._unread.put(None)

    def expect(self, pattern):
        while (line := self._unread.get(timeout=PATIENCE)) is not None:
            self.lines.append(line)
            if match := re.search(pattern, line):
                return match
        raise AssertionError(f"no {pattern!r} in:\n{''.join(self.lines)}")

    def ready(self):
        self.port = int(self.expect(r"running on https?://\S+:(\d+)")[1])
        return self

    def get(self, path="/"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def end(self, number=signal.SIGTERM):
        """Returns the exit status and all of the output. With None it only waits."""
        if number is not None:
            self.process.send_signal(number)
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        self._reader.join()
        while not self._unread.empty():
            self.lines.append(self._unread.get() or "")
        return self.process.returncode, "".join(self.lines)


def write(path, source):
    path.write_text(textwrap.dedent(source))
