"""Stepping, staying alive, closing, threads and fork."""

import asyncio
import contextlib
import functools
import gc
import os
import resource
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import pynodeloop as node
from pynodeloop import Promise, child_process, events, fs, http, process, threadpool
from pynodeloop.worker_threads import Worker


def in_a_thread(function):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()


def test_step_takes_one_turn_and_does_not_wait(loop):
    ran = []
    timer = node.set_timeout(pytest.fail, 600_000)
    node.set_immediate(lambda: ran.append(loop.is_running()) or node.set_immediate(ran.append, 2))
    assert (loop.step(), ran) == (True, [True])
    assert (loop.step(), ran) == (True, [True, 2])
    assert loop.step()
    timer.close()
    assert not loop.step()


def test_step_can_wait_and_drives_coroutines(loop):
    results = []
    node.spawn(asyncio.sleep(0.02, "slept")).then(results.append)
    while loop.step(wait=True):
        pass
    assert results == ["slept"]
    assert loop.turns < 10


@pytest.mark.parametrize("method", ["step", "run_forever", "run_until_idle", "close"])
def test_a_callback_cannot_run_or_close_its_loop(loop, method):
    node.set_immediate(getattr(loop, method))
    with pytest.raises(RuntimeError, match="running"):
        node.run()


def test_stop_ends_a_run_and_leaves_the_work(loop):
    timer = node.set_timeout(pytest.fail, 600_000)
    node.set_immediate(loop.stop)
    node.run()
    assert len(process.active_handles()) == 1
    timer.close()


def test_an_idle_loop_takes_no_turns(loop):
    node.set_timeout(int, 200)
    node.run()
    assert loop.turns <= 4


def test_a_loop_that_waits_for_a_job_takes_no_turns(loop):
    threadpool.submit(threading.Event().wait, 0.1)
    node.run()
    assert loop.turns <= 3


def test_active_handles_names_what_holds_the_loop():
    def callback():
        interval.close()

    interval = node.set_interval(callback)
    node.set_immediate(callback)
    node.set_timeout(callback, 600_000).unref()
    threadpool.submit(int, callback=callback)
    place = f" at {__file__}:{callback.__code__.co_firstlineno}"
    assert [str(holder) for holder in process.active_handles()] == [
        kind + place for kind in ("Interval", "Immediate", "submit")
    ]
    node.run()


def test_closing_calls_nothing_and_later_calls_get_a_new_loop(loop):
    ran = []
    for schedule in (node.set_timeout, node.set_immediate, node.next_tick, Promise.resolve().then):
        schedule(lambda: ran.append("old"))
    threadpool.submit(int, callback=lambda: ran.append("old"))
    loop.close()
    loop.close()
    node.set_immediate(ran.append, "new")
    node.run()
    assert ran == ["new"]


def test_the_objects_of_a_closed_loop_refuse_new_work(loop):
    promise, resolve, _ = Promise.with_resolvers()
    fired = node.set_timeout(int)
    node.run()
    pending, immediate = node.set_timeout(int), node.set_immediate(int)
    loop.close()
    for call in (promise.then, resolve, fired.refresh, loop.step, lambda: loop.call_later(1, int)):
        with pytest.raises(RuntimeError, match="closed"):
            call()
    node.clear_timeout(pending)
    node.clear_timeout(fired)
    node.clear_immediate(immediate)


def test_a_finaliser_may_schedule_work_while_the_loop_closes(loop):
    ran = []

    class Finaliser:
        def __del__(self):
            loop.close()
            node.set_immediate(ran.append, "finalised")

    node.set_timeout(print, 1, Finaliser())
    node.set_immediate(print, Finaliser())
    node.next_tick(print, Finaliser())
    loop.close()
    node.run()
    assert ran == ["finalised"] * 3


@pytest.mark.parametrize("schedule", [node.sleep, lambda: node.set_timeout(lambda: None)])
def test_no_timer_is_set_on_a_loop_that_a_finaliser_has_just_closed(schedule, finalise_at):
    for allocation in range(1, 10):
        loop = node.get_loop()
        finalise_at(allocation, loop.close)
        with contextlib.suppress(RuntimeError):
            schedule()
        loop.close()
        assert loop._alive == 0


def serve_one(kept):
    def respond(req, res):
        kept.extend([req, res.end()])

    server = http.create_server(respond).listen(0, "127.0.0.1")
    return server, node.fetch(f"http://127.0.0.1:{server.address().port}/", agent=http.Agent())


@pytest.mark.parametrize(
    "begin",
    [
        serve_one,
        lambda _: (child := child_process.spawn("true"), events.once(child, "close")),
        lambda _: (worker := Worker(int), events.once(worker, "exit")),
        lambda _: (fs.watch(os.path.dirname(__file__)), node.sleep()),
        lambda _: (source := fs.create_read_stream(__file__), events.once(source, "open")),
    ],
    ids=["http", "child", "worker", "watch", "file"],
)
def test_a_closed_loop_is_collected_although_it_leads_to_its_handles(begin):
    async def main(kept):
        *objects, done = begin(kept)
        kept.extend([*objects, await done])

    kept, loop = [], node.get_loop()
    loop.set_exception_handler(functools.partial(print, kept))
    loop.run_until_complete(main(kept))
    loop.close()
    reference = weakref.ref(loop)
    del loop, kept
    node.get_loop()
    gc.collect()
    assert reference() is None


def test_a_promise_whose_handler_was_due_at_the_close_is_collected(loop):
    class Handler:
        def __call__(self):
            pass

    handler = Handler()
    reference = weakref.ref(handler)
    server = http.create_server(lambda *_: loop.stop()).listen(0, "127.0.0.1")
    http.get(f"http://127.0.0.1:{server.address().port}/")
    loop.run_forever()  # the end of an unanswered request is followed by the microtasks
    handler.cycle = Promise.resolve().then(handler)
    loop.close()
    del handler
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(("given", "kept"), [(0, False), (None, False), ("yes", True)])
def test_debug_mode_is_a_bool(loop, given, kept):
    loop.set_debug(given)
    assert loop.get_debug() is kept


def test_calls_from_the_wrong_thread_raise():
    promise, resolve, reject = Promise.with_resolvers()
    timer, immediate = node.set_timeout(int), node.set_immediate(int)
    calls = [promise.then, promise.__await__, resolve, reject, immediate.unref]
    calls += [timer.refresh, timer.unref, timer.close, lambda: node.clear_immediate(immediate)]
    for call in calls:
        with pytest.raises(RuntimeError, match="another thread"):
            in_a_thread(call)
    resolve("still works")
    assert node.run(promise) == "still works"


def test_each_thread_has_a_default_loop_that_ends_with_it(loop):
    def work():
        return node.run(node.sleep(1, node.get_loop()))

    other = in_a_thread(work)
    assert other is not loop
    assert other.is_closed()


def test_a_promise_of_another_loop_is_refused():
    foreign = in_a_thread(Promise.resolve)
    with pytest.raises(RuntimeError, match="another loop"):
        node.run(Promise.resolve(foreign))


def test_a_thread_that_never_runs_its_loop_is_told(capsys):
    in_a_thread(lambda: node.set_timeout(print))
    assert "the loop was not run" in capsys.readouterr().err


def test_running_out_of_descriptors_is_an_os_error(loop):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(OSError, match="Too many open files"):
            node.new_event_loop()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def run_forking(run_script):
    def run(source):
        prelude = """
        import asyncio, gc, os, threading, warnings
        import pynodeloop as node
        from pynodeloop import threadpool
        warnings.simplefilter("ignore", DeprecationWarning)  # of fork() beside threads
        def say(*words):
            print(*words, flush=True)
        """
        result = run_script(prelude + source, command=False)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.splitlines()

    return run


def test_a_forked_child_gets_a_loop_and_a_pool_of_its_own(run_forking):
    assert run_forking("""
        node.run(threadpool.submit(int))
        timer = node.set_timeout(say, 1, "parent's timer")
        if os.fork() == 0:
            try:
                timer.refresh()
            except RuntimeError as error:
                say("forked" in str(error))
            say(node.run(threadpool.submit(str, "child's job")))
        else:
            say(os.wait()[1])
            node.run()
        """) == ["True", "child's job", "0", "parent's timer"]


def test_a_child_forked_in_a_task_can_run_a_loop(run_forking):
    assert run_forking("""
        async def inner():
            return await node.sleep(1, "child")
        async def main():
            if os.fork() == 0:
                say(node.run(inner()))
                os._exit(0)
            os.wait()
            say(await node.sleep(1, "parent"))
        node.run(main())
        """) == ["child", "parent"]


def test_a_child_does_not_repeat_the_rest_of_its_parents_turn(run_forking):
    assert run_forking("""
        node.set_immediate(lambda: os.fork() and os.wait())
        node.set_immediate(say, "once")
        try:
            node.run()
        except RuntimeError as error:
            say("forked" in str(error))
        """) == ["True", "once"]


def test_a_child_that_closes_an_inherited_loop_leaves_the_parents_alone(run_forking):
    assert run_forking("""
        loop = node.new_event_loop()
        loop.run_until_complete(asyncio.sleep(0))
        if os.fork() == 0:
            loop.close()
            del loop
            gc.collect()
        else:
            os.wait()
            future = loop.create_future()
            threading.Timer(0.02, loop.call_soon_threadsafe, (future.set_result, "woken")).start()
            say(loop.run_until_complete(future))
            loop.close()
        """) == ["woken"]
