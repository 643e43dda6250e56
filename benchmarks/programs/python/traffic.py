"""A server with a path for each kind of traffic. The argument is "http" or "express"."""

import asyncio
import sys

from pynodeloop import express, http

LARGE = bytes(1024 * 1024)
LIMITS = {"max_header_size": 65_536}


def read_headers(req, res):
    res.end(str(sum(map(len, req.headers.values()))))


def upload(req, res):
    sizes = []
    req.on("data", lambda chunk: sizes.append(len(chunk)))
    req.on("end", lambda: res.end(str(sum(sizes))))


async def wait(req, res):
    await asyncio.sleep(0.001)
    res.end("ok")


ROUTES = {
    "/": lambda req, res: res.end("ok"),
    "/headers": read_headers,
    "/upload": upload,
    "/large": lambda req, res: res.end(LARGE),
    "/wait": wait,
}

if sys.argv[1] == "http":
    server = http.create_server(lambda req, res: ROUTES[req.url](req, res), **LIMITS)
else:
    app = express.App()
    app.get("/headers", lambda req, res: res.send(req.cookies["c0"]))
    app.post("/json", express.json(limit="20mb"), lambda req, res: res.json(req.body))
    app.post("/form", express.urlencoded(), lambda req, res: res.send(req.body["q"]))
    server = http.create_server(app, **LIMITS)
server.listen(0, "127.0.0.1", lambda: print(server.address().port, flush=True))
