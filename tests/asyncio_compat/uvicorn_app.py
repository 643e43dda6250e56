"""What uvicorn serves in test_libraries.py."""

import asyncio
import contextvars

import pynodeloop as node

seen = contextvars.ContextVar("seen", default="nothing")


async def app(scope, receive, send):
    """Tells its loop, the size of the body, and what an earlier request left in a variable."""
    if scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        await send({"type": "websocket.send", "text": (await receive())["text"].upper()})
        return
    before, size, more = seen.get(), 0, True
    seen.set("a request")
    while more:
        message = await receive()
        size, more = size + len(message["body"]), message["more_body"]
    loop = type(asyncio.get_running_loop()) is node.Loop
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": f"{loop} {size} {before}".encode()})
