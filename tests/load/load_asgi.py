"""The site of load_site.py, as an ASGI app."""

import contextlib
import os

from load_site import leak_as_asked, parts_before_the_end

from pynodeloop import asgi


async def answer(scope, receive, send):
    path, query = scope["path"], scope["query_string"]
    target = scope["raw_path"] + (b"?" + query if query else b"")
    body, message = b"", {"more_body": True}
    while message["more_body"]:
        message = await receive()
        if message["type"] == "http.disconnect":
            return
        body += message["body"]
    if path == "/quiet":
        await receive()
        return
    leak_as_asked(path, query)
    await send({"type": "http.response.start", "status": 200})
    for part in parts_before_the_end(path, target):
        await send({"type": "http.response.body", "body": part, "more_body": True})
    await send({"type": "http.response.body", "body": body + target})


async def echo(scope, receive, send):
    await receive()
    await send({"type": "websocket.accept"})
    while (message := await receive())["type"] == "websocket.receive":
        await send({**message, "type": "websocket.send"})


async def live(scope, receive, send):
    """One process serves TLS too, so that one weighing covers both."""
    await receive()
    async with contextlib.AsyncExitStack() as stack:
        if port := os.environ.get("TLS_PORT"):
            files = {"ssl_keyfile": "key.pem", "ssl_certfile": "cert.pem"}
            await stack.enter_async_context(
                asgi.Server(app, port=int(port), lifespan="off", **files)
            )
        await send({"type": "lifespan.startup.complete"})
        await receive()
    await send({"type": "lifespan.shutdown.complete"})


async def app(scope, receive, send):
    await {"http": answer, "websocket": echo, "lifespan": live}[scope["type"]](scope, receive, send)
