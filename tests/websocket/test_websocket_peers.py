"""Both of our ends against npm's `ws` and the `websockets` package."""

import asyncio
import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from on_the_loop import on_loop
from peer_process import running
from raw_websocket import CLOSE, VIOLATIONS, echo, handshake, raw_client, url_of
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from pynodeloop import http, https
from pynodeloop.events import once
from pynodeloop.websocket import WebSocket, WebSocketServer

PEER = Path(__file__).with_name("ws_peer.js")
MESSAGES = [
    message
    for size in (0, 125, 126, 65_535, 65_536, 3_000_000)
    for message in ("é" * (size // 2) + "a" * (size % 2), random.Random(size).randbytes(size))
]


@pytest.fixture(scope="module")
def ws_server(request, node_program):
    """The parameter is its size limit."""
    with running(node_program, PEER, "serve", request.param) as process:
        yield int(process.stdout.readline()), process.stdout


async def visit(port):
    async with WebSocket(f"ws://127.0.0.1:{port}", "chat") as ws:
        for message in MESSAGES:
            ws.send(message)
        ws.send("frag", fin=False)
        ws.send("ments")
        echoes = aiter(ws)
        assert [await anext(echoes) for _ in MESSAGES] == MESSAGES
        assert await anext(echoes) == "fragments"
        ws.ping("probe")
        assert await once(ws, "pong") == [b"probe"]
        ws.close(4001, "done")
        assert [message async for message in echoes] == []
    assert (ws.protocol, ws.close_code, ws.close_reason) == ("chat", 4001, "done")


@pytest.mark.parametrize("ws_server", [0], indirect=True)
@on_loop
async def test_our_client_with_ws(ws_server):
    await visit(ws_server[0])


@on_loop
async def test_our_client_with_websockets():
    async def echo_all(ws):
        for _ in range(len(MESSAGES) + 1):
            await ws.send(await ws.recv())
        await ws.wait_closed()

    async with serve(echo_all, "127.0.0.1", 0, subprotocols=["chat"], max_size=None) as server:
        await visit(server.sockets[0].getsockname()[1])


@on_loop
async def test_our_two_ends_do_not_wait_on_each_other():
    async with WebSocketServer(port=0).on("connection", echo) as server:
        await visit(server.address().port)


@pytest.mark.parametrize("scheme", ["ws", "wss"])
@on_loop
async def test_our_server_with_ws(scheme, node_program, credentials, ca):
    server = https.create_server(**credentials()) if scheme == "wss" else http.create_server()
    sockets = WebSocketServer(server=server, handle_protocols=lambda offered: offered[1])
    async with server.listen(0), sockets.on("connection", echo):
        command = [node_program, PEER, "visit", url_of(server, "/", scheme)]
        options = {"env": {**os.environ, "TEST_CA": ca.decode()}, "timeout": 30}
        output = await asyncio.to_thread(subprocess.check_output, command, **options)
    due = {"echoes": 13, "pong": "probe", "protocol": "b", "code": 4001, "reason": "done"}
    assert json.loads(output) == due


@on_loop
async def test_our_server_with_websockets():
    async with (
        WebSocketServer(port=0).on("connection", echo) as server,
        connect(url_of(server), max_size=None, proxy=None) as peer,
    ):
        for message in MESSAGES:
            await peer.send(message)
            assert await peer.recv() == message
        await peer.send(["frag", "ments"])
        assert await peer.recv() == "fragments"
        await (await peer.ping())
        (ours,) = server.clients
        await ours.close(4002, "enough")
    assert (peer.close_code, peer.close_reason, ours.close_code) == (4002, "enough", 4002)


@pytest.mark.parametrize("ws_server", [1000], indirect=True)
@on_loop
async def test_ws_gives_the_same_codes_for_violations(ws_server):
    port, output = ws_server
    for frames, close_code, code in VIOLATIONS:
        if code == "INVALID_PAYLOAD_LENGTH":
            continue  # ws accepts a length that is not in its shortest form
        with raw_client(port) as peer:
            await peer.ask(handshake())
            for opcode, data, options in frames:
                await peer.send(peer.frame(opcode, data, **options))
            assert await peer.read_frame() == (CLOSE, close_code.to_bytes(2))
        theirs = output.readline().strip().replace("DATA_PAYLOAD", "MESSAGE")  # beyond 2**53
        assert theirs == f"WS_ERR_{code}"
