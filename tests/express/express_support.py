"""Real clients for an app under test."""

import asyncio
import http.client
from contextlib import closing
from types import SimpleNamespace

import pynodeloop as node


def request(port, line, headers=None, body=None):
    """`line` is a path, or a method and a path."""
    method, _, path = line.rpartition(" ")
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request(method or "GET", path, body, headers or {})
        response = connection.getresponse()
        data = response.read()
    text = data.decode(errors="replace")
    return SimpleNamespace(status=response.status, headers=response.headers, body=data, text=text)


def serve(app, client):
    """Serves the app while `client(port)` runs on a thread, and returns its result."""

    async def main():
        server = await app.listen(0, "127.0.0.1")
        try:
            return await asyncio.to_thread(client, server.address().port)
        finally:
            await server.close()

    return node.run(main())


def ask(app, line="/", headers=None, body=None):
    return serve(app, lambda port: request(port, line, headers, body))
