import socket

import uvicorn

HEADERS = [(b"content-type", b"text/plain"), (b"content-length", b"13")]


async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
    await send({"type": "http.response.body", "body": b"Hello, world!"})


config = uvicorn.Config(
    app,
    loop="uvloop",
    http="httptools",
    ws="none",
    lifespan="off",
    log_level="warning",
    access_log=False,
    proxy_headers=False,
    server_header=False,
    timeout_keep_alive=75,
)
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(config).run([listener])
