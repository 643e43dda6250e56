"""Whatever a listener does, and whenever the loop ends, a request closes and is let go of."""

import asyncio
import gc
import itertools
import sys

import pytest
from client_tools import CHUNKED, CLOSE, body_of
from holdings import count_sockets
from on_the_loop import turns, until
from sanitizers import collect_all

import pynodeloop as node
from pynodeloop import http, process

INTERIM = b"HTTP/1.1 100 Continue\r\n\r\n"
CHUNKS = CHUNKED + b"1\r\na\r\n1\r\nb\r\n"
REPLIES = {
    "whole": INTERIM + CHUNKS + b"0\r\nA: b\r\n\r\n",
    "cut": [INTERIM + CHUNKS, CLOSE],
    "until the close": [b"HTTP/1.1 200 OK\r\n\r\nab", CLOSE],
    "malformed": CHUNKS + b"?",
    "upgrade": b"HTTP/1.1 101 Switching\r\n\r\nab",
}
REQUEST_EVENTS = ["socket", "finish", "continue", "response", "upgrade", "error", "close"]
RESPONSE_EVENTS = ["data", "end"]
DEEDS = {
    "destroy the request": lambda request, response, pool: request.destroy(),
    "destroy the response": lambda request, response, pool: response and response.destroy(),
    "destroy the socket": lambda request, response, pool: request.socket.destroy(),
    "destroy the agent": lambda request, response, pool: pool.destroy(),
    "write": lambda request, response, pool: request.flush_headers() or request.end("late"),
    "attach": lambda request, response, pool: request._attach(request.socket, None),
    "raise": lambda request, response, pool: 1 / 0,
}


def ignore(error):
    pass


def live_requests():
    collect_all()
    return sum(type(thing) is http.ClientRequest for thing in gc.get_objects())


async def meddle(url, pool, event, deed):
    """Returns the body, if the response told of its end."""
    request = http.request(url, method="POST", agent=pool).on("error", ignore)
    response, chunks, bodies = None, [], []

    def act(*_):
        try:
            deed(request, response, pool)
        except Exception:
            node.set_immediate(request.destroy)  # the body's flow may have been broken off
            raise

    def read(message):
        nonlocal response
        response = message.on("error", ignore).on("data", chunks.append)
        response.on("end", lambda: bodies.append(b"".join(chunks)))
        if event in RESPONSE_EVENTS:
            response.once(event, act)

    request.on("response", read).on("upgrade", lambda res, socket: socket.destroy())
    closed = node.Promise(lambda resolve: request.once("close", resolve))
    if event in REQUEST_EVENTS:
        request.once(event, act)
    request.end("x")
    await closed
    return bodies[0] if bodies else None


@pytest.mark.parametrize("kind", REPLIES)
async def test_a_listener_may_do_anything(mock, agent, stack, kind):
    server, pool = await mock(REPLIES[kind]), agent(max_sockets=1)
    process.on("uncaughtException", ignore)
    stack.callback(process.off, "uncaughtException", ignore)
    possible = {None, b"ab"} if kind in ("whole", "until the close") else {None}
    cases = itertools.product(REQUEST_EVENTS + RESPONSE_EVENTS, DEEDS.values())
    bodies = await asyncio.gather(*(meddle(server.url, agent(), *case) for case in cases))
    assert set(bodies) == possible
    for case in itertools.product(REQUEST_EVENTS + RESPONSE_EVENTS, DEEDS.values()):
        assert await meddle(server.url, pool, *case) in possible


@pytest.mark.parametrize("turns", range(8))
def test_the_loop_may_close_at_any_point(turns):
    async def begin():
        server = http.create_server(lambda req, res: res.write("a")).listen(0, "127.0.0.1")
        url, pool = f"http://127.0.0.1:{server.address().port}", http.Agent(max_sockets=2)
        made = [http.get(url, agent=pool, timeout=5000) for _ in range(3)]
        for _ in range(turns):
            await asyncio.sleep(0)
        return made

    before, loop = count_sockets(), node.new_event_loop()
    requests = loop.run_until_complete(begin())
    loop.close()
    assert count_sockets() == before
    for request in requests:
        with pytest.raises(RuntimeError):
            request.set_timeout(1)


async def test_nothing_piles_up(serve, agent):
    def answer(req, res):
        return res.write("a") if req.url == "/endless" else res.end("a")

    server, pool, signal = serve(answer), agent(), node.AbortController().signal
    url, sockets = server.url, count_sockets()

    async def work():
        for _ in range(500):
            await body_of(http.get(url, agent=pool, signal=signal))
            await (await node.fetch(url, agent=pool, signal=signal)).text()
            await node.fetch(url, agent=pool, signal=signal)
            (await node.fetch(f"{url}/endless", agent=pool, signal=signal)).close()
            http.get(url, agent=pool, signal=signal).on("error", ignore).destroy()
        pool.destroy()
        await body_of(http.get(url, agent=False))  # the server has now accepted all the others
        server.close_all_connections()
        await until(lambda: count_sockets() <= sockets)
        await turns()  # a connection is let go of in the close phase, after its descriptor
        return live_requests(), sys.getallocatedblocks()

    _, before = await work()
    requests, after = await work()
    assert requests < 5
    assert after - before < 400
