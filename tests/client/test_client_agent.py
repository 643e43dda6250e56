"""Keeping connections, sharing them out, and what happens when they have gone stale."""

import asyncio
import gc
import socket
import threading
import time
import weakref

import pytest
from client_tools import CLOSE, RESET, SILENCE, body_of, failure_of, reply
from holdings import count_sockets
from on_the_loop import until
from waiting import wait_until

import pynodeloop as node
from pynodeloop import http, net
from pynodeloop.testing import FakeClock


def count(sockets):
    return sum(map(len, sockets.values()))


async def test_one_connection_serves_a_series(mock):
    server = await mock(reply(b"a"))
    requests = []
    for _ in range(3):
        requests.append(http.get(server.url))
        await body_of(requests[-1])
    assert [request.reused_socket for request in requests] == [False, True, True]
    assert http.global_agent.free_sockets == {f"127.0.0.1:{server.port}": [requests[0].socket]}


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (reply(b"a", "Connection: close"), {}),
        (reply(b"a", "Keep-Alive: timeout=1"), {}),
        (reply(b"a").replace(b"1.1", b"1.0"), {}),
        (reply(b"a") + reply(b"smuggled"), {}),
        (reply(b"a"), {"agent": False}),
        (reply(b"a"), {"headers": {"Connection": "close"}}),
    ],
    ids=["close", "hint", "1.0", "surplus", "no agent", "asked"],
)
async def test_connections_that_are_not_kept(mock, answer, options):
    server = await mock(answer)
    assert [await body_of(http.get(server.url, **options)) for _ in range(2)] == [b"a", b"a"]
    assert server.connections == 2
    assert (b"Connection: close" in server.requests[0]) == bool(options)
    await server.all_closed()


@pytest.mark.parametrize(("hint", "idle_timeout"), [(60, 10), (2, 60_000)])
async def test_an_idle_socket_is_closed_in_time(mock, agent, hint, idle_timeout):
    FakeClock(asyncio.get_running_loop())
    server = await mock(reply(b"", f"Keep-Alive: timeout={hint}"))
    chosen = agent(idle_timeout=idle_timeout)
    await body_of(http.get(server.url, agent=chosen))
    assert count(chosen.free_sockets) == 1
    await server.all_closed()
    assert chosen._pools == {node.get_loop(): {}}


@pytest.mark.limit("agents: sockets in a pool")
async def test_requests_queue_in_order_for_max_sockets(mock, agent):
    server, chosen = await mock(reply(b"a")), agent(max_sockets=1)
    requests = [http.get(f"{server.url}/{n}", agent=chosen) for n in range(200)]
    assert (count(chosen.sockets), count(chosen.requests)) == (1, 199)
    for request in requests[1::2]:
        request.on("error", lambda: None).destroy()
    await asyncio.gather(*map(body_of, requests[::2]))
    assert [int(head.split()[1][1:]) for head in server.requests] == [*range(0, 200, 2)]
    assert server.connections == 1


async def test_a_closed_sockets_place_goes_to_the_next(mock, agent):
    server, chosen = (
        await mock(CLOSE, [reply(b"a", "Connection: close"), CLOSE]),
        agent(max_sockets=1),
    )
    bodies = [node.spawn(body_of(http.get(server.url, agent=chosen))) for _ in range(4)]
    outcomes = await node.Promise.all_settled(bodies)
    assert [outcome.value for outcome in outcomes] == [None, b"a", b"a", b"a"]


async def test_max_free_sockets(mock, agent):
    server, chosen = await mock(reply()), agent(max_free_sockets=2)
    await asyncio.gather(*(body_of(http.get(server.url, agent=chosen)) for _ in range(5)))
    assert (server.connections, count(chosen.free_sockets), count(chosen.sockets)) == (5, 2, 0)


async def test_destroying_an_agent_fails_its_requests_without_a_retry(mock, agent):
    server, chosen = await mock(reply(), SILENCE), agent(max_sockets=1)
    await body_of(http.get(server.url, agent=chosen))
    failures = [node.spawn(failure_of(http.get(server.url, agent=chosen))) for _ in range(2)]
    await until(lambda: len(server.requests) == 2)
    chosen.destroy()
    assert [error.code for error in await node.Promise.all(failures)] == ["ECONNRESET"] * 2
    assert server.connections == 1


@pytest.mark.parametrize("ending", [CLOSE, RESET])
@pytest.mark.parametrize(
    ("method", "body"), [("GET", None), ("PUT", b"x" * 50_000)], ids=["GET", "PUT"]
)
async def test_an_idempotent_request_is_retried_on_a_stale_socket(mock, ending, method, body):
    server = await mock(reply(), ending, reply(b"again"))
    await body_of(http.get(server.url))
    assert await body_of(http.request(server.url, method=method).end(body)) == b"again"
    assert server.requests[1] == server.requests[2]
    assert (len(server.requests), server.connections) == (3, 2)


@pytest.mark.parametrize(
    ("method", "streamed", "ending", "times"),
    [
        ("GET", False, CLOSE, 2),
        ("POST", False, CLOSE, 1),
        ("PATCH", False, RESET, 1),
        ("PUT", True, CLOSE, 1),
        ("GET", False, [b"HTTP/1.1 2", CLOSE], 1),
    ],
)
async def test_what_is_not_retried(mock, method, streamed, ending, times):
    server = await mock(reply(), reply(), ending)
    await asyncio.gather(*(body_of(http.get(server.url)) for _ in range(2)))
    request = http.request(server.url, method=method)
    if streamed:
        request.write("a")
    assert (await failure_of(request.end())).code == "ECONNRESET"
    assert len(server.requests) - 2 == times


@pytest.mark.parametrize("farewell", [b"", reply(status="408 Timeout")], ids=["close", "408"])
async def test_a_request_that_had_not_left_moves_to_another_socket(mock, farewell):
    server = await mock(reply(b"a"))
    await body_of(http.get(server.url))
    request = http.request(server.url, method="POST")
    server.writers[0].write(farewell)
    server.writers[0].close()
    await until(lambda: server.connections == 2)
    assert await body_of(request.end("b")) == b"a"


async def test_a_close_that_the_loop_has_not_seen_yet_is_noticed(mock):
    server = await mock(reply(b"a"))
    await body_of(http.get(server.url))
    server.writers[0].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
    time.sleep(0.005)  # a socket that was in use a moment ago is not checked
    assert await body_of(http.request(server.url, method="POST").end("b")) == b"a"


async def test_an_agent_may_connect_in_its_own_way(mock, agent, monkeypatch):
    server = await mock(reply(b"a"))

    class Detour(http.Agent):
        def create_connection(self, **options):
            return net.connect(server.port, "127.0.0.1")

    monkeypatch.setattr(http, "global_agent", agent(Detour))
    assert await body_of(http.get("http://site.test/")) == b"a"
    assert await (await node.fetch("http://site.test/")).text() == "a"
    assert server.connections == 1


@pytest.mark.parametrize(
    "options",
    [{"max_sockets": 0}, {"idle_timeout": "1"}, {"timeout": 1}],
    ids=lambda o: next(iter(o)),
)
def test_bad_agent_options(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        http.Agent(**options)


@pytest.fixture
def threaded_url():
    """A server that keeps its connections, on a loop of its own."""
    loop = node.new_event_loop()

    async def listen():
        return http.create_server(lambda req, res: res.end("a")).listen(0, "127.0.0.1")

    port = loop.run_until_complete(listen()).address().port
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield f"http://127.0.0.1:{port}"
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_idle_sockets_neither_hold_nor_outlive_a_loop(threaded_url):
    chosen, sockets, loops = http.Agent(idle_timeout=600_000), count_sockets(), []

    async def ask():
        request = http.get(threaded_url, agent=chosen)
        await body_of(request)
        return request.reused_socket

    for _ in range(2):
        loop = node.new_event_loop()
        assert [loop.run_until_complete(ask()) for _ in range(2)] == [False, True]
        loop.run_until_idle()
        loop.close()
        loops.append(weakref.ref(loop))
    gc.collect()
    assert loops[0]() is None
    wait_until(lambda: count_sockets() <= sockets)  # the server's thread has ends to close too


def test_a_loop_can_close_in_the_middle_of_requests(threaded_url):
    loop, chosen = node.new_event_loop(), http.Agent(max_sockets=1)

    async def begin():
        await body_of(http.get(threaded_url, agent=chosen))
        return [http.request(threaded_url, agent=chosen, timeout=9000) for _ in range(2)]

    requests = loop.run_until_complete(begin())
    loop.close()
    for request in requests:
        with pytest.raises(RuntimeError, match="closed"):
            request.end()


async def test_create_connection_must_give_a_socket(agent):
    class Forgetful(http.Agent):
        def create_connection(self, **options):
            pass

    pool = agent(Forgetful, max_sockets=1)
    for _ in range(2):
        with pytest.raises(TypeError, match="result of create_connection"):
            http.get(agent=pool)
