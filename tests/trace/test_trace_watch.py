"""Each planted stall marks its guilty line with a comment, and has innocent lines around it."""

import asyncio
import ctypes
import gc
import hashlib
import inspect
import linecache
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import timeit

import pytest
from sanitizers import needs_real_forks

import pynodeloop as node
from pynodeloop import express, http, trace

THRESHOLD = 100
LONG = 0.3
HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()
needs_gil = pytest.mark.skipif(not HAS_GIL, reason="there is no GIL to hold")


# Going through all that earlier tests have left would be a stall of its own.
pytestmark = pytest.mark.usefixtures("short_collections")


def innocent():
    return [str(number) for number in range(10)]


def sleep_holding_the_gil(seconds=LONG):
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))


def grown_until_slow(work, sizes):
    """The first size for which `work` takes long enough on this machine."""
    for size in sizes:
        start = time.thread_time()
        work(size)
        if time.thread_time() - start > LONG / 2:
            return size
    raise AssertionError("it never became slow")


def stalls_of(callback, *args):
    with trace.watch(THRESHOLD, lambda: None) as watch:
        node.set_timeout(callback, 1, *args)
        node.set_timeout(innocent, 1)
        node.run()
    return watch.stalls


def check(stalls, function, cause, *, certain):
    """`certain` is for a line that Python lets a watchdog see while it runs."""
    (stall,) = stalls
    assert stall.duration >= THRESHOLD
    assert (stall.function, stall.file, stall.cause) == (function.__qualname__, __file__, cause)
    assert "# guilty" in linecache.getline(stall.file, stall.line)
    assert (__file__, stall.line) in [(frame.filename, frame.lineno) for frame in stall.stack]
    assert "run_forever" not in "".join(frame.name for frame in stall.stack)
    assert not (certain and stall.approximate)
    return stall


def test_a_sleep():
    def sleeper():
        innocent()
        time.sleep(LONG)  # guilty
        innocent()

    stall = check(stalls_of(sleeper), sleeper, "blocking", certain=True)
    assert stall.duration >= LONG * 1000
    assert stall.route is None


def test_a_spin():
    def spin(end):
        while time.monotonic() < end:  # guilty
            pass  # guilty

    def caller():
        spin(time.monotonic() + LONG)

    stall = check(stalls_of(caller), spin, "python", certain=False)
    assert stall.callback == caller.__qualname__
    assert [frame.name for frame in stall.stack] == [caller.__qualname__, spin.__qualname__]


def test_a_blocking_socket_is_blamed_on_the_user_and_not_on_the_library():
    def reader():
        with near.makefile("rb") as file, pytest.raises(TimeoutError):
            file.readline()  # guilty

    near, far = socket.socketpair()
    with near, far:
        near.settimeout(LONG)
        stall = check(stalls_of(reader), reader, "blocking", certain=True)
    assert stall.stack[-1].filename == socket.__file__


def test_a_child_process():
    def waiter():
        subprocess.run(["sleep", str(LONG)], check=True)  # guilty

    check(stalls_of(waiter), waiter, "blocking", certain=True)


def test_a_regular_expression():
    def matcher(size):
        re.match("(a+)+$", "a" * size + "b")  # guilty
        innocent()

    size = grown_until_slow(matcher, range(18, 40))
    check(stalls_of(matcher, size + 1), matcher, "python", certain=False)


def test_a_long_call_in_c_that_releases_the_gil():
    def hasher(rounds):
        hashlib.pbkdf2_hmac("sha256", b"a", b"b", rounds)  # guilty
        innocent()

    rounds = grown_until_slow(hasher, (2**power for power in range(17, 30)))
    check(stalls_of(hasher, rounds * 2), hasher, "blocking", certain=True)


def test_a_long_call_in_c_that_holds_the_gil():
    def holder(usleep):
        usleep(int(LONG * 1e6))  # guilty
        innocent()

    stalls = stalls_of(holder, ctypes.PyDLL(None).usleep)
    assert check(stalls, holder, "blocking", certain=False).approximate


def test_an_operator_after_which_python_does_not_pause_names_the_callback_and_no_line_as_certain():
    def searcher(size):
        found = -1 in range(size) or -1.5 in range(size)
        return found  # noqa: RET504

    size = grown_until_slow(searcher, (2**power for power in range(21, 40)))
    (stall,) = stalls_of(searcher, size * 2)
    assert (stall.callback, stall.function) == (searcher.__qualname__,) * 2
    assert (stall.file, stall.cause, stall.approximate) == (__file__, "python", True)
    assert " near " in str(stall)


@pytest.mark.parametrize("earlier_hooks", [[], [lambda *_: innocent()]], ids=["alone", "hooked"])
def test_the_collector(earlier_hooks, request):
    gc.callbacks[:0] = earlier_hooks
    request.addfinalizer(lambda: list(map(gc.callbacks.remove, earlier_hooks)))

    def collector():
        innocent()
        gc.collect()  # guilty
        innocent()

    def add_and_collect(size):
        gc.disable()
        heap.extend([] for _ in range(size))
        gc.enable()
        return min(timeit.repeat(gc.collect, timer=time.thread_time, repeat=2, number=1))

    heap = []
    # Far past the threshold, since on a busy machine the watchdog may wait for a core.
    while add_and_collect(300_000 + len(heap) // 2) < 0.08:
        pass
    with trace.watch(10, lambda: None) as watch:
        node.set_immediate(collector)
        node.run()
    stall = max(watch.stalls, key=lambda stall: stall.duration)
    assert (stall.cause, stall.function) == ("collector", collector.__qualname__)
    assert "# guilty" in linecache.getline(stall.file, stall.line)


@pytest.mark.parametrize("pause", [lambda: asyncio.sleep(0.001), lambda: node.sleep(1)])
def test_inside_a_coroutine(pause):
    async def inner():
        await pause()
        time.sleep(LONG)  # guilty
        await pause()

    async def outer():
        await inner()

    assert check(stalls_of(outer), inner, "blocking", certain=True).callback == outer.__qualname__


@needs_gil
@pytest.mark.parametrize("in_callback", [False, pytest.param(True, marks=pytest.mark.linux_only)])
def test_another_thread_that_holds_the_gil(in_callback):
    def victim():
        thread.start()
        while in_callback and thread.is_alive():
            innocent()

    def hog():
        time.sleep(0.02)
        sleep_holding_the_gil()

    def wait_for_the_hog():
        if thread.ident and not thread.is_alive():
            ticker.close()

    thread = threading.Thread(target=hog)
    ticker = node.set_interval(wait_for_the_hog, 5)
    stall = max(stalls_of(victim), key=lambda stall: stall.duration)
    assert (stall.cause, stall.approximate) == ("gil", True)


def test_the_longest_of_several_lines_is_blamed():
    def several():
        time.sleep(0.12)
        time.sleep(0.45)  # guilty
        time.sleep(0.03)

    check(stalls_of(several), several, "blocking", certain=True)


def test_a_chain_of_ticks_that_starves_the_loop():
    def again(left):
        time.sleep(LONG / 60)  # guilty
        if left:
            node.next_tick(again, left - 1)

    stalls = stalls_of(lambda: again(60))
    check(stalls, again, "blocking", certain=True)


def test_a_built_in_as_the_callback_has_a_name_and_no_line():
    (stall,) = stalls_of(time.sleep, LONG)
    assert (stall.function, stall.file, stall.line, stall.stack) == ("sleep", None, None, [])


def test_the_route_is_named_before_and_after_an_await():
    app = express.App()
    app.get("/plain", lambda req, res: res.send(str(time.sleep(0.15))))
    app.get("/held", lambda req, res: res.send(str(sleep_holding_the_gil(0.5))))

    async def child():
        await asyncio.sleep(0.001)
        time.sleep(0.15)

    async def later(req, res):
        await node.sleep(1)
        await asyncio.gather(child())
        res.send("done")

    async def main():
        async with await http.create_server(app).listen(0, "127.0.0.1") as server:
            base = f"http://127.0.0.1:{server.address().port}"
            await (await node.fetch(base)).text()  # imports are slow too
            with trace.watch(THRESHOLD, lambda: None) as watch:
                for path in ("/plain?secret", "/held", "/later"):
                    await (await node.fetch(base + path)).text()
                time.sleep(0.15)
        return [stall.route for stall in watch.stalls]

    app.get("/later", later)
    assert node.run(main()) == ["GET /plain", "GET /held", "GET /later", None]


def test_a_busy_and_healthy_server_has_none():
    def answer(req, res):
        time.sleep(0.004)  # with 100 connections, a turn lasts longer than the threshold
        res.end("ok")

    async def main():
        async with await http.create_server(answer).listen(0, "127.0.0.1") as server:
            url = f"http://127.0.0.1:{server.address().port}/"
            before = trace.metrics()
            load = await asyncio.create_subprocess_exec(
                *f"ab -q -k -c 100 -n 400 {url}".split(), stdout=subprocess.DEVNULL
            )
            with trace.watch(250) as watch:
                assert await load.wait() == 0
            return watch.stalls, trace.metrics(before)

    stalls, figures = node.run(main())
    assert (stalls, figures.requests) == ([], 400)


def test_waiting_and_time_outside_the_loop_are_no_stalls_and_wake_no_thread():
    def switches():
        (status,) = (f"/proc/self/task/{task}/status" for task in tasks() - before)
        with open(status) as file:
            return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", file.read())[1])

    def tasks():
        return set(os.listdir("/proc/self/task"))

    before = tasks()
    with trace.watch(40) as watch:
        node.set_timeout(innocent, 100)
        node.run()
        early = switches()
        time.sleep(0.3)
        assert switches() - early <= 5
    assert [stall for stall in watch.stalls if stall.duration >= 100] == []


def test_by_default_it_logs_once_however_many_watch(caplog):
    def sleeper():
        time.sleep(0.15)

    with trace.watch(), trace.watch(50), trace.watch(60_000) as patient:
        node.set_immediate(sleeper)
        node.run()
    (entry,) = caplog.records
    line = inspect.getsourcelines(sleeper)[1] + 1
    assert (entry.name, entry.levelno) == ("pynodeloop.trace", logging.WARNING)
    assert f"by a blocking call in {sleeper.__qualname__}() at {__file__}:{line}" in entry.message
    assert "time.sleep(0.15)" in entry.message
    assert (entry.stall.line, patient.stalls) == (line, [])


def test_a_listener_hears_before_the_loop_waits_and_may_be_slow_or_async_or_stop_the_watch():
    heard = []

    async def listener(stall):
        time.sleep(0.15)
        await node.sleep(1)
        heard.append(stall)
        watch.stop()
        forever.close()

    with trace.watch(THRESHOLD, listener) as watch:
        forever = node.set_timeout(innocent, 50_000)
        node.set_timeout(time.sleep, 1, 0.15)
        node.run()
    assert heard == watch.stalls
    assert len(heard) == 1


def test_a_listeners_error_is_uncaught():
    with trace.watch(THRESHOLD, lambda: 1 / 0), pytest.raises(ZeroDivisionError):  # noqa: PT012
        node.set_immediate(time.sleep, 0.15)
        node.run()


def test_only_its_own_thread_can_stop_it():
    with trace.watch() as watch, pytest.raises(RuntimeError, match="only the thread that began"):
        node.run(asyncio.to_thread(watch.stop))


@pytest.mark.parametrize(
    "arguments", [(0,), (-5,), (float("nan"),), ("100",), (True,), (100, 3), (100, lambda a, b: 0)]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=r"threshold must|on_stall must|\(stall\)"):
        trace.watch(*arguments)


def test_exit_is_clean_while_other_threads_are_stalled(run_script):
    result = run_script("""
        import threading, time
        import pynodeloop as node
        from pynodeloop import trace

        def spin():
            spinning.release()
            while True:
                pass

        def work(callback):
            trace.watch(1, lambda: None), trace.record(10)
            node.set_interval(callback, 1)
            node.run()

        spinning = threading.Semaphore(0)
        for callback in (spin, spinning.release):
            threading.Thread(target=work, args=[callback], daemon=True).start()
        trace.watch(1, lambda: None), trace.record(10)
        node.set_immediate(lambda: [spinning.acquire() for _ in range(10)])
    """)
    assert (result.returncode, result.stderr) == (0, "")


@needs_real_forks
def test_a_forked_child_is_watched_and_measured_afresh(run_script):
    result = run_script(
        """
        import os, time, warnings
        import pynodeloop as node
        from pynodeloop import trace

        def stall():
            node.set_immediate(time.sleep, 0.2)
            node.run()

        warnings.simplefilter("ignore", DeprecationWarning)
        watch = trace.watch(100, lambda: print(who, flush=True))
        who = "parent"
        stall()
        if os.fork() == 0:
            who = f"child after {trace.metrics().turns} turns"
            stall()
            watch.stop()
        elif os.wait()[1] == 0 and os.fork() != 0 and os.wait()[1] == 0:
            stall()
        """,
        command=False,
    )
    assert result.stdout.splitlines() == ["parent", "child after 0 turns", "parent"]
    assert (result.returncode, result.stderr) == (0, "")


def test_a_process_that_was_suspended_blames_no_line(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, signal, pynodeloop as node\nfrom pynodeloop import trace\n"
        "trace.watch(200)\nnode.set_immediate(os.kill, os.getpid(), signal.SIGSTOP)\n"
    )
    command = [sys.executable, "-m", "pynodeloop", script]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as child:
        os.waitpid(child.pid, os.WUNTRACED)
        time.sleep(0.4)
        child.send_signal(signal.SIGCONT)
        assert (child.communicate()[1], child.returncode) == (b"", 0)


@pytest.mark.limit("trace: the wait for a stall to end")
def test_a_stall_that_does_not_end_is_logged_while_it_goes_on(monkeypatch):
    def hang():
        assert logged.wait(30)  # guilty

    def note(entry):
        entries.append(entry)
        logged.set()

    entries, logged = [], threading.Event()
    monkeypatch.setattr(trace._watch, "_HANG_TIME", 200)
    monkeypatch.setattr(logging.getLogger("pynodeloop.trace"), "filters", [note])
    check(stalls_of(hang), hang, "blocking", certain=True)
    check([entry.stall for entry in entries], hang, "blocking", certain=True)
    assert "still going on" in entries[0].getMessage()


@needs_gil
def test_a_program_without_threads_blames_no_other_thread(run_script):
    result = run_script(
        """
        import ctypes, pynodeloop as node
        from pynodeloop import trace

        trace.watch(100, lambda stall: print(stall.cause))
        naps = map(ctypes.PyDLL(None).usleep, [2000] * 200)  # they look like waits for the GIL
        node.set_timeout(lambda: [list(naps), (lambda: None)()], 1)
        """
    )
    assert result.stdout in ("blocking\n", "python\n")
