"""A chat room: what one person types goes to all. Open the address in two browser windows.

usage: pynodeloop chat.py [PORT]
"""

import itertools

from pynodeloop import http, process
from pynodeloop.websocket import WebSocketServer

PAGE = """<!doctype html>
<title>Chat</title>
<pre id="log"></pre>
<form id="form"><input id="text" autofocus autocomplete="off"></form>
<script>
  const ws = new WebSocket(`ws://${location.host}/chat`);
  ws.onmessage = (event) => log.append(event.data + "\\n");
  form.onsubmit = () => (ws.send(text.value), form.reset(), false);
</script>
"""
numbers = itertools.count(1)


def show_page(req, res):
    res.write_head(200, {"Content-Type": "text/html; charset=utf-8"}).end(PAGE)


def is_from_our_page(info):
    """A browser lets any site open a WebSocket, and says in Origin which one it was."""
    return info.origin in (None, f"http://{info.req.headers['host']}")


def broadcast(text):
    for client in room.clients:
        if client.buffered_amount > 1024 * 1024:
            client.terminate()  # it has stopped reading
        else:
            client.send(text)


def join(ws):
    name = f"guest {next(numbers)}"
    ws.on("message", lambda text: broadcast(f"{name}: {text}"))
    ws.on("close", lambda: broadcast(f"{name} left"))
    broadcast(f"{name} joined")


def announce():
    print(f"Chat at http://localhost:{server.address().port}/", flush=True)


server = http.create_server(show_page)
room = WebSocketServer(
    server=server, path="/chat", verify_client=is_from_our_page, max_payload=4096
)
room.on("connection", join)
server.listen(process.argv[2] if len(process.argv) > 2 else 3000, announce)
