"""Workloads on sockets, names and URLs. Where there are two ends, both are in this process."""

from pathlib import Path

import on_loop

import pynodeloop as node
from pynodeloop import dns, net, tls
from pynodeloop.url import URL
from pynodeloop.websocket import WebSocket, WebSocketServer

MIB = 1024 * 1024
BLOCK = bytes(64 * 1024)
ADDRESS = "https://example.com/shop/a%20b/?q=caf%C3%A9+au+lait&page=2&sort=price&tag=x&tag=y#top"


def connect(count, done):
    server = net.create_server(lambda each: each.end("hi"))

    def dial():
        nonlocal count
        count -= 1
        if count < 0:
            server.close(lambda: done())
        else:
            net.connect(server.address().port, "127.0.0.1").on("close", lambda: dial()).resume()

    server.listen(0, "127.0.0.1", dial)


def bulk(count, done, pem=None):
    """An operation is a MiB."""
    sizes = []

    def receive(socket):
        socket.on("data", lambda chunk: sizes.append(len(chunk))).on("end", finish)

    def finish():
        assert sum(sizes) == count * MIB
        server.close(lambda: done())

    async def send():
        place = server.address().port, "127.0.0.1"
        socket = tls.connect(*place, reject_unauthorized=False) if pem else net.connect(*place)
        for _ in range(count * MIB // len(BLOCK)):
            if not socket.write(BLOCK):
                await socket.drain()
        socket.end().resume()

    if pem:
        server = tls.create_server(receive, key=Path(pem), cert=Path(pem))
    else:
        server = net.create_server(receive)
    server.listen(0, "127.0.0.1", send)


async def broadcast(count, done):
    """An operation is a message of 64 bytes, sent to one of 100 clients and received there."""
    server = await WebSocketServer(port=0, host="127.0.0.1")
    url, due = f"ws://127.0.0.1:{server.address().port}", count

    def received(data):
        nonlocal due
        due -= 1
        if not due:
            for client in clients:
                client.close()
            server.close(lambda: done())
        elif due % len(clients) == 0:
            send()

    def send():
        for client in server.clients:
            client.send("x" * 64)

    clients = [await WebSocket(url).on("message", received) for _ in range(100)]
    send()


async def fetch(count, done, url):
    for _ in range(count):
        response = await node.fetch(url)
        assert len(await response.bytes()) == MIB
    done()


async def lookup(count, done):
    for _ in range(count):
        assert (await dns.lookup("localhost")).address
    done()


def parse_url(count, done):
    for _ in range(count):
        url = URL(ADDRESS)
        assert (url.pathname, url.search_params.get("page")) == ("/shop/a%20b/", "2")
    done()


on_loop.main(globals())
