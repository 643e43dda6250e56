"""The site of load_site.py, on `http` and `websocket`."""

import os
from pathlib import Path

from load_site import leak_as_asked, parts_before_the_end

from pynodeloop import http, https
from pynodeloop.websocket import WebSocketServer


async def answer(req, res):
    path, _, query = req.url.partition("?")
    body = b"".join([chunk async for chunk in req])
    if path == "/quiet":
        return
    leak_as_asked(path, query)
    for part in parts_before_the_end(path, req.url):
        res.write(part)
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
