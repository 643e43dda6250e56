"""An HTTP client that sends exactly the bytes it is given, and reads responses strictly."""

import asyncio
import re
import socket
import struct
from dataclasses import dataclass, field

from on_the_loop import turns

MIB = 2**20
CHUNKED = "Transfer-Encoding: chunked"
CLOSE = "Connection: close"


def request(target="/hello", *fields, method="GET", version="1.1", body=b""):
    """A request's bytes. A body gets its Content-Length, unless it is said to be chunked."""
    lines = [f"{method} {target} HTTP/{version}", "Host: test", *fields]
    if body and CHUNKED not in fields:
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + body


def post(target, *fields, body=b""):
    return request(target, *fields, method="POST", body=body)


@dataclass
class Response:
    status: int
    reason: str
    fields: list
    body: bytes = b""
    trailers: list = field(default_factory=list)

    def all(self, name):
        return [value for each, value in self.fields if each.lower() == name]

    def get(self, name):
        values = self.all(name)
        assert len(values) <= 1, f"{name} is repeated"
        return values[0] if values else None


class Client:
    """Running out of input where more is needed raises EOFError."""

    def __init__(self, address, family=socket.AF_INET):
        self.socket = socket.socket(family)
        self.buffer = bytearray()
        try:
            self.socket.connect(address)
        except OSError:
            self.socket.close()
            raise
        self.socket.setblocking(False)
        if family != socket.AF_UNIX:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    async def send(self, data):
        await asyncio.get_running_loop().sock_sendall(self.socket, data)

    async def send_until_paused(self, block, most):
        """Repeats the block until the server stops reading. Returns how many bytes went."""
        sent = refusals = 0
        while sent < most and refusals < 3:
            try:
                sent += self.socket.send(memoryview(block)[sent % len(block) :])
                refusals = 0
            except BlockingIOError:
                refusals += 1
                await turns()
        return sent

    async def ask(self, data):
        await self.send(data)
        return await self.response(to_head=data.startswith(b"HEAD"))

    def half_close(self):
        self.socket.shutdown(socket.SHUT_WR)

    def close(self):
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    async def has_input(self):
        await turns()
        try:
            self.socket.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return bool(self.buffer)
        return True

    async def receive(self):
        data = await asyncio.get_running_loop().sock_recv(self.socket, 256 * 1024)
        self.buffer += data
        return bool(data)

    async def read(self, size):
        while len(self.buffer) < size:
            if not await self.receive():
                raise EOFError(bytes(self.buffer[:200]))
        data = bytes(self.buffer[:size])
        del self.buffer[:size]
        return data

    async def skip(self, size):
        while size > 0:
            size -= len(await self.read(min(size, MIB)))

    async def rest(self):
        """All that comes before the server closes."""
        while await self.receive():
            pass
        return await self.read(len(self.buffer))

    async def line(self):
        while (end := self.buffer.find(b"\r\n")) < 0:
            if not await self.receive():
                raise EOFError(bytes(self.buffer[:200]))
        return (await self.read(end + 2))[:-2].decode("latin-1")

    async def fields(self):
        fields = []
        while line := await self.line():
            fields.append(re.fullmatch(r"([\w-]+): ([^\r\n\0]*)", line).groups())
        return fields

    async def head(self):
        status, reason = re.fullmatch(r"HTTP/1\.1 (\d{3}) (.*)", await self.line()).groups()
        return Response(int(status), reason, await self.fields())

    async def chunk(self):
        """Empty for the last chunk, whose trailers are left to read."""
        size = int(re.fullmatch("[0-9a-fA-F]+", await self.line())[0], 16)
        data = await self.read(size)
        assert size == 0 or await self.line() == ""
        return data

    async def response(self, to_head=False):
        response = await self.head()
        length, coding = response.get("content-length"), response.get("transfer-encoding")
        assert length is None or coding is None
        if to_head or response.status < 200 or response.status in (204, 304):
            return response
        if coding == "chunked":
            while chunk := await self.chunk():
                response.body += chunk
            response.trailers = await self.fields()
        else:
            response.body = await (self.rest() if length is None else self.read(int(length)))
        return response
