"""Working set-ups, which random calls would seldom reach. The machine then abuses their parts."""

import asyncio
import socket

from certificates import secrets
from misuse_arguments import argument
from misuse_fence import COMMAND, HOST

import pynodeloop as node
from pynodeloop import (
    _native,
    asgi,
    child_process,
    crypto,
    dns,
    express,
    fs,
    http,
    https,
    net,
    readline,
    stream,
    tls,
    trace,
    websocket,
    worker_threads,
    zlib,
)

REQUESTS = [
    b"GET /data HTTP/1.1\r\nHost: a\r\n\r\n" * 3,
    b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n",
    b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n",
    b"GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\nrest",
    b"HEAD / HTTP/1.0\r\n\r\n",
]
SCENES = []


def scene(weight):
    def add(function):
        SCENES.extend([function] * weight)
        return function

    return add


def _listen(m, server):
    m.place.new_listener()
    m.keep(server).listen(fd=m.place.lend_listener())
    return m.place.port


def _visit(m, port):
    """As one of three kinds of HTTP client."""
    url, kind = f"http://{HOST}:{port}/data", m.pick(["raw", "request", "request", "fetch"])
    if kind == "raw":
        m.keep(net.connect(port, HOST)).write(m.pick(REQUESTS))
    elif kind == "fetch":
        m.keep(node.fetch(url, signal=m.abort_signal())).then(m.callback())
    else:
        agent = m.keep(http.Agent(max_sockets=1))
        m.keep(http.get(url, m.callback(), agent=agent))
        request = m.keep(http.request(url, m.callback(), method="POST", agent=agent))
        m.meddle(request)
        request.write(b"body")


def _handler(m):
    meddle = m.callback()

    def handle(req, res):
        m.keep(req, res)
        for _ in range(m.pick([0, 2, 5])):
            m.meddle(res)
        m.pick([res.end, res.write, id, id])(b"answer")
        return meddle(req, res)

    return handle


@scene(3)
def timers_and_promises(m):
    m.keep(node.set_timeout(m.callback(), 1), node.set_interval(m.callback(), 1))
    m.keep(node.set_immediate(m.callback()), node.Promise(m.callback()), node.sleep(1))
    m.keep(*node.Promise.with_resolvers(), node.spawn(m.coroutine()))


@scene(6)
def streams(m):
    m.keep(stream.Readable.from_(argument(m, "", "iterable")), stream.PassThrough())
    m.keep(stream.Readable(read=m.callback()), stream.Writable(write=m.callback()))
    kind, hooks = m.pick(
        [(stream.Duplex, "read write writev"), (stream.Transform, "transform flush")]
    )
    names = [*hooks.split(), "final", "destroy", "construct", "high_water_mark", "object_mode"]
    m.keep(kind(**{name: argument(m, "", name) for name in names if m.chance(0.6)}))


@scene(3)
def pipes(m):
    source = m.keep(m.pick([fs.create_read_stream, stream.Readable.from_])("data"))
    middle = m.pick([zlib.create_gzip, zlib.create_gunzip, lambda: crypto.create_hash("sha1")])()
    stages = m.keep_piped(source, middle, fs.create_write_stream("copy"))
    if m.chance(0.5):
        m.keep(stream.pipeline(*stages))
    else:
        source.pipe(middle).pipe(stages[-1])


@scene(2)
def files(m):
    m.keep(fs.open("data", "r+")).then(m.callback())
    m.keep(fs.watch("folder", m.callback()), fs.write_file("folder/inner", "x"))
    m.keep(fs.stat("data"), dns.lookup(HOST)).then(m.callback())
    fs.readdir("folder", with_file_types=True).then(lambda entries: m.keep(*entries))


@scene(3)
def codecs(m):
    m.keep(crypto.create_hash("shake128", 8), crypto.create_hmac("sha1", "key"))
    m.keep(zlib.create_deflate(), zlib.create_unzip()).write(b"data")
    source = m.keep(stream.PassThrough())
    source.write("line\n" * 9)
    m.keep(anext(m.keep(aiter(m.keep(readline.create_interface(source))))))
    m.keep(anext(m.keep(aiter(m.keep(stream.Readable.from_("abc"))))))


@scene(2)
def standard_streams(m):
    m.keep(_native.Output(1, None, False), _native.Input()).write(b"data")


@scene(2)
def internals(m):
    if not m.with_private:
        return
    m.keep(_native.trace_monitor(), _native.SecureContext(0, 0))
    m.keep(_native.line_open(m.place.lend_socket().detach(), m.callback()))
    m.keep(_native.Channel(m.place.lend_socket().detach(), *(m.callback() for _ in range(3))))
    port = _listen(m, http.create_server(_handler(m)))
    plan = (REQUESTS[0][:31], False, True, 2, 10, 1e9, 1e9, 0)
    m.keep(_native.start_load(HOST, port, None, *plan, m.callback()))


@scene(4)
def tcp(m):
    port = _listen(m, net.create_server(m.callback(), allow_half_open=m.chance(0.5)))
    m.keep(net.connect(port, HOST, m.callback(), signal=m.abort_signal())).write(b"hello")
    m.keep(net.Socket())


@scene(3)
def secure(m):
    server, client = secrets()
    if m.chance(0.5):
        port = _listen(m, tls.create_server(m.callback(), **server))
        below = {"socket": m.keep(net.connect(port, HOST))} if m.chance(0.3) else {}
        m.keep(tls.connect(port, HOST, m.callback(), **client, **below)).write(b"hello")
    else:
        port = _listen(m, https.create_server(_handler(m), **server))
        agent = m.keep(https.Agent(**client))
        m.keep(https.get(f"https://{HOST}:{port}/", m.callback(), agent=agent))


@scene(8)
def web(m):
    server = http.create_server(_handler(m))
    server.on(m.pick(["upgrade", "connection", "checkContinue", "clientError"]), m.callback())
    _visit(m, _listen(m, server))


@scene(4)
def routes(m):
    app, meddle = m.keep(express.App()), m.callback()

    def middleware(req, res, next):
        m.keep(req, res, next)
        meddle()
        return next()

    app.use(middleware, m.pick([express.static("."), express.raw(), middleware]))
    app.all("/:name", _handler(m))
    _visit(m, _listen(m, http.create_server(app)))


@scene(4)
def websockets(m):
    server = http.create_server()
    m.keep(websocket.WebSocketServer(server=server)).on("connection", m.callback())
    client = m.keep(websocket.WebSocket(f"ws://{HOST}:{_listen(m, server)}/"))
    client.on("open", lambda: client.send("hello")).on("message", m.callback())


@scene(4)
def asgi_app(m):
    async def app(scope, receive, send):
        m.keep(receive, send)
        for _ in range(4):
            m.meddle()
            await m.keep(receive() if m.chance(0.3) else send(argument(m, "", "message")))

    m.place.new_listener()
    quiet = {"lifespan": "off", "log_config": None, "timeout_graceful_shutdown": 0.01}
    server = m.keep(asgi.Server(app, fd=m.place.lend_listener(), **quiet))
    node.spawn(server.start())
    if m.chance(0.2):
        m.keep(websocket.WebSocket(f"ws://{HOST}:{m.place.port}/"))
    else:
        _visit(m, m.place.port)


@scene(4)
def transports(m):
    class Meddler(asyncio.Protocol):
        connection_made = connection_lost = data_received = eof_received = m.callback()
        datagram_received = error_received = pause_writing = resume_writing = m.callback()

    class BufferedMeddler(asyncio.BufferedProtocol):
        connection_made = buffer_updated = m.callback()

        def get_buffer(self, hint):
            m.meddle()
            return argument(m, "", "buffer")

    async def connect():
        for end in socket.socketpair():
            made = await loop.create_connection(m.pick([Meddler, BufferedMeddler]), sock=end)
            m.keep(made[0]).write(b"hello")
        address = (HOST, m.place.datagram_port)
        m.keep(*await loop.create_datagram_endpoint(Meddler, remote_addr=address))

    loop = m.keep(node.get_loop())
    m.keep(loop.call_soon(m.callback()), loop.call_later(0.001, m.callback()))
    m.keep(loop.create_future(), loop.create_task(connect()))


@scene(2)
def children(m):
    child = m.keep(child_process.spawn(COMMAND, stdio=["pipe"] * 3 + ["ipc"] * m.chance(0.5)))
    m.keep(child.stdin, child.stdout).write(b"hello")


@scene(1)
def workers(m):
    if m.chance(0.5):
        m.keep(worker_threads.Worker(int)).on("exit", m.callback())
    else:
        m.keep(m.keep(worker_threads.WorkerPool(1)).run(int))


@scene(1)
def tracing(m):
    m.keep(trace.record(50), trace.watch(1, m.callback()))
