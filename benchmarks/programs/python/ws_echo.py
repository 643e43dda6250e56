import sys

from pynodeloop.websocket import WebSocketServer


def echo_by_event(ws):
    ws.on("message", lambda data: ws.send(data))


async def echo_by_iteration(ws):
    async for data in ws:
        if not ws.send(data):
            await ws.drain()


server = WebSocketServer(port=0, host="127.0.0.1")
server.on("listening", lambda: print(server.address().port, flush=True))
server.on("connection", {"event": echo_by_event, "iterate": echo_by_iteration}[sys.argv[1]])
