"""Tracing against finalisers, exit and being forgotten. `make sanitize` sees most here."""

import gc
import signal
import threading
import time
import weakref
from pathlib import Path

import pytest

import pynodeloop as node
from pynodeloop import trace


def made_at_run_time(body, on_end):
    """A function whose code object ends with it, once a trace lets go."""
    names = {"time": time}
    exec(f"def function(): {body}", names)
    function = names.pop("function")
    return function, weakref.ref(function.__code__, lambda _: on_end())


def test_a_recording_that_nobody_holds_stops():
    ended = []
    function, _reference = made_at_run_time("pass", lambda: ended.append(True))
    trace.record()
    node.set_timeout(function, 1)
    del function
    node.run()
    gc.collect()  # without a GIL, nothing else frees code
    assert ended


def test_what_a_full_ring_lets_go_of_may_stop_it():
    held = [trace.record(1)]
    function, _reference = made_at_run_time("pass", lambda: held.pop().stop())
    node.set_immediate(function)
    del function
    node.set_timeout(globals, 2)
    node.run()
    gc.collect()  # without a GIL, nothing else frees code
    assert not held


def test_a_finaliser_may_stop_the_watch_as_a_stall_is_noted():
    class Garbage:
        def __del__(self):
            watch.stop()

    def stall():
        time.sleep(0.4)  # long enough for the watchdog to be scheduled on a busy machine
        garbage = Garbage()
        garbage.cycle = garbage
        tuples.extend((number,) * 5 for number in range(3000))  # leaves none to be reused
        gc.set_threshold(1)
        gc.enable()

    tuples, thresholds = [], gc.get_threshold()
    watch = trace.watch(20, lambda: None)
    node.set_timeout(stall, 1)
    node.set_timeout(gc.collect, 1)
    gc.disable()
    try:
        node.run()
    finally:
        gc.set_threshold(*thresholds)
        gc.enable()
        watch.stop()
    assert any(each.function.endswith("stall") for each in watch.stalls)


def test_an_ended_watch_leaves_the_collector_alone():
    gc.collect()
    before = list(gc.callbacks)
    with trace.watch(), trace.watch(10**400):
        pass
    thread = threading.Thread(target=trace.watch)
    thread.start()
    thread.join()
    gc.collect()
    assert gc.callbacks == before


def test_a_watch_that_a_collection_ends_does_not_make_later_stalls_the_collectors():
    def abandon():
        cycle = [trace.watch()]
        cycle.append(cycle)

    def spin():
        end = time.monotonic() + 0.15
        while time.monotonic() < end:
            pass

    thread = threading.Thread(target=abandon)
    gc.disable()
    try:
        thread.start()
        thread.join()
        gc.collect()
        with trace.watch(50, lambda: None) as watch:
            node.set_immediate(spin)
            node.run()
    finally:
        gc.enable()
    assert watch.stalls
    assert "collector" not in [stall.cause for stall in watch.stalls]


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")
def test_the_watchdog_takes_no_signals():
    def look():
        for task in set(Path("/proc/self/task").iterdir()) - before:
            status = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
            blocked.append(int(status["SigBlk"], 16) >> (signal.SIGTERM - 1) & 1)

    before, blocked = set(Path("/proc/self/task").iterdir()), []
    with trace.watch(1, lambda: None):
        node.set_timeout(look, 50)
        node.run()
    assert set(blocked) == {1}


def test_exit_while_watched_daemon_threads_are_stalled(run_script):
    result = run_script(
        """
        import threading, time
        import pynodeloop as node
        from pynodeloop import trace

        def serve():
            trace.watch(1, lambda: None)
            trace.record(10)
            node.set_interval(lambda: (stalled.release(), time.sleep(0.003)), 1)
            node.run()

        stalled = threading.Semaphore(0)
        for _ in range(4):
            threading.Thread(target=serve, daemon=True).start()
        for _ in range(40):
            stalled.acquire()
        """,
        command=False,
    )
    assert (result.returncode, result.stderr) == (0, "")
