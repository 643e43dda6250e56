"""Loop as an asyncio loop. Where the `run` fixture is used, stock asyncio must agree."""

import asyncio
import os
import signal
import sys
import threading
import time

import pytest

import pynodeloop as node


def with_a_runner(main):
    with asyncio.Runner(loop_factory=node.new_event_loop) as runner:
        return runner.run(main)


def with_spawn(main):
    results = []
    node.spawn(main).then(results.append)
    node.run()
    return results[0]


def in_debug_mode(main):
    return node.run(main, debug=True)


@pytest.fixture(params=[asyncio.run, node.run, with_a_runner, with_spawn, in_debug_mode])
def run(request):
    return request.param


def test_callbacks_and_timers_keep_asyncios_order(run):
    async def main():
        loop, order = asyncio.get_running_loop(), []
        now, done = loop.time(), loop.create_future()
        loop.call_at(now + 0.003, done.set_result, None)
        loop.call_at(now + 0.002, order.append, "second")
        loop.call_at(now - 1, order.append, "first")
        loop.call_later(600, order.append, "cancelled").cancel()
        loop.call_soon(order.append, "cancelled").cancel()
        loop.call_soon(order.append, "soon")
        await done
        return order

    assert run(main()) == ["soon", "first", "second"]


def test_open_connection(run):
    async def shout(reader, writer):
        writer.write((await reader.readline()).upper())
        writer.close()
        await writer.wait_closed()

    async def main():
        async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(b"hello\n")
            answer = await reader.read()
            writer.close()
            await writer.wait_closed()
        return answer

    assert run(main()) == b"HELLO\n"


def test_subprocesses(run):
    async def main():
        talker = await asyncio.create_subprocess_exec("cat", stdin=-1, stdout=-1)
        output, _ = await talker.communicate(b"through cat")
        silent = await asyncio.create_subprocess_shell("sleep 0.02; exit 3")
        return output, await silent.wait()

    assert run(main()) == (b"through cat", 3)


def test_executors(run):
    async def main():
        await asyncio.to_thread(time.sleep, 0.01)
        return await asyncio.get_running_loop().run_in_executor(None, threading.get_ident)

    assert run(main()) != threading.get_ident()
    node.run(asyncio.sleep(0))  # joins the executor that with_spawn leaves


def test_signal_handlers(run):
    async def main():
        loop, received = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGUSR1, received.set)
        loop.call_soon(os.kill, os.getpid(), signal.SIGUSR1)
        await received.wait()
        return loop.remove_signal_handler(signal.SIGUSR1)

    assert run(main())
    assert signal.set_wakeup_fd(-1) == -1


def test_a_plain_signal_handler_wakes_the_loop():
    timer = node.set_timeout(pytest.fail, 30_000, "not woken")
    previous = signal.signal(signal.SIGUSR1, lambda *_: node.set_immediate(timer.close))
    sender = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGUSR1))
    try:
        node.set_immediate(sender.start)
        node.run()
    finally:
        sender.join()
        signal.signal(signal.SIGUSR1, previous)
    assert node.process.active_handles() == []


@pytest.mark.parametrize("run", [asyncio.run, node.run])
def test_run_ends_a_pure_asyncio_program_as_asyncio_does(run):
    seen, kept = [], []

    async def background():
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            seen.append("cancelled")

    async def generator():
        try:
            yield
        finally:
            seen.append("generator closed")

    async def main():
        loop = asyncio.get_running_loop()
        kept.extend([asyncio.create_task(background()), generator()])
        await anext(kept[1])
        loop.call_later(600, seen.append, "timer")
        loop.run_in_executor(None, time.sleep, 0.01)
        return loop

    threads = threading.active_count()
    first = run(main())
    assert seen == ["cancelled", "generator closed"]
    assert first.is_closed()
    assert threading.active_count() == threads
    kept.clear()
    assert run(main()) is not first


def test_run_goes_on_after_main_while_node_style_work_is_pending(loop):
    seen = []

    async def main():
        node.set_timeout(seen.append, 3, "timer")
        node.spawn(asyncio.sleep(0.01, "spawned")).then(seen.append)
        return asyncio.get_running_loop(), asyncio.create_task(asyncio.sleep(600))

    used, background = node.run(main())
    assert sorted(seen) == ["spawned", "timer"]
    assert background.cancelled()
    assert used is loop is node.get_loop()


def test_run_refuses_what_is_not_awaitable_and_to_nest():
    with pytest.raises(TypeError, match="main must be a coroutine"):
        node.run(print)
    node.set_immediate(node.run)
    with pytest.raises(RuntimeError, match="while its loop is running"):
        node.run()


def test_node_style_calls_use_the_loop_that_is_running(loop):
    async def main():
        return await node.sleep(1, node.get_loop())

    assert with_a_runner(main()) is not loop


def test_a_loop_at_rest_moves_between_threads():
    loop = node.new_event_loop()
    assert loop.run_until_complete(asyncio.sleep(0.001, "here")) == "here"

    async def where():
        await node.sleep(1)
        return threading.current_thread()

    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    assert asyncio.run_coroutine_threadsafe(where(), loop).result() is thread
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    assert loop.run_until_complete(where()) is threading.current_thread()
    loop.close()


def test_async_generator_hooks_are_restored():
    hooks = sys.get_asyncgen_hooks()
    assert with_spawn(asyncio.sleep(0, "result")) == "result"
    assert sys.get_asyncgen_hooks() == hooks
