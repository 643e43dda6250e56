"""Programs written for asyncio's libraries, unchanged but for the loop that runs them."""

import asyncio
import functools
import random
import signal
import socket
import ssl
import subprocess
import sys
import textwrap

import aiohttp
import anyio
import asyncpg
import database_servers
import httpx
import pytest
import redis.asyncio
import websockets
from aiohttp import web
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.tls import TLSListener
from certificates import ssl_contexts
from database_servers import HOST

import pynodeloop as node

BODY = random.Random(0).randbytes(3_000_000)


def on_our_loop(test):
    """Also fails the test for whatever reaches asyncio's exception handler."""

    @functools.wraps(test)
    def run(*args, **fixtures):
        reported = []

        async def main():
            asyncio.get_running_loop().set_exception_handler(lambda _, told: reported.append(told))
            await test(*args, **fixtures)

        node.run(main())
        assert reported == []

    return run


@pytest.fixture(params=["plain", "tls"])
def tls(request, authority):
    """The contexts of a server and of a client, or two Nones."""
    return ssl_contexts(authority) if request.param == "tls" else (None, None)


@on_our_loop
async def test_aiohttp_serves_aiohttp_and_httpx(tls, tmp_path):
    async def echo(request):
        return web.Response(body=await request.read())

    async def shout(request):
        peer = web.WebSocketResponse()
        await peer.prepare(request)
        async for message in peer:
            await peer.send_str(message.data.upper())
        return peer

    (tmp_path / "file").write_bytes(BODY)
    app = web.Application(client_max_size=len(BODY) + 1)
    app.add_routes([web.post("/", echo), web.get("/ws", shout), web.static("/files", tmp_path)])
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, HOST, 0, ssl_context=tls[0]).start()
    url = f"{'https' if tls[0] else 'http'}://{HOST}:{runner.addresses[0][1]}"

    async with aiohttp.ClientSession(
        url, connector=aiohttp.TCPConnector(ssl=tls[1] or True)
    ) as ask:
        bodies = [BODY[: 2**power] for power in range(20)]
        answers = await asyncio.gather(*[ask.post("/", data=body) for body in bodies])
        assert [await answer.read() for answer in answers] == bodies
        assert await (await ask.get("/files/file")).read() == BODY  # by sendfile
        async with ask.ws_connect("/ws") as peer:
            await peer.send_str("hello")
            assert await peer.receive_str() == "HELLO"

    async with httpx.AsyncClient(base_url=url, verify=tls[1] or True, trust_env=False) as client:
        assert (await client.post("/", content=BODY)).content == BODY
        async with client.stream("GET", "/files/file") as answer:
            assert b"".join([chunk async for chunk in answer.aiter_bytes()]) == BODY
    await runner.cleanup()


@on_our_loop
async def test_websockets(tls):
    async def echo(peer):
        async for message in peer:
            await peer.send(message)

    async with websockets.serve(echo, HOST, 0, ssl=tls[0], max_size=None) as server:
        url = f"{'wss' if tls[0] else 'ws'}://{HOST}:{server.sockets[0].getsockname()[1]}"
        async with websockets.connect(url, ssl=tls[1], max_size=None, proxy=None) as peer:
            for message in "text", b"", BODY:
                await peer.send(message)
                assert await peer.recv() == message
            await (await peer.ping())
        assert peer.close_code == 1000


def test_anyio(tls):
    async def echo(stream):
        async with stream:
            await stream.send(await BufferedByteReceiveStream(stream).receive_exactly(len(BODY)))

    async def main():
        assert isinstance(asyncio.get_running_loop(), node.Loop)
        listener = await anyio.create_tcp_listener(local_host=HOST)
        port = listener.extra(anyio.abc.SocketAttribute.local_port)
        async with listener, anyio.create_task_group() as group:
            group.start_soon((TLSListener(listener, tls[0]) if tls[0] else listener).serve, echo)
            async with await anyio.connect_tcp(HOST, port, ssl_context=tls[1]) as stream:
                await stream.send(BODY)
                assert await BufferedByteReceiveStream(stream).receive_exactly(len(BODY)) == BODY
            with anyio.move_on_after(0.01) as scope:
                await anyio.sleep_forever()
            assert scope.cancelled_caught
            group.cancel_scope.cancel()
        async with await anyio.create_udp_socket(local_host=HOST) as udp:
            address = udp.extra(anyio.abc.SocketAttribute.local_address)
            await udp.sendto(b"to myself", *address)
            assert await udp.receive() == (b"to myself", address)
        assert (await anyio.run_process(["cat"], input=BODY)).stdout == BODY
        assert await anyio.to_thread.run_sync(anyio.from_thread.run_sync, abs, -1) == 1
        with anyio.open_signal_receiver(signal.SIGUSR1) as signals:
            signal.raise_signal(signal.SIGUSR1)
            assert await anext(signals) == signal.SIGUSR1

    anyio.run(main, backend_options={"loop_factory": node.new_event_loop})


@pytest.fixture(scope="module")
def postgres(credentials):
    with database_servers.postgres(**credentials()) as place:
        yield place


@pytest.mark.parametrize("way", ["tcp", "unix", "tls"])
@on_our_loop
async def test_asyncpg(way, postgres, authority):
    port, directory = postgres
    secure = way == "tls" and ssl.create_default_context()
    if secure:
        authority.configure_trust(secure)
    place = {"host": directory if way == "unix" else HOST, "port": port, "ssl": secure}
    async with asyncpg.create_pool(**place, user="test", database="postgres", min_size=2) as pool:
        squares = await asyncio.gather(*[pool.fetchval("select $1::int ^ 2", n) for n in range(50)])
        assert squares == [n * n for n in range(50)]
        assert await pool.fetchval("select $1::bytea", BODY) == BODY
        async with pool.acquire() as db:
            own_row = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
            assert await db.fetchval(own_row) == bool(secure)
            await db.execute("create temporary table numbers (n int)")
            await db.copy_records_to_table("numbers", records=[(n,) for n in range(50_000)])
            with pytest.raises(TimeoutError):
                await db.execute("select pg_sleep(600)", timeout=0.05)
            assert await db.fetchval("select count(*) from numbers") == 50_000
            heard = asyncio.Queue()
            await db.add_listener("news", lambda *notice: heard.put_nowait(notice[-1]))
            await pool.execute("notify news, 'hello'")
            assert await heard.get() == "hello"
            await db.close()


@pytest.fixture(scope="module")
def redis_server():
    with database_servers.redis() as place:
        yield place


@pytest.mark.parametrize("way", ["tcp", "unix"])
@on_our_loop
async def test_redis(way, redis_server):
    port, path = redis_server
    url = f"unix://{path}" if way == "unix" else f"redis://{HOST}:{port}"
    async with redis.asyncio.from_url(url) as db:
        await db.set("body", BODY)
        assert await db.get("body") == BODY
        assert sorted(await asyncio.gather(*[db.incr(way) for _ in range(20)])) == [*range(1, 21)]
        async with db.pipeline() as batch:
            for number in range(1000):
                batch.echo(number)
            assert await batch.execute() == [b"%d" % number for number in range(1000)]
        popped = asyncio.create_task(db.blpop("queue"))
        await db.rpush("queue", "item")
        assert list(await popped) == [b"queue", b"item"]
        async with db.pubsub() as channel:
            await channel.subscribe("news")
            assert (await channel.get_message(timeout=None))["type"] == "subscribe"
            await db.publish("news", "hello")
            assert (await channel.get_message(timeout=None))["data"] == b"hello"


@pytest.mark.parametrize("parser", ["h11", "httptools"])
def test_uvicorn(parser):
    with socket.create_server((HOST, 0)) as listener:
        address = f"{HOST}:{listener.getsockname()[1]}"
        command = [sys.executable, "-m", "uvicorn", "uvicorn_app:app", "--lifespan", "off"]
        command += ["--loop", "pynodeloop:new_event_loop", "--http", parser]
        command += ["--fd", str(listener.fileno())]
        root = __file__.rpartition("/")[0]
        with subprocess.Popen(
            [*command, "--app-dir", root], pass_fds=[listener.fileno()], stderr=subprocess.PIPE
        ) as server:
            try:
                node.run(use_uvicorn(address))
            finally:
                server.terminate()
                log = server.communicate()[1].decode()
    assert "Finished server process" in log
    assert "Traceback" not in log


async def use_uvicorn(address):
    async with httpx.AsyncClient(trust_env=False, timeout=50) as client:
        for _ in range(3):
            answer = await client.post(f"http://{address}", content=BODY)
            assert answer.text == f"True {len(BODY)} nothing"
    async with websockets.connect(f"ws://{address}", proxy=None) as peer:
        await peer.send("hello")
        assert await peer.recv() == "HELLO"


def test_pytest_asyncio(tmp_path):
    conftest = """
        import pynodeloop

        def pytest_asyncio_loop_factories(config, item):
            return {"pynodeloop": pynodeloop.new_event_loop}
    """
    tests = """
        import asyncio, pynodeloop, pytest, pytest_asyncio

        @pytest_asyncio.fixture
        async def address():
            async def greet(reader, writer):
                writer.write(b"hello")
                writer.close()

            async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
                yield server.sockets[0].getsockname()

        @pytest.mark.asyncio
        @pytest.mark.parametrize("attempt", range(2))
        async def test_greeting(address, attempt):
            assert isinstance(asyncio.get_running_loop(), pynodeloop.Loop)
            reader, writer = await asyncio.open_connection(*address)
            assert await reader.read() == await pynodeloop.sleep(1, b"hello")
            writer.close()
    """
    (tmp_path / "conftest.py").write_text(textwrap.dedent(conftest))
    (tmp_path / "test_it.py").write_text(textwrap.dedent(tests))
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in result.stdout, result.stdout
    assert result.returncode == 0


def test_nest_asyncio_fails_clearly_and_does_not_hang(run_script):
    source = """
        import asyncio, nest_asyncio, pynodeloop

        async def main():
            nest_asyncio.apply()
            print(await asyncio.create_task(asyncio.sleep(0.001, "still runs")))
            inner = asyncio.sleep(0)
            try:
                asyncio.get_running_loop().run_until_complete(inner)
            except RuntimeError as error:
                inner.close()
                print(error)

        pynodeloop.run(main())
    """
    result = run_script(source, command=False)
    assert result.stdout == "still runs\nThis event loop is already running\n", result.stderr
