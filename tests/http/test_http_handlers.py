"""Handlers: their tasks, their context, their errors, and what they may do to the connection."""

import asyncio
import contextvars
import gc

import pytest
from holdings import count_descriptors
from on_the_loop import turns, until
from raw_http import CHUNKED, MIB, post, request

import pynodeloop as node
from pynodeloop import fs, http, process, stream

variable = contextvars.ContextVar("variable")


def fail(*_):
    raise LookupError("a secret")


async def fail_later(*_):
    await node.sleep(1)
    fail()


async def await_cancelled(req, res, wait=True):
    future = asyncio.Future()
    node.set_immediate(future.cancel) if wait else future.cancel()
    await future


async def test_an_async_handler_is_a_task_from_its_first_line(serve, connect):
    async def answer(req, res):
        try:
            async with asyncio.timeout(0.001), asyncio.TaskGroup() as group:
                group.create_task(asyncio.sleep(60))
        except TimeoutError:
            res.end("timed out")

    assert (await connect(serve(answer)).ask(request())).body == b"timed out"


async def test_each_request_starts_from_the_servers_context(serve, connect):
    def answer(req, res):
        found = variable.get()
        variable.set(req.url)
        req.on("end", lambda: res.end(f"{found} {variable.get()}")).resume()

    variable.set("start-up")
    client = connect(serve(answer))
    variable.set("later")
    await client.send(post("/big", body=bytes(MIB)) + request("/next"))
    bodies = [(await client.response()).body for _ in "12"]
    assert bodies == [b"start-up /big", b"start-up /next"]


FAILURES = {
    "at once": fail,
    "in a task": fail_later,
    "in a tick": lambda: node.next_tick(fail),
    "in a timer": lambda: node.set_timeout(fail, 1),
    "in a promise": lambda: node.sleep(1).then(fail),
    "in a file callback": lambda: fs.read_file(__file__, fail),
    "in a data listener": lambda req: req.on("data", fail),
    "in an end listener": lambda req: req.on("end", fail).resume(),
    "after write_head": lambda req, res: fail(res.write_head(200, {"X-Private": "a secret"})),
    "by a cancellation": await_cancelled,
    "by an earlier cancellation": lambda req, res: await_cancelled(req, res, wait=False),
    "by a short body": lambda req, res: res.set_header("Content-Length", 9).end("short"),
    "by a missing file": lambda req, res: fs.create_read_stream(__file__ + ".no").pipe(res),
}


@pytest.mark.parametrize("handler", FAILURES.values(), ids=FAILURES)
async def test_an_error_costs_only_its_own_request(serve, connect, caplog, handler):
    client = connect(serve(handler))
    for _ in range(2):
        response = await client.ask(post("/path", body=b"body"))
        assert (response.status, response.body) == (500, b"Internal Server Error\n")
        assert response.get("x-private") is None
    await turns()
    assert caplog.messages == ["error in the handler of POST '/path'"] * 2


async def test_a_body_stops_at_the_chunk_that_failed(serve, connect, caplog):
    ended = []
    client = connect(serve(lambda req: req.on("data", fail).on("end", lambda: ended.append(1))))
    for _ in range(2):
        assert (await client.ask(post("/", body=bytes(MIB)))).status == 500
    assert (len(caplog.records), ended) == (2, [])


async def test_an_error_after_the_response_is_uncaught(serve, connect):
    uncaught = []
    process.on("uncaughtException", lambda error: uncaught.append(type(error)))
    client = connect(serve(lambda req, res: fail(res.end("done"))))
    assert (await client.ask(request())).body == b"done"
    assert uncaught == [LookupError]


async def test_a_real_error_is_logged_though_the_client_has_left(serve, connect, caplog):
    def answer(req, res):
        res.on("close", lambda: connect("\0pynodeloop: no such database"))
        client.reset()

    client = connect(serve(answer))
    await client.send(request())
    await until(lambda: caplog.records)
    assert "ConnectionRefusedError" in caplog.text


async def test_a_client_that_leaves_its_body_after_the_response_is_harmless(serve, connect, caplog):
    ended = asyncio.Event()

    async def accept(req, res):
        res.write_head(202).end()
        try:
            async for _ in req:
                pass
        finally:
            ended.set()

    client = connect(serve(accept))
    assert (await client.ask(post("/", "Content-Length: 9"))).status == 202
    client.close()
    await ended.wait()
    await turns()
    assert not caplog.records


async def test_a_handler_may_cancel_itself_when_its_client_leaves(serve, connect, caplog):
    async def answer(req, res):
        tasks.append(asyncio.current_task())
        res.on("close", tasks[0].cancel)
        client.reset()
        await asyncio.Future()

    tasks = []
    client = connect(serve(answer))
    await client.send(request())
    await until(lambda: tasks and tasks[0].cancelled())
    await turns()
    assert not caplog.records


async def test_a_source_that_fails_halfway_cuts_the_response(serve, connect):
    async def source():
        yield "one"
        await fail_later()

    client = connect(serve(lambda req, res: stream.Readable.from_(source()).pipe(res)))
    await client.send(request())
    await client.head()
    assert await client.rest() == b"3\r\none\r\n"


async def test_aborted_downloads_close_their_files(serve, connect, tmp_path, caplog):
    path = tmp_path / "large"
    with path.open("wb") as file:
        file.truncate(256 * MIB)
    server = serve(lambda req, res: fs.create_read_stream(path).pipe(res))
    await connect(server).ask(request("/", "Expect: nothing"))  # libuv opens a spare descriptor
    before = count_descriptors()
    gc.disable()
    try:
        for number in range(100):
            client = connect(server)
            await client.send(request())
            if number % 4:
                await client.head()
            client.close()
        await until(lambda: count_descriptors() <= before)
    finally:
        gc.enable()
    assert not caplog.records


async def test_destroying_a_socket_keeps_the_responses_before(serve, connect):
    server = serve(lambda req, res: req.socket.destroy() if req.url == "/bye" else res.end("kept"))
    client = connect(server)
    assert (await client.ask(request() + request("/bye"))).body == b"kept"
    assert await client.rest() == b""


ACTS = {
    "destroy req": lambda server, req, res: req.destroy(),
    "destroy res": lambda server, req, res: res.destroy(),
    "fail res": lambda server, req, res: res.destroy(LookupError()),
    "destroy socket": lambda server, req, res: req.socket.destroy(),
    "end socket": lambda server, req, res: req.socket.end(),
    "end res": lambda server, req, res: res.end(),
    "close": lambda server, req, res: server.close(),
    "close all": lambda server, req, res: server.close_all_connections(),
    "raise": fail,
}
MOMENTS = ["request", "req data", "req end", "req close", "res drain", "res finish", "res close"]


@pytest.mark.parametrize("act", ACTS.values(), ids=ACTS)
async def test_anything_may_be_done_at_any_moment(serve, connect, act):
    uncaught = set()
    process.on("uncaughtException", lambda error: uncaught.add(type(error)))
    message = post("/", CHUNKED, body=b"1\r\na\r\n1\r\nb\r\n0\r\n\r\n")

    async def try_at(moment, count):
        open_responses, acted = set(), []

        def do(req, res):
            acted.append(True)
            act(server, req, res)

        def answer(req, res):
            open_responses.add(res)
            res.on("close", lambda: open_responses.remove(res))
            if moment == "request":
                return do(req, res)
            name, event = moment.split()
            (req if name == "req" else res).on(event, lambda: do(req, res))
            req.on("end", lambda: res.writable and res.write(bytes(8 * MIB))).resume()
            return res.on("drain", res.end)

        server = serve(answer)
        client = connect(server)
        await client.send(message * count)
        while not acted:
            if await client.has_input():
                await asyncio.gather(client.receive(), return_exceptions=True)
        client.close()
        await until(lambda: not open_responses and server.connections == 0)

    for moment in MOMENTS:
        await try_at(moment, 1)
        await try_at(moment, 2)
    assert uncaught <= ({LookupError} if act is fail else set())


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_an_exit_in_a_handler_ends_the_run_and_another_run_goes_on(connect, error):
    def answer(req, res):
        res.end(req.url)
        if req.url == "/exit":
            raise error

    server = http.create_server(answer).listen(0, "127.0.0.1")
    client = connect(server)
    client.socket.send(request("/exit") + request("/next"))
    with pytest.raises(error):
        node.run()

    async def read():
        with server:
            bodies = [(await client.response()).body for _ in "12"]
        client.close()
        return bodies

    assert node.run(read()) == [b"/exit", b"/next"]
