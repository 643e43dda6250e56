"""`async def` as a callback, and promises among asyncio's tools."""

import asyncio
import gc
import threading
from collections.abc import Coroutine

import anyio
import pytest

import pynodeloop as node
from pynodeloop import Promise, process, threadpool
from pynodeloop.events import EventEmitter


def as_listener(function):
    EventEmitter().on("event", function).emit("event")


def inside_a_task(function):
    async def outer():
        task = asyncio.current_task()
        as_listener(function)
        assert asyncio.current_task() is task

    node.spawn(outer())


every_way = pytest.mark.parametrize(
    "start",
    [
        as_listener,
        inside_a_task,
        node.set_timeout,
        node.next_tick,
        lambda function: node.spawn(function()),
        lambda function: node.set_immediate(lambda: function()),
        lambda function: Promise.resolve().then(function),
        lambda function: threadpool.submit(int, callback=function),
    ],
)


def never():
    return Promise(lambda: None)


@every_way
def test_asyncio_timeout_works_before_the_first_await(start):
    seen = []

    async def handler():
        try:
            async with asyncio.timeout(0.001):
                await never()
        except TimeoutError:
            seen.append(type(asyncio.current_task()))

    start(handler)
    node.run()
    assert seen == [asyncio.Task]


@every_way
def test_an_anyio_task_group_works_before_the_first_await(start):
    seen = []

    async def child(delay):
        seen.append(await node.sleep(1, delay))
        await never()

    async def handler():
        async with anyio.create_task_group() as group:
            group.start_soon(child, "child")
            while not seen:
                await node.sleep(1)
            group.cancel_scope.cancel()
        seen.append("done")

    start(handler)
    node.run()
    assert seen == ["child", "done"]


@every_way
@pytest.mark.parametrize("waits", [False, True])
def test_what_a_coroutine_raises_is_an_unhandled_rejection(start, waits, caplog):
    async def handler():
        if waits:
            await asyncio.sleep(0)
        raise KeyError

    seen = []
    process.on("unhandledRejection", lambda error: seen.append(type(error)))
    start(handler)
    node.run()
    assert seen == [KeyError]
    gc.collect()
    assert caplog.messages == []


def test_a_coroutine_starts_at_once_even_before_run(loop):
    order = []

    async def work():
        order.append((asyncio.get_running_loop(), asyncio.current_task().get_name()))
        await Promise.resolve()
        return "result"

    node.spawn(work()).then(order.append)
    assert order == [(loop, work.__qualname__)]
    assert not loop.is_running()
    node.run()
    assert order[1:] == ["result"]


def test_a_coroutine_of_another_type_is_started_too():
    class Compiled(Coroutine):
        def send(self, value):
            ran.append(asyncio.current_task() is not None)
            raise StopIteration

        def throw(self, error):
            raise error

        def __await__(self):
            return self

    ran = []
    as_listener(lambda: Compiled())
    assert ran == [True]


def test_a_task_that_nobody_holds_is_not_collected(loop):
    seen = []

    async def work():
        try:
            await loop.create_future()
        except asyncio.CancelledError:
            seen.append("alive")

    node.spawn(work())
    gc.collect()
    for task in asyncio.all_tasks(loop):
        task.cancel()
    node.run()
    assert seen == ["alive"]


def test_gather_wait_for_and_ensure_future_take_promises():
    async def main():
        assert await asyncio.gather(node.sleep(1, "a"), Promise.resolve("b")) == ["a", "b"]
        assert await asyncio.wait_for(node.sleep(1, "c"), 30) == "c"
        assert await asyncio.shield(node.sleep(1, "d")) == "d"
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(never(), 0.001)
        return await asyncio.ensure_future(node.sleep(1, "e"))

    assert node.run(main()) == "e"


@pytest.mark.parametrize(
    "wrap",
    [
        asyncio.gather,
        asyncio.ensure_future,
        lambda promise: asyncio.wait_for(promise, 30),
        lambda promise: asyncio.gather(asyncio.wait_for(asyncio.gather(promise), 30)),
    ],
)
def test_a_rejection_that_they_await_late_is_not_unhandled(wrap):
    async def main():
        try:
            await wrap(Promise.reject(KeyError()))
        except KeyError:
            return "caught"

    assert node.run(main()) == "caught"


def test_cancelling_one_waiter_leaves_the_others():
    async def main():
        promise, resolve, _ = Promise.with_resolvers()
        cancelled, kept = asyncio.ensure_future(promise), asyncio.ensure_future(promise)
        await asyncio.sleep(0)
        cancelled.cancel("why")
        cancelled.cancel("again")
        resolve("value")
        with pytest.raises(asyncio.CancelledError, match=r"why|again"):
            await cancelled
        return await kept

    assert node.run(main()) == "value"


def test_a_cancellation_is_not_lost_when_the_promise_has_just_settled():
    async def main():
        promise, resolve, _ = Promise.with_resolvers()
        task = asyncio.ensure_future(promise)
        await asyncio.sleep(0)
        resolve()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert node.run(main())


def test_a_task_that_cancels_itself_stops_at_its_next_await():
    async def work(promise):
        asyncio.current_task().cancel()
        await promise
        pytest.fail("went on")

    reasons = []
    for promise in (never(), Promise.resolve()):
        node.spawn(work(promise)).catch(lambda error: reasons.append(type(error)))
    node.run()
    assert reasons == [asyncio.CancelledError] * 2


def test_cancelling_the_rest_does_not_mask_the_error_of_main():
    async def main():
        node.spawn(asyncio.sleep(600)).then(print)
        raise KeyError

    with pytest.raises(KeyError):
        node.run(main())


def test_stuck_tasks_are_cancelled_and_named(run_script):
    result = run_script("""\
        import asyncio, pynodeloop as node
        async def forlorn():
            try:
                await asyncio.Event().wait()
            finally:
                print("cleaned up")
        node.spawn(forlorn()).then(print)
        """)
    assert (result.returncode, result.stdout) == (1, "cleaned up\n")
    assert "StuckTasksError" in result.stderr
    assert "forlorn() at " in result.stderr
    assert result.stderr.endswith("script.py:4\n")


def test_a_task_is_not_stuck_while_a_thread_could_wake_it(loop):
    seen, future = [], loop.create_future()
    thread = threading.Timer(0.02, loop.call_soon_threadsafe, (future.set_result, "woken"))
    node.spawn(future).then(seen.append)
    thread.start()
    node.run()
    thread.join()
    assert seen == ["woken"]


def test_awaiting_a_promise_of_a_loop_that_nobody_runs_is_refused():
    async def make():
        return [Promise.resolve()]

    async def main():
        await promise

    with asyncio.Runner(loop_factory=node.new_event_loop) as runner:
        (promise,) = runner.run(make())
        with pytest.raises(RuntimeError, match="loop is not running"):
            asyncio.run(main())
