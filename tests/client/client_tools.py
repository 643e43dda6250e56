"""A server that sends exactly the bytes it is given, and ways to wait for a request."""

import asyncio
import contextlib
import json
import re
import socket
import struct

from pynodeloop.events import once

CLOSE, RESET, SILENCE = "close", "reset", "silence"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
HALF = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nabc"


def reply(body=b"", *fields, status="200 OK"):
    lines = [f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *fields, "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


def redirect(location, status=302):
    return reply(b"moved", f"Location: {location}", status=f"{status} Moved")


class Mock:
    """Gives each request, on whatever connection, the next reply; the last is repeated.

    A reply is a step or a list of steps: bytes, CLOSE, RESET, SILENCE or an event to wait for.
    """

    def __init__(self, *replies, reads_bodies=True, ssl=None):
        self.replies, self.reads_bodies, self.ssl = list(replies), reads_bodies, ssl
        self.requests, self.writers, self.tasks = [], [], []

    @property
    def connections(self):
        return len(self.tasks)

    async def all_closed(self):
        await asyncio.wait(self.tasks)

    async def __aenter__(self):
        self.server = await asyncio.start_server(self.talk, "127.0.0.1", 0, ssl=self.ssl)
        self.port = self.server.sockets[0].getsockname()[1]
        self.url = f"{'https' if self.ssl else 'http'}://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *exception):
        self.server.close()
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks)

    async def read_request(self, reader):
        head = await reader.readuntil(b"\r\n\r\n")
        if self.reads_bodies and b"chunked" in head:
            return head + await reader.readuntil(b"0\r\n\r\n")
        length = self.reads_bodies and re.search(rb"Content-Length: (\d+)", head)
        return head + await reader.readexactly(int(length[1]) if length else 0)

    async def talk(self, reader, writer):
        self.tasks.append(asyncio.current_task())
        self.writers.append(writer)
        endings = asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError
        with contextlib.suppress(*endings):
            while True:
                self.requests.append(await self.read_request(reader))
                steps = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
                if not await self.perform(steps if isinstance(steps, list) else [steps], writer):
                    break
        writer.transport.abort()

    async def perform(self, steps, writer):
        for step in steps:
            if isinstance(step, bytes):
                writer.write(step)
                await writer.drain()
                await asyncio.sleep(0)
            elif isinstance(step, asyncio.Event):
                await step.wait()
            elif step == RESET:
                linger = struct.pack("ii", 1, 0)
                writer.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, linger
                )
        return CLOSE not in steps and RESET not in steps


async def read_all(stream):
    return b"".join([chunk async for chunk in stream])


async def response_to(request):
    [response] = await once(request, "response")
    return response


async def body_of(request):
    return await read_all(await response_to(request))


def failure_of(emitter):
    """Listens at once: a coroutine might start after the error."""
    return once(emitter, "error").then(lambda arguments: arguments[0])


async def describe(req, res):
    """A handler that answers with what it was sent."""
    body = (await read_all(req)).decode()
    res.end(
        json.dumps({"method": req.method, "url": req.url, "headers": req.headers, "body": body})
    )


def echo(req, res):
    req.pipe(res)
