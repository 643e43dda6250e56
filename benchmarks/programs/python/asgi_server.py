"""Arguments: the server, the app, and "log" for an access log, which goes to a file.

The server "alone" is none: it times the app on the body that follows the app's name.
"""

import asyncio
import hashlib
import os
import socket
import sys
import tempfile
import threading
import time

import timing

HEADERS = [(b"content-type", b"text/plain"), (b"content-length", b"13")]
PIECE = b"x" * 1024


async def raw(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
    await send({"type": "http.response.body", "body": b"Hello, world!"})


hashers = []


async def keep_hashing():
    while True:
        await asyncio.to_thread(hashlib.pbkdf2_hmac, "sha512", b"a", b"b", 20_000, 64)


async def hashing(scope, receive, send):
    if scope["path"] == "/fill":
        hashers.extend(asyncio.create_task(keep_hashing()) for _ in range(4))
    elif scope["path"] == "/empty":
        while hashers:
            hashers.pop().cancel()
    await raw(scope, receive, send)


async def traffic(scope, receive, send):
    """The paths of traffic.py."""
    path, body = scope["path"], b"ok"
    if path == "/stream":
        await send({"type": "http.response.start", "status": 200, "headers": []})
        for _ in range(int(scope["query_string"])):
            await send({"type": "http.response.body", "body": PIECE, "more_body": True})
        await send({"type": "http.response.body"})
        return
    if path == "/headers":
        body = b"%d" % sum(len(value) for _, value in scope["headers"])
    elif path == "/wait":
        await asyncio.sleep(0.001)
    elif path == "/upload":
        size, message = 0, {"more_body": True}
        while message.get("more_body"):
            message = await receive()
            size += len(message.get("body", b""))
        body = b"%d" % size
    headers = [(b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def echo(scope, receive, send):
    await receive()
    await send({"type": "websocket.accept"})
    while (message := await receive())["type"] == "websocket.receive":
        await send({"type": "websocket.send", "text": message["text"]})


def fastapi_app():
    import fastapi
    import pydantic

    class Order(pydantic.BaseModel):
        item: str
        count: int
        tags: list[str]

    app = fastapi.FastAPI()

    @app.get("/")
    async def hello():
        return {"hello": "world"}

    @app.post("/")
    async def order(order: Order):
        return {"user": "ada", "item": order.item, "count": order.count}

    return app


def announce(port):
    print(port, flush=True)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def serve_pynodeloop(app, listener, logs):
    from pynodeloop import asgi

    announce(listener.getsockname()[1])
    asgi.serve(app, fd=listener.fileno(), lifespan="off", access_log=logs, use_colors=False)


def serve_uvicorn(app, listener, logs):
    import uvicorn

    announce(listener.getsockname()[1])
    options = {"loop": "uvloop", "http": "httptools", "lifespan": "off", "timeout_keep_alive": 75}
    config = uvicorn.Config(app, access_log=logs, proxy_headers=False, **options)
    uvicorn.Server(config).run([listener])


def serve_granian(app, listener, logs):
    """Its ordinary worker, but in this process, so that the CPU time and memory are all here."""
    from granian.server.mp import MPServer, WorkerProcess

    port = listener.getsockname()[1]
    listener.close()

    def announce_once_listening():
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return announce(port)
            time.sleep(0.01)

    threading.Thread(target=announce_once_listening, daemon=True).start()
    WorkerProcess.start = lambda worker: worker.inner.run()
    options = {
        "interface": "asginl",
        "loop": "uvloop",
        "http": "1",
        "runtime_mode": "st",
    }
    options |= {"log_access": logs, "log_enabled": logs, "log_level": "error"}
    server = MPServer("", port=port, backpressure=20_000, **options)
    server.serve(target_loader=lambda: app, wrap_loader=False)


def call_alone(count, done, app, content):
    """The app's own cost, with the least that could stand in for a server."""
    method, headers = "POST" if content else "GET", [(b"host", b"127.0.0.1")]
    if content:
        headers += [
            (b"content-type", b"application/json"),
            (b"content-length", b"%d" % len(content)),
        ]
    model = {"type": "http", "method": method, "path": "/", "query_string": b"", "headers": headers}
    request = {"type": "http.request", "body": content}

    async def receive():
        return request

    async def send(message):
        if message.get("status", 200) != 200:
            sys.exit(f"the app answered {message}")

    async def repeat():
        for _ in range(count):
            await app(model.copy(), receive, send)

    asyncio.run(repeat())
    done()


server, name, *rest = sys.argv[1:]
app = fastapi_app() if name == "fastapi" else globals()[name]
if server == "alone":
    timing.main({server: lambda count, done, _, body: call_alone(count, done, app, body.encode())})
else:
    globals()[f"serve_{server}"](app, socket.create_server(("127.0.0.1", 0)), "log" in rest)
