"""The site under load, on `http` and `websocket`. load_asgi.py is the same site.

/echo     the body and then the target; as a WebSocket, each message
/parts    the target three times, without a length
/large    1 GiB
/quiet    nothing, until the client leaves
/leak     leaks a descriptor, and from now on as many bytes a request as the query says
"""

import os
from pathlib import Path

from pynodeloop import http, https
from pynodeloop.websocket import WebSocketServer

leaks, leak_size = [], 0


async def answer(req, res):
    global leak_size
    path, _, query = req.url.partition("?")
    body = b"".join([chunk async for chunk in req])
    if path == "/quiet":
        return
    if path == "/leak":
        leak_size = int(query)
        leaks.append(os.dup(1))
    elif leak_size:
        leaks.append(b"x" * leak_size)
    for _ in range({"/large": 2**14, "/parts": 2}.get(path, 0)):
        res.write(bytearray(2**16) if path == "/large" else req.url)
        await res.drain()
    res.end(body + req.url.encode())


def serve(server, port):
    sockets = WebSocketServer(server=server)
    sockets.on("connection", lambda ws: ws.on("message", lambda data: ws.send(data)))
    return server.listen(int(port))


if "TLS_PORT" in os.environ:
    secure = https.create_server(answer, key=Path("key.pem"), cert=Path("cert.pem"))
    serve(secure, os.environ["TLS_PORT"])
plain = serve(http.create_server(answer), os.environ["PORT"])
print(f"running on http://127.0.0.1:{plain.address().port}", flush=True)
