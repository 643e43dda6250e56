"""One small site for each kind of server. The test_http_wire_* files run against all of SITES."""

import asyncio
import hashlib
from urllib.parse import parse_qsl

from pynodeloop import http

BLOCK = b"x" * 65536


class Site:
    """A subclass serves these paths, and has `await start(**limits)`, `port` and `close()`.

    /hello    "hello", with its length, without reading the body
    /name     the value of `is`
    /status   "body", with the status `is`
    /parts    "one" and "two", without a length
    /echo     the body, once all of it has come
    /wait     "waited", after `proceed` is set
    /digest   the body's SHA-256, which it starts to read after `proceed` is set
    /blocks   `count` times `size` bytes of BLOCK, with its length, counting them in `written`
    /events   "tick" without a length, every 10 ms and for ever
    /fail     raises; with `late`, after sending "one"

    The limits are those of `http.Server`. `close()` is graceful, and returns an awaitable.
    """

    def __init__(self):
        self.proceed = asyncio.Event()
        self.begun = asyncio.Queue()  # the path of each request
        self.ended = asyncio.Queue()  # the exception that ended its handler, or None
        self.written = 0


class NodeSite(Site):
    async def start(self, **limits):
        self.server = await http.create_server(self.answer, **limits).listen(0, "127.0.0.1")
        self.port = self.server.address().port

    def close(self):
        return self.server.close()

    async def answer(self, req, res):
        path, _, query = req.url.partition("?")
        self.begun.put_nowait(path)
        try:
            await getattr(self, path[1:])(req, res, dict(parse_qsl(query)))
        except Exception as error:
            self.ended.put_nowait(error)
            raise
        self.ended.put_nowait(None)

    async def hello(self, req, res, query):
        res.end("hello")

    async def name(self, req, res, query):
        res.end(query["is"])

    async def status(self, req, res, query):
        res.write_head(int(query["is"])).end("body")

    async def parts(self, req, res, query):
        for part in ("one", "", "two"):
            res.write(part)
        res.end()

    async def echo(self, req, res, query):
        res.end(b"".join([chunk async for chunk in req]))

    async def wait(self, req, res, query):
        await self.proceed.wait()
        res.end("waited")

    async def digest(self, req, res, query):
        await self.proceed.wait()
        digest = hashlib.sha256()
        async for chunk in req:
            digest.update(chunk)
        res.end(digest.hexdigest())

    async def blocks(self, req, res, query):
        count, size = int(query["count"]), int(query.get("size", len(BLOCK)))
        res.set_header("Content-Length", count * size)
        for _ in range(count):
            res.write(bytearray(BLOCK[:size]))
            self.written += size
            await res.drain()
        res.end()

    async def events(self, req, res, query):
        while True:
            res.write("tick")
            await res.drain()
            await asyncio.sleep(0.01)

    async def fail(self, req, res, query):
        if "late" in query:
            res.write("one")
            await self.proceed.wait()
        raise LookupError("a secret")


SITES = {"node": NodeSite}
