"""One small site for each kind of server. The test_http_wire_* files run against all of SITES."""

import asyncio
import hashlib
from urllib.parse import parse_qsl

from pynodeloop import asgi, http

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


class AsgiSite(Site):
    async def start(self, **limits):
        self.server = asgi.Server(self.answer, port=0, lifespan="off")
        for name, value in {"max_header_size": 16384, **limits}.items():
            setattr(self.server._http, name, value)
        self.port = (await self.server.start()).address().port

    def close(self):
        self.server._http.close()
        return self.server.close()

    async def answer(self, scope, receive, send):
        self.begun.put_nowait(scope["path"])
        query = dict(parse_qsl(scope["query_string"].decode()))
        try:
            await getattr(self, scope["path"][1:])(AsgiExchange(receive, send), query)
        except Exception as error:
            self.ended.put_nowait(error)
            raise
        self.ended.put_nowait(None)

    async def hello(self, exchange, query):
        await exchange.end(b"hello")

    async def name(self, exchange, query):
        await exchange.end(query["is"].encode())

    async def status(self, exchange, query):
        await exchange.start(int(query["is"]))
        await exchange.end(b"body")

    async def parts(self, exchange, query):
        for part in (b"one", b"", b"two"):
            await exchange.write(part)
        await exchange.end()

    async def echo(self, exchange, query):
        await exchange.end(b"".join([chunk async for chunk in exchange.read()]))

    async def wait(self, exchange, query):
        await self.proceed.wait()
        await exchange.end(b"waited")

    async def digest(self, exchange, query):
        await self.proceed.wait()
        digest = hashlib.sha256()
        async for chunk in exchange.read():
            digest.update(chunk)
        await exchange.end(digest.hexdigest().encode())

    async def blocks(self, exchange, query):
        count, size = int(query["count"]), int(query.get("size", len(BLOCK)))
        await exchange.start(200, (b"content-length", b"%d" % (count * size)))
        for _ in range(count):
            self.written += size
            await exchange.write(bytearray(BLOCK[:size]))
        await exchange.end()

    async def events(self, exchange, query):
        while True:
            await exchange.write(b"tick")
            await asyncio.sleep(0.01)

    async def fail(self, exchange, query):
        if "late" in query:
            await exchange.write(b"one")
            await self.proceed.wait()
        raise LookupError("a secret")


class AsgiExchange:
    def __init__(self, receive, send):
        self.receive, self.send, self.started = receive, send, False

    async def read(self):
        message = {"more_body": True}
        while message["more_body"]:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise asgi.ClientDisconnected
            yield message["body"]

    async def start(self, status, *headers):
        self.started = True
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, body, more=True):
        if not self.started:
            await self.start(200)
        await self.send({"type": "http.response.body", "body": body, "more_body": more})

    async def end(self, body=b""):
        await self.write(body, more=False)


SITES = {"node": NodeSite, "asgi": AsgiSite}
