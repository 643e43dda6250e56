"""Arguments: the server, the app, and "log" for an access log, which goes to a file."""

import asyncio
import os
import socket
import sys
import tempfile

HEADERS = [(b"content-type", b"text/plain"), (b"content-length", b"13")]


async def raw(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
    await send({"type": "http.response.body", "body": b"Hello, world!"})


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
    """Embedded, so that it is one process, whose CPU time and memory can be read."""
    import uvloop
    from granian.server.embed.asyncio import Server

    address = listener.getsockname()
    listener.close()

    async def main():
        options = {"log_access": logs, "log_enabled": logs, "backpressure": 20_000}
        server = Server(app, port=address[1], interface="asginl", **options)
        with tempfile.TemporaryFile() as log, open(os.dup(1), "w") as output:
            os.dup2(log.fileno(), 1)
            serving = asyncio.create_task(server.serve())
            while not serving.done():
                with socket.socket() as probe:
                    if probe.connect_ex(address) == 0:
                        print(address[1], file=output, flush=True)
                        break
                await asyncio.sleep(0.01)
        await serving

    uvloop.run(main())


server, name, *rest = sys.argv[1:]
app = fastapi_app() if name == "fastapi" else globals()[name]
globals()[f"serve_{server}"](app, socket.create_server(("127.0.0.1", 0)), "log" in rest)
