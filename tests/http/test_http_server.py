"""http.Server: listening, its events, its timeout and closing."""

import asyncio
import errno
import os
import resource
import socket

import pytest
from on_the_loop import turns, until
from raw_http import CHUNKED, MIB, Client, post, request

from pynodeloop import events, http
from pynodeloop.testing import FakeClock

UPGRADE = ("Connection: Upgrade", "Upgrade: echo")
EXPECT = ("Expect: 100-continue", "Content-Length: 4")
SWITCH = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\n\r\n"


def hello(req, res):
    res.end("hello")


async def test_it_listens_on_loopback_by_default(connect, monkeypatch):
    monkeypatch.delenv("PYNODELOOP_HOST", raising=False)
    async with http.create_server(hello).listen(0) as server:
        assert server.address()[:2] == ("127.0.0.1", "IPv4")
        assert (await connect(server).ask(request())).body == b"hello"
        with socket.socket() as other:  # possible only if the server has left this address free
            other.bind(("127.0.0.2", server.address().port))
    assert (server.listening, server.address()) == (False, None)


async def test_the_default_includes_ipv6_loopback(opened, monkeypatch):
    monkeypatch.delenv("PYNODELOOP_HOST", raising=False)
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    async with http.create_server(hello).listen(0) as server:
        opened.clients.append(Client(("::1", server.address().port), socket.AF_INET6))
        assert (await opened.clients[0].ask(request())).body == b"hello"


async def test_the_environment_names_the_host_unless_the_call_does(monkeypatch):
    monkeypatch.setenv("PYNODELOOP_HOST", "127.0.0.2")
    for host, expected in [(None, "127.0.0.2"), ("127.0.0.1", "127.0.0.1")]:
        async with http.create_server().listen(0, host) as server:
            assert server.address().address == expected


async def test_a_port_in_use_is_an_error_that_names_it(serve):
    port = serve().address().port
    heard = asyncio.Queue()
    http.create_server().listen(port, "127.0.0.1").on("error", heard.put_nowait)
    assert (await heard.get()).code == "EADDRINUSE"
    with pytest.raises(OSError, match=f"port {port}"):
        await http.create_server().listen(port, "127.0.0.1")


async def test_a_unix_socket(connect, tmp_path):
    path = tmp_path / "socket"
    async with http.create_server(hello).listen(path) as server:
        assert (await connect(server).ask(request())).body == b"hello"
    assert not path.exists()


async def test_a_unix_client_that_sends_and_leaves_is_noticed(connect, tmp_path):
    async with http.create_server().listen(tmp_path / "socket") as server:
        client = connect(server)
        await client.send(request())
        client.close()
        _, res = await events.once(server, "request")
        await events.once(res, "close")
        assert not res.writable_finished


async def test_clients_wait_while_descriptors_are_out(serve, connect, caplog):
    server = serve(hello)
    clients = [connect(server) for _ in range(3)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    lowest_free = os.dup(0)
    os.close(lowest_free)
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limits[1]))
    try:
        await until(lambda: caplog.records)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [(await client.ask(request())).body for client in clients] == [b"hello"] * 3
    assert len(caplog.records) == 1
    assert os.strerror(errno.EMFILE) in caplog.text


async def test_a_crowd_is_accepted_in_a_few_turns(serve, connect):
    server = serve(hello)
    for _ in range(100):
        connect(server)
    await turns(3)
    assert server.connections == 100


async def test_the_connection_event_gives_the_requests_socket(serve, connect):
    server = serve(lambda req, res: res.end(req.socket.label))
    server.on("connection", lambda socket: setattr(socket, "label", "mine"))
    assert (await connect(server).ask(request())).body == b"mine"


async def test_check_continue_may_accept(serve, connect):
    server = serve().on("checkContinue", lambda req, res: (res.write_continue(), req.pipe(res)))
    client = connect(server)
    assert (await client.ask(post("/", *EXPECT))).status == 100
    response = await client.ask(b"body")
    assert (response.body, response.get("connection")) == (b"body", "keep-alive")


async def test_check_continue_may_refuse_and_that_ends_the_connection(serve, connect):
    client = connect(serve(hello).on("checkContinue", lambda req, res: res.write_head(413).end()))
    response = await client.ask(post("/", *EXPECT))
    assert (response.status, response.get("connection")) == (413, "close")
    assert await client.rest() == b""


async def test_check_expectation(serve, connect):
    client = connect(serve().on("checkExpectation", hello))
    assert (await client.ask(request("/", "Expect: miracles"))).body == b"hello"


def echo(req, socket, head):
    socket.write(SWITCH + head)
    socket.pipe(socket)


@pytest.mark.parametrize(
    ("event", "message"),
    [("upgrade", request("/", *UPGRADE)), ("connect", request("test:443", method="CONNECT"))],
)
async def test_a_listener_takes_the_connection_over(serve, connect, event, message):
    server = serve(hello, keep_alive_timeout=1).on(event, echo)
    client = connect(server)
    assert (await client.ask(request() + message + b"early")).body == b"hello"
    assert (await client.response()).status == 101
    await asyncio.sleep(0.005)
    server.close_idle_connections()
    await client.send(request())
    client.half_close()
    assert await client.rest() == b"early" + request()


async def test_an_upgrade_that_expects_it_is_first_told_to_continue(serve, connect):
    client = connect(serve().on("upgrade", echo))
    assert (await client.ask(post("/", *UPGRADE, *EXPECT))).status == 100
    assert (await client.response()).status == 101


async def test_a_client_error_listener_may_answer(serve, connect):
    errors = []

    def answer(error, socket):
        errors.append((error.code, error.status))
        socket.end("HTTP/1.1 418 Mine\r\n\r\n")

    client = connect(serve(hello).on("clientError", answer))
    assert (await client.ask(request() + b"?\r\n")).body == b"hello"
    assert await client.rest() == b"HTTP/1.1 418 Mine\r\n\r\n"
    assert errors == [("HPE_INVALID_METHOD", 400)]


async def test_a_client_error_listener_that_only_watches_changes_nothing(serve, connect):
    FakeClock(asyncio.get_running_loop())
    errors = []
    server = serve(headers_timeout=50).on("clientError", lambda error: errors.append(error))
    assert (await connect(server).ask(b"GET /")).status == 408
    assert [(type(e), e.code) for e in errors] == [(TimeoutError, "ERR_HTTP_REQUEST_TIMEOUT")]


async def test_a_refused_request_cannot_be_answered_as_well(serve, connect):
    def answer_too(res):
        res.flush_headers()
        tried.append(True)

    tried = []
    server = serve(lambda req, res: server.on("clientError", lambda: answer_too(res)))
    assert (await connect(server).ask(post("/", CHUNKED, body=b"zz"))).status == 400
    assert tried


async def test_a_silent_exchange_is_closed_at_the_timeout(serve, connect):
    server = serve(lambda: None, timeout=20)
    client = connect(server)
    await client.send(request())
    assert await client.rest() == b""


@pytest.mark.parametrize("who", ["server", "req", "res"])
async def test_a_timeout_listener_decides_instead(serve, connect, who):
    def answer(req, res):
        owner = {"server": server, "req": req, "res": res}[who]
        assert owner.set_timeout(10, lambda: res.write_head(503).end()) is owner
        req.socket.set_timeout(10)

    server = serve(answer)
    assert (await connect(server).ask(post("/", "Content-Length: 1"))).status == 503


async def test_a_handlers_timeout_ends_with_its_request(serve, connect):
    async def answer(req, res):
        if req.url == "/strict":
            res.set_timeout(5)
        else:
            await asyncio.sleep(0.02)
        res.end("done")

    client = connect(serve(answer))
    assert [(await client.ask(request(url))).body for url in ("/strict", "/")] == [b"done"] * 2


async def test_the_timeout_ends_a_stalled_download_but_not_a_slow_one(serve, connect):
    FakeClock(asyncio.get_running_loop()).patience = 200  # TCP's own timers go by real time
    server = serve(lambda req, res: res.end(bytes(64 * MIB)), timeout=200)
    client = connect(server)
    await client.send(request())
    for _ in range(25):
        await client.skip(2 * MIB)
        await asyncio.sleep(0.015)
    assert server.connections == 1
    await until(lambda: server.connections == 0)


async def test_limits_are_checked_and_can_change_while_it_runs(serve, connect):
    server = serve(hello)
    limits = (
        server.headers_timeout,
        server.request_timeout,
        server.timeout,
        server.max_header_size,
    )
    assert limits == (60_000, 300_000, 0, 16_384)
    for value, error in [("1", TypeError), (-1, ValueError), (float("nan"), ValueError)]:
        with pytest.raises(error, match="keep_alive_timeout"):
            server.keep_alive_timeout = value
    server.keep_alive_timeout = 9000
    assert (await connect(server).ask(request())).get("keep-alive") == "timeout=9"


def test_a_handler_that_needs_more_arguments_is_refused():
    with pytest.raises(TypeError, match=r"\(req, res\)"):
        http.create_server(lambda req, res, third: None)


async def test_closing_does_not_wait_for_a_client_that_was_promised_keep_alive(serve, connect):
    server = serve(lambda req, res: (res.end("last"), server.close()))
    client = connect(server)
    assert (await client.ask(request())).body == b"last"
    assert await client.rest() == b""
    await turns()
    assert server.connections == 0


@pytest.mark.parametrize(("version", "sign"), [("1.1", EOFError), ("1.0", ConnectionResetError)])
async def test_closing_all_connections_never_looks_like_an_end(serve, connect, version, sign):
    def answer(req, res):
        res.flush_headers()
        server.close_all_connections()

    server = serve(answer)
    with pytest.raises(sign):
        await connect(server).ask(request(version=version))


async def test_it_can_listen_again(serve, connect):
    server = await serve(hello).close()
    await server.listen(0, "127.0.0.1")
    assert (await connect(server).ask(request())).get("connection") == "keep-alive"


@pytest.mark.parametrize(
    ("options", "due"),
    [
        ({}, [1, 0]),
        ({"no_delay": False, "keep_alive": True, "keep_alive_initial_delay": 7000}, [0, 1, 7]),
    ],
)
async def test_tcp_options_reach_the_kernel(connect, options, due):
    names = [
        (socket.IPPROTO_TCP, socket.TCP_NODELAY),
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE),
        (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE),
    ]

    def report(req, res):
        with socket.socket(fileno=os.dup(req.socket._descriptor())) as copy:
            res.end(bytes(copy.getsockopt(*name) for name in names[: len(due)]))

    async with http.create_server(report, **options).listen(0) as server:
        assert list((await connect(server).ask(request())).body) == due
