"""How much each server grows, with its defaults, under many clients and under bad ones."""

import contextlib
import resource
from pathlib import Path

import pytest
from asgi_support import Program
from on_the_loop import on_loop, until
from raw_http import MIB, Client, post, request
from sanitizers import FREE_THREADED
from weighing import descriptors_of, memory_of

pytestmark = pytest.mark.measures_memory

# The report of a stall, which a loaded machine can cause, would import modules.
ASGI = """
import os, sys
from pynodeloop import asgi
sys.stdout = open(os.devnull, "w")
asgi.serve("load_asgi:app", port=0, stall_threshold=30)
"""
COMMANDS = {"http": ["-m", "pynodeloop", "load_http.py"], "asgi": ["-c", ASGI]}
CROWD = 10_000


class Served:
    def __init__(self, program):
        self.program = program

    def connect(self):
        return contextlib.closing(Client(("127.0.0.1", self.program.port)))

    def resident(self):
        return memory_of(self.program.process.pid)

    def descriptors(self):
        return descriptors_of(self.program.process.pid)

    async def catch_up(self):
        """Each answer takes the server at least one turn."""
        with self.connect() as client:
            for _ in range(200):
                await client.ask(request())


@pytest.fixture
def descriptors_for_a_crowd():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < CROWD + 500:
        pytest.skip("the hard limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, CROWD + 500), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.fixture(params=COMMANDS)
def server(request):
    program = Program(Path(__file__).parent, *COMMANDS[request.param], env={"PORT": "0"})
    try:
        yield Served(program.ready())
    finally:
        status, output = program.end()
    assert status == 0
    assert "ERROR" not in output
    assert "Traceback" not in output


@on_loop
async def test_ten_thousand_idle_connections(descriptors_for_a_crowd, server):
    await server.catch_up()
    before = server.resident()
    with contextlib.ExitStack() as stack:
        for _ in range(CROWD // 100):
            clients = [stack.enter_context(server.connect()) for _ in range(100)]
            for client in clients:
                stack.callback(client.reset)  # so that no port lingers in TIME_WAIT
                await client.send(request())
            for client in clients:
                assert (await client.response()).body == b"/hello"
        assert server.descriptors() > CROWD
        assert server.resident() - before < CROWD * 2048


@on_loop
async def test_a_reader_that_stalls_on_a_gibibyte(server):
    await server.catch_up()
    before = server.resident()
    with server.connect() as client:
        await client.send(request("/large"))
        await client.head()
        await server.catch_up()
        assert server.resident() - before < 4 * MIB


@on_loop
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
async def test_many_requests_to_many_paths(server):
    async def ask(thousands):
        for batch in thousands:
            with server.connect() as client:
                await client.send(b"".join(request(f"/{batch}/{each}") for each in range(1000)))
                client.half_close()
                assert (await client.rest()).count(b"\r\n/%d/" % batch) == 1000

    await ask(range(3))
    before = server.resident()
    await ask(range(200))
    assert server.resident() - before < MIB


@on_loop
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
    # A free-threaded Python's allocator gives pages back later.
    assert server.resident() - before < (4 if FREE_THREADED else 2) * MIB
