"""How much `pynodeloop serve` grows, with its defaults, under clients that behave badly."""

import contextlib
import os
import re
from pathlib import Path

import pytest
from asgi_support import Program, on_loop, write
from raw_http import MIB, Client, post, request, until

APP = """
    import asyncio

    BLOCK = bytes(2**16)

    async def app(scope, receive, send):
        while (await receive()).get("more_body"):
            pass
        if scope["path"] == "/quiet":
            return await receive()
        await send({"type": "http.response.start", "status": 200})
        for _ in range(2**14 if scope["path"] == "/large" else 0):
            await send({"type": "http.response.body", "body": bytearray(BLOCK), "more_body": True})
        await send({"type": "http.response.body", "body": b"hello"})
"""


class Served:
    def __init__(self, program):
        self.program, self.root = program, Path(f"/proc/{program.process.pid}")

    def connect(self):
        return contextlib.closing(Client(("127.0.0.1", self.program.port)))

    def resident(self):
        return int(re.search(r"Rss:\s+(\d+)", (self.root / "smaps_rollup").read_text())[1]) * 1024

    def descriptors(self):
        return len(os.listdir(self.root / "fd"))

    async def catch_up(self):
        """Each answer takes the server at least one turn."""
        with self.connect() as client:
            for _ in range(200):
                await client.ask(request())


@pytest.fixture
def server(tmp_path):
    write(tmp_path / "main.py", APP)
    script = "import sys; from pynodeloop import asgi; sys.stdout = open('/dev/null', 'w')"
    # The report of a stall, which a loaded machine can cause, would import modules.
    options = "port=0, lifespan='off', stall_threshold=30"
    program = Program(tmp_path, "-c", f"{script}; asgi.serve('main:app', {options})")
    try:
        yield Served(program.ready())
    finally:
        status, output = program.end()
    assert status == 0
    assert "ERROR" not in output


@on_loop
@pytest.mark.measures_memory
async def test_a_reader_that_stalls_on_a_gibibyte(server):
    await server.catch_up()
    before = server.resident()
    with server.connect() as client:
        await client.send(request("/large"))
        await client.head()
        await server.catch_up()
        assert server.resident() - before < 4 * MIB


@on_loop
@pytest.mark.measures_memory
async def test_a_client_that_pipelines_and_does_not_read(server):
    await server.catch_up()
    before, sent, block = server.resident(), 0, request() * 1000
    with server.connect() as client:
        while sent < 64 * MIB:
            at = sent % len(block)
            if not (more := await client.send_until_paused(block[at:] + block[:at], 64 * MIB)):
                break
            sent += more
            await server.catch_up()
        assert sent < 64 * MIB
        assert server.resident() - before < 4 * MIB


@on_loop
@pytest.mark.measures_memory
async def test_many_requests_to_many_paths(server):
    async def ask(thousands):
        for batch in thousands:
            with server.connect() as client:
                await client.send(b"".join(request(f"/{batch}/{each}") for each in range(1000)))
                client.half_close()
                assert (await client.rest()).count(b"hello") == 1000

    await ask(range(3))
    before = server.resident()
    await ask(range(200))
    assert server.resident() - before < MIB


@on_loop
@pytest.mark.measures_memory
async def test_many_aborted_requests(server):
    upload = post("/", body=bytes(1000))[:-1]
    messages = [request()[:9], upload, request("/quiet"), request("/large"), request() * 3]

    async def abort(rounds):
        for number in range(rounds):
            with contextlib.ExitStack() as stack:
                clients = [stack.enter_context(server.connect()) for _ in messages]
                for client, message in zip(clients, messages, strict=True):
                    await client.send(message)
                await clients[-1].response()
                for client in clients * (number % 2):
                    client.reset()
        await until(lambda: server.descriptors() <= idle)

    await server.catch_up()
    idle = server.descriptors()
    await abort(10)
    before = server.resident()
    await abort(1000)
    assert server.resident() - before < 2 * MIB
