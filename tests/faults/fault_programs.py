"""Small programs that check their own results, for every kind of fault to be tried on.

Each is a context manager that starts its server, if it has one, and gives a coroutine function.
That may be called again and again, and raises `WrongResult` if it was given a wrong answer. Its
client connects to `route(port)`.
"""

import asyncio
import contextlib
import gzip
import hashlib
import json
from pathlib import Path

from certificates import secrets

import pynodeloop as node
from pynodeloop import (
    asgi,
    child_process,
    crypto,
    dns,
    events,
    express,
    fs,
    http,
    https,
    net,
    readline,
    stream,
    threadpool,
    tls,
    trace,
    websocket,
    worker_threads,
    zlib,
)

HOST = "127.0.0.1"
TEXT = "".join(f"line {number} \xe9\n" for number in range(20))
DATA = TEXT.encode()
LARGE = DATA * 1500

LOCAL, CONNECTED = {}, {}


class WrongResult(BaseException):
    pass


def expect(found, expected):
    if found != expected:
        raise WrongResult(f"{found!r:.200} is not {expected!r:.200}")


def program(table):
    def add(function):
        table[function.__name__] = contextlib.asynccontextmanager(function)

    return add


async def read_all(source):
    return b"".join([chunk async for chunk in source])


@program(LOCAL)
async def scheduling(_):
    async def double(value):
        await node.sleep(0)
        return value * 2

    async def work():
        emitter, promise = events.EventEmitter(), node.Promise
        node.set_immediate(node.next_tick, emitter.emit, "ready", 1)
        values = [events.once(emitter, "ready"), node.spawn(double(2)), promise.resolve(3)]
        values += [promise.reject(ValueError()).catch(lambda: 5).finally_(int)]
        values += [promise.any([promise(lambda resolve: node.set_timeout(resolve, 0, 6))])]
        values += [asyncio.wait_for(threadpool.submit(int, "7"), 60)]
        first, *rest = await promise.all(values)
        expect([*first, *rest], [1, 4, 3, 5, 6, 7])

    yield work


@program(LOCAL)
async def streams(_):
    async def work():
        found = []
        upper = stream.Transform(transform=lambda chunk, _, done: done(None, chunk.upper()))
        sink = stream.Writable(write=lambda chunk, _, done: (found.append(chunk), done()))
        await stream.pipeline(stream.Readable.from_([DATA, TEXT]), upper, sink)
        expect(b"".join(found), DATA.upper() * 2)
        with readline.create_interface(stream.PassThrough().end(DATA)) as lines:
            expect([line async for line in lines], TEXT.splitlines())

    yield work


@program(LOCAL)
async def files(_):
    async def work():
        await fs.mkdir("folder/inner", recursive=True)
        await fs.write_file("folder/a", TEXT)
        await fs.append_file("folder/a", DATA)
        await fs.copy_file("folder/a", "folder/b")
        expect(await fs.read_file("folder/b", "utf8"), TEXT * 2)
        expect((await fs.stat("folder/b")).size, len(DATA) * 2)
        async with await fs.open("folder/b") as file:
            expect(await file.read_file(), DATA * 2)
        expect(sorted(await fs.readdir("folder", recursive=True)), ["a", "b", "inner"])
        await fs.cp("folder", "twin", recursive=True)
        expect(await fs.read_file("twin/a"), DATA * 2)
        await fs.rm("twin", recursive=True)

    yield work


@program(LOCAL)
async def file_streams(_):
    Path("large").write_bytes(LARGE)
    packed = gzip.compress(LARGE)
    attempts = iter(range(10**9))

    async def work():
        name = f"copy{next(attempts) % 4}"  # an attempt that was given up may still be writing
        with fs.create_read_stream("large") as source, zlib.create_gunzip() as unpacker:
            await stream.pipeline(source, fs.create_write_stream(name))
            expect(await fs.read_file(name), LARGE)
            expect(await read_all(unpacker.end(packed)), LARGE)

    yield work


@program(LOCAL)
async def watching(_):
    Path("watched/inner").mkdir(parents=True, exist_ok=True)

    async def work():
        with fs.watch("watched", recursive=True) as watcher:
            changed = events.once(watcher, "change")
            await fs.write_file("watched/inner/file", DATA)
            expect((await changed)[1], "inner/file")

    yield work


@program(LOCAL)
async def computing(_):
    key = hashlib.pbkdf2_hmac("sha512", b"a", b"b", 2)
    stretched = hashlib.scrypt(b"a", salt=b"b", n=2, r=8, p=1, dklen=8)
    digest = hashlib.sha256(DATA).hexdigest()

    async def work():
        expect(await crypto.pbkdf2("a", "b", 2, 64, "sha512"), key)
        expect(await crypto.scrypt("a", "b", 8, cost=2), stretched)
        expect(len(await crypto.random_bytes(8)), 8)
        expect(crypto.create_hash("sha256").update(TEXT).copy().digest("hex"), digest)
        expect(len(crypto.create_hmac("sha1", "key").update(DATA).digest()), 20)
        expect(await zlib.gunzip(await zlib.gzip(DATA)), DATA)
        expect((await dns.lookup("localhost", 4)).address, HOST)

    yield work


@program(LOCAL)
async def children(_):
    async def work():
        with child_process.spawn("cat") as child:
            child.stdin.end(DATA)
            ending = [read_all(child.stdout), events.once(child, "close")]
            output, (code, _) = await node.Promise.all(ending)
            expect((output, code), (DATA, 0))

    yield work


@program(LOCAL)
async def workers(_):
    async with worker_threads.WorkerPool(1) as pool:

        async def work():
            expect(await pool.run(bytes.upper, LARGE), LARGE.upper())

        yield work
        await pool.terminate()


@program(LOCAL)
async def tracing(_):
    async def work():
        with trace.record(100) as recording:
            await threadpool.submit(int)
        expect("job" in [event.kind for event in recording.events], True)
        trace.metrics()

    yield work


@program(LOCAL)
async def starting(_):
    async def work():
        node.Loop().close()
        async with http.create_server().listen(0, HOST) as server:
            expect(server.address().address, HOST)

    yield work


@contextlib.asynccontextmanager
async def listening(server, route):
    async with server.listen(0, HOST):
        yield route(server.address().port)
        server.close_all_connections()


echo_errors = []


def echo(socket):
    socket.on("error", echo_errors.append).pipe(socket)


async def hear_echo(socket):
    with socket:
        echo_errors.clear()
        found = await read_all(socket.end(DATA))
        if found != DATA and DATA.startswith(found):  # nothing but its length tells of a cut
            await node.sleep(1)
            if echo_errors:
                raise echo_errors[0]
        expect(found, DATA)


@program(CONNECTED)
async def tcp(route):
    async with listening(net.create_server(echo, allow_half_open=True), route) as port:
        yield lambda: hear_echo(net.connect(port, HOST))


@program(CONNECTED)
async def secure(route):
    server, client = secrets()
    server = tls.create_server(echo, allow_half_open=True, **server)
    async with listening(
        server.on("tlsClientError", lambda error: echo_errors.append(error)), route
    ) as port:
        yield lambda: hear_echo(tls.connect(port, HOST, **client))


async def answer(req, res):
    body = await read_all(req)
    res.set_header("X-Path", req.url).write(body[:50])
    res.end(body[50:])


async def post_twice(module, url, **options):
    """On one connection: a chunked body and a sized one."""
    with module.Agent(**options) as agent:
        for first in (DATA[:9], b""):
            with module.request(f"{url}/path", method="POST", agent=agent) as request:
                answered = events.once(request, "response")
                if first:
                    request.write(first)
                request.end(DATA[len(first) :])
                (response,) = await answered
                if response.status_code >= 400:
                    raise ConnectionError(f"the server answered {response.status_code}")
                expect((response.headers["x-path"], await read_all(response)), ("/path", DATA))


@program(CONNECTED)
async def web(route):
    async with listening(http.create_server(answer), route) as port:
        yield lambda: post_twice(http, f"http://{HOST}:{port}")


@program(CONNECTED)
async def secure_web(route):
    server, client = secrets()
    async with listening(https.create_server(answer, **server), route) as port:
        yield lambda: post_twice(https, f"https://{HOST}:{port}", **client)


@program(CONNECTED)
async def routes(route):
    Path("public").mkdir(exist_ok=True)
    Path("public/file.txt").write_bytes(DATA)
    app = express.App()
    app.use(express.static("public"), express.json())
    app.post("/:name", lambda req, res: res.json([req.params["name"], req.body]))

    async def fetch(url, **options):
        response = await node.fetch(url, **options)
        with contextlib.closing(response):
            if not response.ok:
                raise ConnectionError(f"the server answered {response.status}")
            return await response.bytes()

    async def work():
        with http.Agent() as agent:
            expect(await fetch(f"{url}/file.txt", agent=agent), DATA)
            posted = {"method": "POST", "headers": {"Content-Type": "application/json"}}
            found = await fetch(f"{url}/ann", body="[1]", agent=agent, **posted)
            expect(json.loads(found), ["ann", [1]])

    async with listening(http.create_server(app), route) as port:
        url = f"http://{HOST}:{port}"
        yield work


async def converse(port):
    client = websocket.WebSocket(f"ws://{HOST}:{port}/")
    try:
        await events.once(client, "open")
        closed = events.once(client, "close")
        closed.catch(id)
        for message in (TEXT, DATA):
            client.send(message)
            found = await node.Promise.race([events.once(client, "message"), closed])
            if isinstance(found[0], int):
                raise ConnectionError(f"closed with {found[0]}")
            expect(found[0], message)
        client.close(1000)
        if (code := (await closed)[0]) != 1000:
            raise ConnectionError(f"closed with {code}")
    finally:
        client.on("error", lambda _: None).terminate()


@program(CONNECTED)
async def websockets(route):
    def greet(peer):
        peer.on("error", lambda _: None).on("message", lambda message: peer.send(message))

    server = http.create_server()
    websocket.WebSocketServer(server=server).on("connection", greet)
    async with listening(server, route) as port:
        yield lambda: converse(port)


async def application(scope, receive, send):
    if scope["type"] == "websocket":
        await receive()
        await send({"type": "websocket.accept"})
        while (message := await receive())["type"] == "websocket.receive":
            await send(message | {"type": "websocket.send"})
        return
    body, message = b"", {"more_body": True}
    while message["more_body"]:
        if (message := await receive())["type"] == "http.disconnect":
            return
        body += message["body"]
    headers = [(b"x-path", scope["raw_path"])]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body[:50], "more_body": True})
    await send({"type": "http.response.body", "body": body[50:]})


@program(CONNECTED)
async def asgi_app(route):
    async def work():
        await post_twice(http, f"http://{HOST}:{port}")
        await converse(port)

    options = {"lifespan": "off", "log_config": None, "timeout_graceful_shutdown": 0.1}
    async with asgi.Server(application, host=HOST, port=0, **options) as server:
        port = route(server.address().port)
        yield work


@program(CONNECTED)
async def transports(route):
    class Echo(asyncio.Protocol):
        def connection_made(self, transport):
            self.data_received = transport.write

    async def work():
        reader, writer = await asyncio.open_connection(HOST, port)
        with contextlib.closing(writer):
            writer.write(DATA)
            expect(await reader.readexactly(len(DATA)), DATA)

    with contextlib.closing(await node.get_loop().create_server(Echo, HOST, 0)) as server:
        port = route(server.sockets[0].getsockname()[1])
        yield work


PROGRAMS = LOCAL | CONNECTED
