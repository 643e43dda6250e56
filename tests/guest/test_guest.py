"""The loop as a guest of stock asyncio and of uvloop."""

import asyncio
import contextlib
import contextvars
import gc
import os
import signal
import sys
import threading
import time
import weakref

import anyio
import pytest
import uvloop
from holdings import count_descriptors
from waiting import wait_until

import pynodeloop as node
from pynodeloop import child_process, crypto, events, express, fs, http, net, process, stream
from pynodeloop.websocket import WebSocket, WebSocketServer


@pytest.fixture(params=[asyncio.SelectorEventLoop, uvloop.new_event_loop], ids=["stock", "uvloop"])
def new_host(request):
    return request.param


@pytest.fixture
def hosted(new_host):
    """Runs an async function on a new host. As a decorator it is the body of a test."""

    def run(main):
        with asyncio.Runner(loop_factory=new_host) as runner:
            return runner.run(main())

    return run


def url_of(server):
    return f"http://127.0.0.1:{server.address().port}/"


def test_callbacks_run_in_nodes_order_while_the_host_waits_for_something_else(hosted):
    @hosted
    async def _():
        seen, done = [], asyncio.Event()

        def begin():
            node.set_timeout(lambda: (seen.append("timeout"), done.set()), 20)
            node.set_immediate(seen.append, "immediate")
            node.queue_microtask(seen.append, "microtask")
            node.next_tick(seen.append, "tick")

        node.set_timeout(begin, 1)
        await done.wait()
        assert seen == ["tick", "microtask", "immediate", "timeout"]


def test_timers_are_never_early(hosted):
    @hosted
    async def _():
        for delay in [1, 2, 1.5] * 10:
            start = time.monotonic()
            await node.sleep(delay)
            assert time.monotonic() - start >= delay / 1000


def test_an_idle_guest_takes_no_turns(hosted):
    @hosted
    async def _():
        async with http.create_server(lambda req, res: res.end()).listen(0):
            timer = node.set_timeout(int, 600_000)
            loop = node.get_loop()
            await node.sleep(5)
            for _ in range(10):
                await asyncio.sleep(0)
            turns = loop.turns
            await asyncio.sleep(0.1)
            assert loop.turns == turns
            timer.close()


def test_a_method_of_an_old_object_wakes_the_guest(hosted):
    @hosted
    async def _():
        received = asyncio.Queue()
        server = net.create_server(lambda peer: peer.on("data", received.put_nowait).on("end", int))
        async with server.listen(0):
            client = net.connect(server.address().port)
            await events.once(client, "connect")
            await asyncio.sleep(0.01)
            client.end("late")
            assert await received.get() == b"late"
            client.resume()


def test_endless_immediates_leave_the_host_its_turns(hosted):
    @hosted
    async def _():
        pending = []

        def again():
            pending[:] = [node.set_immediate(again)]

        again()
        await asyncio.sleep(0.01)
        node.clear_immediate(*pending)


def test_tasks_start_at_once_and_are_the_hosts(hosted):
    @hosted
    async def _():
        host, queue, seen = asyncio.get_running_loop(), asyncio.Queue(), []

        async def work():
            seen.append(asyncio.current_task().get_loop())
            async with asyncio.timeout(60):
                return await queue.get(), await node.sleep(1, "b")

        outer = asyncio.current_task()
        promise = node.spawn(work())
        assert (seen, asyncio.current_task()) == ([host], outer)
        host.call_later(0.005, queue.put_nowait, "a")
        assert await promise == ("a", "b")
        assert "call_soon" not in vars(host)


def test_a_handler_uses_what_was_made_on_the_host(hosted):
    @hosted
    async def _():
        answer = asyncio.get_running_loop().create_future()

        async def handle(req, res):
            asyncio.get_running_loop().call_soon(answer.set_result, "pooled")
            res.json([await answer, await asyncio.to_thread(str, req.params["id"])])

        app = express.App()
        app.get("/:id", handle)
        async with app.listen(0) as server:
            assert await (await node.fetch(url_of(server) + "7")).json() == ["pooled", "7"]


def test_asyncio_combines_and_cancels_promises(hosted):
    @hosted
    async def _():
        assert await asyncio.gather(node.sleep(2, "a"), node.sleep(1, "b")) == ["a", "b"]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(node.Promise.with_resolvers().promise, 0.005)


def test_a_rejection_that_gather_takes_is_not_unhandled(hosted, capsys):
    @hosted
    async def _():
        with pytest.raises(KeyError):
            await asyncio.gather(node.Promise.reject(KeyError()))
        await node.sleep(5)

    assert capsys.readouterr().err == ""


def test_a_hosts_task_resumes_before_the_next_phase(hosted):
    @hosted
    async def _():
        emitter = events.EventEmitter()

        def begin():
            emitter.emit("first")
            node.set_immediate(emitter.emit, "second", 2)

        node.set_timeout(begin, 1)
        await events.once(emitter, "first")
        assert list(await events.once(emitter, "second")) == [2]


def test_files_streams_hashes_children_and_websockets(hosted, tmp_path):
    @hosted
    async def _():
        data, path = os.urandom(300_000), tmp_path / "data"
        await fs.write_file(path, data)
        assert b"".join([chunk async for chunk in fs.create_read_stream(path)]) == data
        await stream.pipeline(fs.create_read_stream(path), fs.create_write_stream(f"{path}.copy"))
        assert await fs.read_file(f"{path}.copy") == data
        assert len(await crypto.pbkdf2("a", "b", 100, 64, "sha512")) == 64
        child = child_process.spawn("echo", ["hello"])
        assert b"".join([chunk async for chunk in child.stdout]) == b"hello\n"
        async with http.create_server().listen(0) as server:
            WebSocketServer(server=server).on("connection", lambda peer: peer.send("first"))
            client = WebSocket(url_of(server).replace("http", "ws"))
            await events.once(client, "open")
            assert (await events.once(client, "message"))[0] == "first"
            client.close()
        node.run()


def test_uncaught_errors_are_printed_and_the_loop_goes_on(hosted, capsys):
    @hosted
    async def _():
        node.set_immediate(lambda: 1 / 0)
        node.Promise.reject(KeyError("nobody"))
        await node.sleep(1)
        node.run()

    printed = capsys.readouterr().err
    assert "ZeroDivisionError" in printed
    assert "KeyError: 'nobody'" in printed


def test_listeners_of_process_come_first(hosted, capsys):
    @hosted
    async def _():
        heard = asyncio.Queue()
        process.on("uncaughtException", heard.put_nowait)
        process.on("SIGUSR1", lambda: 1 / 0)
        signal.raise_signal(signal.SIGUSR1)
        assert isinstance(await heard.get(), ZeroDivisionError)

    assert capsys.readouterr().err == ""


def test_exiting_in_a_callback_ends_the_host(hosted):
    async def main():
        node.set_timeout(sys.exit, 1, 3)
        await asyncio.sleep(600)

    with pytest.raises(SystemExit, match="3"):
        hosted(main)


def test_run_blocks_until_the_work_is_done(hosted):
    @hosted
    async def _():
        seen, task = [], asyncio.current_task()

        async def later():
            await asyncio.sleep(0.002)
            seen.append(await node.sleep(1, "task"))

        for _ in range(3):  # before any await, and then woken by the guest
            node.set_timeout(later, 1)
            node.run()
            assert seen.pop() == "task"
            assert node.run(asyncio.sleep(0.001, "main")) == "main"
            with pytest.raises(FileNotFoundError):
                node.run(fs.read_file("/absent/file"))
            assert asyncio.current_task() is task
            await node.sleep(1)


def test_run_inside_a_callback_or_a_spawned_task_is_refused(hosted):
    @hosted
    async def _():
        async def nested():
            await asyncio.sleep(0)
            node.run()

        for begin in lambda: node.sleep(1).then(lambda: node.run()), nested:
            with pytest.raises(RuntimeError, match="await the work"):
                await node.spawn(begin())


def test_a_stock_host_goes_on_during_run():
    async def main():
        seen, host = [], asyncio.get_running_loop()
        shared = contextvars.copy_context()

        async def block():
            host.call_soon(seen.append, "same context", context=shared)
            node.spawn(asyncio.sleep(0.005))
            node.run()
            seen.append("ran")

        task = host.create_task(block(), context=shared)
        host.call_soon(seen.append, "same turn")
        await task
        assert seen == ["same turn", "same context", "ran"]

    asyncio.run(main())


def test_runs_with_nothing_to_do_leave_nothing_behind():
    async def main():
        host = asyncio.get_running_loop()
        host.call_soon(int)
        node.run()
        queued = len(host._ready)
        for _ in range(10):
            node.run()
        assert len(host._ready) == queued

    asyncio.run(main())


def test_cancelling_the_caller_ends_run_and_its_main():
    ended = []

    async def wait():
        try:
            await asyncio.sleep(600)
        finally:
            ended.append(await node.sleep(1, True))

    async def main():
        node.set_timeout(asyncio.current_task().cancel, 5)
        node.run(wait())

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert ended == [True]


def test_run_says_when_it_would_block_tasks_of_uvloop():
    async def main():
        promise = node.spawn(asyncio.sleep(0.001))
        with pytest.raises(RuntimeError, match="uvloop"):
            node.run()
        await promise

    uvloop.run(main())


def test_a_server_lives_from_one_host_to_the_next(hosted):
    server = http.create_server(lambda req, res: res.end("here")).listen(0)

    async def ask():
        return await (await node.fetch(url_of(server))).text()

    assert [hosted(ask), hosted(ask), node.run(node.spawn(ask()).finally_(server.close))] == [
        "here"
    ] * 3


def test_work_that_a_host_leaves_is_done_by_the_next_run(hosted):
    seen = []

    @hosted
    async def _():
        node.spawn(asyncio.sleep(600))
        node.set_timeout(seen.append, 50, "timer")

    node.run()
    assert seen == ["timer"]


def test_a_host_closed_under_its_tasks_is_forgotten(new_host):
    async def wait(promise):
        await promise

    async def begin():
        node.spawn(wait(deferred.promise))

    deferred, host = node.Promise.with_resolvers(), new_host()
    host.set_exception_handler(lambda *_: None)
    host.run_until_complete(begin())
    host.close()
    deferred.resolve()
    node.run()
    assert not node.get_loop()._spawned
    forgotten = weakref.ref(host)
    del host
    gc.collect()
    assert forgotten() is None


def test_a_host_that_resumes_catches_up(new_host):
    async def touch():
        await node.sleep(1)

    with asyncio.Runner(loop_factory=new_host) as runner:
        runner.run(touch())
        node.run(node.sleep(1))
        done = asyncio.Event()
        node.set_timeout(done.set, 5)
        runner.run(done.wait())


def test_a_task_from_before_the_host_finishes_on_its_own_loop(hosted):
    async def early():
        await asyncio.sleep(0.002)
        await node.sleep(1)
        await asyncio.sleep(0)
        return asyncio.get_running_loop()

    promise = node.spawn(early())

    async def main():
        return await promise

    assert hosted(main) is node.get_loop()


def test_closing_the_loop_under_a_host_leaves_no_descriptor(hosted):
    @hosted
    async def _():
        node.get_loop().close()
        before = count_descriptors()
        for _ in range(3):
            await node.sleep(1)
            node.get_loop().close()
        # In the portable build a thread closes the last of them.
        wait_until(lambda: count_descriptors() <= before, "a descriptor was left")


def test_a_task_stays_current_when_what_it_spawns_closes_the_loop(hosted):
    async def close():
        node.get_loop().close()

    @hosted
    async def _():
        task = asyncio.current_task()
        with contextlib.suppress(RuntimeError):
            node.spawn(close())
        assert asyncio.current_task() is task


def test_each_threads_host_has_its_own_guest(hosted):
    async def main():
        return await node.sleep(1, node.get_loop())

    loops = []
    thread = threading.Thread(target=lambda: loops.append(hosted(main)))
    thread.start()
    loops.append(hosted(main))
    thread.join()
    assert len(set(loops)) == 2


def test_under_anyio():
    async def main():
        seen = []

        async def note(promise):
            seen.append(await promise)

        with anyio.move_on_after(600) as scope:
            async with anyio.create_task_group() as group:
                group.start_soon(note, node.Promise.with_resolvers().promise)
                await note(node.sleep(1, 1))
                scope.cancel()
        await node.sleep(1)
        return seen

    assert anyio.run(main) == [1]


def test_under_pytest_asyncio(tmp_path, run_script):
    (tmp_path / "test_served.py").write_text(
        """
import pytest, pytest_asyncio, pynodeloop as node
from pynodeloop import http

@pytest_asyncio.fixture
async def url():
    async with http.create_server(lambda req, res: res.end("hi")).listen(0) as server:
        yield f"http://127.0.0.1:{server.address().port}"

@pytest.mark.asyncio
@pytest.mark.parametrize("again", range(2))
async def test_it(url, again):
    assert await (await node.fetch(url)).text() == "hi"
"""
    )
    result = run_script(
        "import sys, pytest; sys.exit(pytest.main())",
        *("-q", "-o", "asyncio_default_fixture_loop_scope=function"),
        command=False,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert "2 passed" in result.stdout


def test_a_deadline_inside_run_leaves_the_caller_uncancelled():
    async def main():
        with pytest.raises(TimeoutError):
            node.run(asyncio.wait_for(node.sleep(600_000), 0.005))
        node.run()
        return await node.sleep(1, "went on")

    assert asyncio.run(main()) == "went on"


def test_run_passes_on_the_message_of_a_cancellation():
    async def main():
        node.set_timeout(asyncio.current_task().cancel, 1, "why")
        with pytest.raises(asyncio.CancelledError, match="why"):
            node.run(asyncio.sleep(600))
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())


@pytest.mark.skipif(sys.version_info < (3, 13), reason="uncancel() leaves a cancellation pending")
def test_a_deadline_around_run_leaves_the_caller_uncancelled():
    async def main():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.005):
                node.run(asyncio.sleep(600))
        with anyio.move_on_after(0.005):
            node.run(asyncio.sleep(600))
        return await node.sleep(1, "went on")

    assert asyncio.run(main()) == "went on"


@pytest.mark.parametrize("has_main", [False, True])
def test_run_works_straight_after_an_await_of_input(hosted, has_main):
    """The caller is then inside a visit, which has not arranged for the next one."""

    @hosted
    async def _():
        for wait in (lambda: crypto.pbkdf2("a", "b", 1000, 8, "sha1"), lambda: fs.stat(".")) * 3:
            await wait()
            seen = []
            timer = node.sleep(1, "timer").then(seen.append)
            node.run(timer if has_main else None)
            assert seen == ["timer"]


def test_so_does_a_host_that_nest_asyncio_runs_again(run_script):
    source = """
        import asyncio, pynodeloop as node
        import nest_asyncio2  # which ipykernel brings
        from pynodeloop import crypto

        async def inner():
            return await node.sleep(1, "inner")

        async def main():
            for _ in range(3):
                await crypto.pbkdf2("a", "b", 1000, 8, "sha1")
                print(asyncio.run(inner()))

        nest_asyncio2.apply()
        asyncio.run(main())
    """
    result = run_script(source, command=False)
    assert (result.stdout, result.returncode) == ("inner\n" * 3, 0)


def test_run_works_from_inside_the_guests_first_turn(hosted):
    @hosted
    async def _():
        seen = []
        await node.Promise.resolve()
        node.set_immediate(seen.append, "immediate")
        node.run()
        assert seen == ["immediate"]


def test_an_exit_in_the_first_turn_does_not_strand_the_guest():
    async def main():
        done = asyncio.Event()
        node.next_tick(sys.exit)
        node.set_immediate(done.set)
        await done.wait()

    with contextlib.closing(asyncio.SelectorEventLoop()) as host:
        task = host.create_task(main())
        with pytest.raises(SystemExit):
            host.run_until_complete(task)
        host.run_until_complete(task)
