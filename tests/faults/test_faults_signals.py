"""Signals interrupt the system calls of every thread, and nothing is the worse for it."""

import contextlib
import ctypes
import os
import signal
import threading
import time

import pytest
from fault_programs import LARGE, PROGRAMS
from fault_trial import Trial, describe

import pynodeloop as node
from pynodeloop import fs


@contextlib.contextmanager
def hail():
    """Python installs its handlers without SA_RESTART, so a call that waits gets EINTR."""
    heard, is_over = [], threading.Event()
    tgkill = ctypes.CDLL(None).tgkill

    def pelt():
        while not is_over.wait(0.0002):
            for thread in map(int, os.listdir("/proc/self/task")):
                tgkill(os.getpid(), thread, signal.SIGURG)  # it reaches only our own threads

    signal.signal(signal.SIGURG, lambda *_: heard.append(None))
    thread = threading.Thread(target=pelt)
    thread.start()
    try:
        yield heard
    finally:
        is_over.set()
        thread.join()
        # Not the default, for which Python would complain of a signal that is still on its way.
        signal.signal(signal.SIGURG, lambda *_: None)


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_are_unaffected(name):
    with hail() as heard, Trial(name) as trial:
        while len(heard) < 50:
            outcome = trial.attempt()
            assert not (errors := [*filter(None, [outcome]), *trial.reports.seen]), describe(
                errors[0]
            )


def test_the_pool_goes_on_waiting_for_a_fifo():
    async def meet():
        reading = fs.read_file("fifo")
        while len(heard) < 20:
            await node.sleep(1)
        await fs.write_file("fifo", LARGE)
        assert await reading == LARGE

    os.mkfifo("fifo")
    with hail() as heard:
        node.run(meet())


def test_no_timer_fires_early():
    with hail() as heard:
        while len(heard) < 50:
            began = time.monotonic()
            node.run(node.sleep(50))
            assert time.monotonic() - began >= 0.05


def test_output_to_a_slow_pipe_is_whole(run_script):
    result = run_script("""
        import signal
        from pynodeloop import process

        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        for letter in "abcd":
            process.stdout.write(letter * 2**20)
        process.stdout.write("", lambda _: signal.setitimer(signal.ITIMER_REAL, 0))
    """)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == "".join(letter * 2**20 for letter in "abcd")
