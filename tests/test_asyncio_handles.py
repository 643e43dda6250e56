"""asyncio's handles, timers and readers. Each test runs on the stock loop too, which must agree."""

import asyncio
import concurrent.futures
import contextvars
import gc
import os
import threading
import time
import weakref

import pytest

import pynodeloop as node

colour = contextvars.ContextVar("colour", default="none")


def beside_node_style_work():
    """libuv then does the polling."""
    loop = node.new_event_loop()
    loop.run_until_complete(use_a_timer())
    return loop


async def use_a_timer():
    await node.sleep(1)


@pytest.fixture(params=[asyncio.new_event_loop, node.new_event_loop, beside_node_style_work])
def loop(request):
    loop = request.param()
    yield loop
    loop.close()


def take_a_turn(loop):
    loop.stop()
    loop.run_forever()


class Thing:
    def __call__(self, *args):
        pass


def test_handles_are_asyncios(loop):
    soon, later = loop.call_soon(print, "x"), loop.call_at(12.5, print)
    assert isinstance(soon, asyncio.Handle)
    assert isinstance(later, asyncio.TimerHandle)
    assert "print(" in repr(soon)
    assert later.when() == 12.5
    assert later < loop.call_later(delay=600, callback=print)
    assert later in {later}
    for handle in soon, later:
        assert not handle.cancelled()
        handle.cancel()
        handle.cancel()
        assert handle.cancelled()


def test_wrong_arguments(loop):
    for method, *args in [
        (loop.call_soon,),
        (loop.call_later,),
        (loop.call_later, 1),
        (loop.call_later, None, print),
        (loop.call_later, "1", print),
        (loop.call_at, None, print),
        (loop.create_task, 1),
    ]:
        with pytest.raises(TypeError):
            method(*args)
    with pytest.raises(TypeError, match="colour"):
        loop.call_soon(print, 1, 2, colour="red")
    for file in -1, "text", None:
        with pytest.raises(ValueError, match="Invalid file"):
            loop.add_reader(file, print)
    with pytest.raises(OSError, match="Bad file descriptor"):
        loop.add_reader(2**30, print)
    with open(__file__) as regular, pytest.raises(PermissionError):
        loop.add_reader(regular, print)
    loop.close()
    for method, *args in [(loop.call_soon_threadsafe,), (loop.call_later, 1), (loop.add_reader, 0)]:
        with pytest.raises(RuntimeError, match="Event loop is closed"):
            method(*args, print)


def test_a_turn_runs_callbacks_then_events_then_timers(loop, pair):
    order = []
    pair[1].send(b"x")
    loop.call_later(0, order.append, "timer")
    loop.add_reader(pair[0], order.append, "reader")
    loop.call_soon(order.append, "soon")
    loop.call_soon(loop.call_soon, order.append, "next turn")
    take_a_turn(loop)
    assert order == ["soon", "reader", "timer"]


def test_a_reader_removed_earlier_in_the_turn_does_not_run(loop, pair):
    ran = []
    pair[1].send(b"x")
    loop.add_reader(pair[0], ran.append, "reader")
    loop.add_writer(pair[0], ran.append, "writer")
    loop.call_soon(loop.remove_reader, pair[0])
    take_a_turn(loop)
    assert ran == ["writer"]


def test_a_descriptor_may_be_closed_while_it_is_watched(loop):
    (read_end, write_end), ran = os.pipe(), []
    loop.add_reader(read_end, ran.append, "reader")
    take_a_turn(loop)
    os.close(read_end)
    os.close(write_end)
    take_a_turn(loop)
    assert ran == []
    assert loop.remove_reader(read_end)
    assert not loop.remove_reader(read_end)


def test_contexts(loop):
    seen, given = [], contextvars.Context()

    def change(value):
        seen.append(colour.get())
        colour.set(value)

    def schedule():
        loop.call_soon(change, "leaked")
        loop.call_soon(change, "leaked")
        colour.set("red")
        loop.call_soon(change, "leaked")
        loop.call_soon(change, "green", context=given)
        loop.call_later(0, change, "blue", context=given)

    contextvars.Context().run(schedule)
    take_a_turn(loop)
    assert seen == ["none", "none", "red", "none", "green"]
    assert given[colour] == "blue"


@pytest.mark.parametrize("debug", [False, True])
def test_a_failed_callback_goes_to_the_exception_handler(loop, debug):
    reports = []
    loop.set_debug(debug)
    loop.set_exception_handler(lambda _, report: reports.append(report))
    handle = loop.call_soon(divmod, 1, 0, context=contextvars.Context())
    take_a_turn(loop)
    (report,) = reports
    assert report["message"].startswith("Exception in callback divmod(")
    assert isinstance(report["exception"], ZeroDivisionError)
    assert report["handle"] is handle
    assert not debug or report["source_traceback"][-1].filename == __file__


def test_debug_mode_names_slow_callbacks_and_wrong_threads(loop, caplog):
    loop.set_debug(True)
    loop.slow_callback_duration = 0.001
    loop.call_soon(time.sleep, 0.002)
    with pytest.raises(RuntimeError, match="Non-thread-safe"):
        loop.run_until_complete(asyncio.to_thread(loop.call_later, 1, print))
    with pytest.raises(TypeError, match="coroutines cannot be used"):
        loop.call_soon(asyncio.sleep)
    assert any("sleep(" in message and "took" in message for message in caplog.messages)


def test_no_sleep_ends_early_on_a_busy_loop(loop):
    async def nap(delay):
        await asyncio.sleep(delay)
        started = time.monotonic()
        await asyncio.sleep(0.001)
        return time.monotonic() - started

    async def main():
        naps = asyncio.gather(*[nap(number / 50_000) for number in range(1000)])
        while not naps.done():
            await asyncio.sleep(0)
        return min(naps.result())

    assert loop.run_until_complete(main()) >= 0.001 - 1e-8


def test_every_call_from_other_threads_arrives_in_order(loop):
    seen, done = [[] for _ in range(4)], [loop.create_future() for _ in range(4)]

    def send(index):
        for number in range(2000):
            loop.call_soon_threadsafe(seen[index].append, number)
        loop.call_soon_threadsafe(done[index].set_result, None)

    threads = [threading.Thread(target=send, args=(index,)) for index in range(4)]
    for thread in threads:
        loop.call_soon(thread.start)
    loop.run_until_complete(asyncio.gather(*done))
    for thread in threads:
        thread.join()
    assert seen == [list(range(2000))] * 4


def test_cancelling_an_executor_job_that_has_not_started(loop):
    ran, gate = [], threading.Event()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        first = loop.run_in_executor(pool, gate.wait)
        loop.run_in_executor(pool, ran.append, "second").cancel()
        take_a_turn(loop)
        gate.set()
        assert loop.run_until_complete(first)
        with pytest.raises(ZeroDivisionError):
            loop.run_until_complete(loop.run_in_executor(pool, divmod, 1, 0))
    assert ran == []


def test_a_task_factory_and_a_name(loop):
    class Special(asyncio.Task):
        pass

    named = loop.create_task(asyncio.sleep(0), name="first")
    loop.set_task_factory(lambda loop, coro, **options: Special(coro, loop=loop, **options))
    special = loop.create_task(asyncio.sleep(0))
    loop.run_until_complete(asyncio.gather(named, special))
    assert (named.get_name(), type(special)) == ("first", Special)


@pytest.mark.parametrize("ending", ["run", "cancel", "close"])
@pytest.mark.parametrize("delay", [None, 0])
def test_a_handle_in_a_cycle_is_collected(loop, delay, ending):
    thing = Thing()
    thing.handle = loop.call_soon(thing) if delay is None else loop.call_later(delay, thing, thing)
    watched = [weakref.ref(thing), weakref.ref(thing.handle)]
    if ending == "cancel":
        thing.handle.cancel()
    del thing
    loop.close() if ending == "close" else take_a_turn(loop)
    gc.collect()
    assert [reference() for reference in watched] == [None, None]


def test_a_weakly_held_handle_is_not_used_again(loop):
    reference = weakref.ref(loop.call_soon(Thing()))
    take_a_turn(loop)
    loop.call_soon(Thing())
    assert reference() is None
