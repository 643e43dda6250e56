"""Whole programs with workers: how they end, and the example."""

import os
import signal
import subprocess
import sys
import textwrap
import urllib.request
from pathlib import Path

import pytest
from peer_process import running
from sanitizers import FREE_THREADED
from waiting import is_alive, must_end

EXAMPLE = Path(__file__).parents[2] / "examples" / "workers.py"


def started(*arguments):
    return running(sys.executable, *arguments, stdin=subprocess.PIPE, start_new_session=True)


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()


def test_fast_stays_fast_while_a_worker_spins():
    with started("-m", "pynodeloop", EXAMPLE, 0, 600_000) as server:
        url = server.stdout.readline().strip()
        curl = ["curl", "--silent", "--noproxy", "*", "--max-time", "30", url]
        with running(*curl) as slow:
            assert server.stdout.readline() == "Spinning\n"
            assert fetch(f"{url}fast") == "This was fast!"
            assert slow.poll() is None
    with started("-m", "pynodeloop", EXAMPLE, 0, 1) as server:
        assert fetch(server.stdout.readline().strip()) == "Hi there"


@pytest.mark.parametrize("ending", ["killed", "killed after a fork", "exits"])
@pytest.mark.linux_only
def test_a_worker_deep_in_c_does_not_outlive_its_parent(ending):
    source = f"""
        import os, re, sys, warnings
        import pynodeloop as node
        from pynodeloop.events import once
        from pynodeloop.worker_threads import Worker, parent_port, worker_data

        def work():
            parent_port.post_message(os.getpid())
            if os.getpid() != worker_data:  # in a thread, this would stop the parent's collector
                re.match("(a*)*b", "a" * 100)
            while True:
                pass

        worker = Worker(work, worker_data=os.getpid())
        [pid] = node.run(once(worker, "message").finally_(worker.unref))
        warnings.simplefilter("ignore")
        if {"fork" in ending} and os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        print(pid, flush=True)
        sys.stdin.read()
    """
    with started("-c", textwrap.dedent(source)) as parent:
        worker = int(parent.stdout.readline())
        assert is_alive(worker)
        parent.stdin.close() if ending == "exits" else parent.kill()
        must_end(worker)


def test_workers_survive_an_interrupt_of_the_process_group():
    source = """
        import time
        import pynodeloop as node
        from pynodeloop import worker_threads

        pool = worker_threads.WorkerPool(1)
        before = node.run(pool.run(lambda: worker_threads.thread_id))
        try:
            print("ready", flush=True)
            while True:  # a signal that comes just before a sleep does not cut it short
                time.sleep(0.01)
        except KeyboardInterrupt:
            print(node.run(pool.run(lambda: worker_threads.thread_id)) == before)
    """
    with started("-c", textwrap.dedent(source)) as parent:
        assert parent.stdout.readline() == "ready\n"
        os.killpg(parent.pid, signal.SIGINT)
        assert parent.stdout.read() == "True\n"
        assert parent.wait() == 0


def test_a_script_can_be_its_own_worker_and_an_idle_pool_lets_it_end(run_script):
    result = run_script("""
        from pynodeloop.worker_threads import Worker, WorkerPool, is_main_thread, parent_port

        if is_main_thread:
            pool = WorkerPool()
            print(await pool.run(pow, 2, 5))
            Worker(__file__).on("message", print).post_message("ping")
        else:
            parent_port.once("message", lambda text: parent_port.post_message(text.upper()))
    """)
    assert (result.stdout, result.stderr, result.returncode) == ("32\nPING\n", "", 0)


def test_a_script_may_end_by_closing_its_workers(run_script):
    source = """
        import pynodeloop as node
        from pynodeloop.worker_threads import Worker, WorkerPool

        with WorkerPool(1) as pool:
            print(node.run(pool.run(abs, -1)))
        with Worker(int):
            pass
    """
    done = run_script(source, command=False)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_forked_copy_that_drops_the_pool_leaves_the_parents_workers(run_script):
    source = """
        import gc, os, threading, warnings
        import pynodeloop as node
        from pynodeloop.worker_threads import WorkerPool

        warnings.simplefilter("ignore", DeprecationWarning)  # of fork() beside threads
        pool = WorkerPool(1)
        first = node.run(pool.run(threading.get_native_id))
        if (child := os.fork()) == 0:
            del pool
            gc.collect()
            os._exit(0)
        os.waitpid(child, 0)
        print(node.run(pool.run(threading.get_native_id)) == first)
    """
    done = run_script(source, command=False)
    assert (done.stdout, done.stderr) == ("True\n", "")


@pytest.mark.skipif(not FREE_THREADED, reason="workers are processes")
def test_a_forked_copy_does_not_wait_for_a_lock_of_the_workers_thread(run_script):
    source = """
        import contextlib, os, signal, warnings
        import pynodeloop as node
        from pynodeloop.worker_threads import Worker

        warnings.simplefilter("ignore", DeprecationWarning)  # of fork() beside threads
        worker = Worker(int)
        with worker._host._lock:
            if (child := os.fork()) == 0:
                signal.alarm(20)
                with contextlib.suppress(RuntimeError):
                    worker.terminate()
                os._exit(0)
        print(os.waitpid(child, 0)[1])
        node.run()
    """
    assert run_script(source, command=False).stdout == "0\n"


def test_a_signals_exception_leaves_no_message_half_sent(run_script):
    result = run_script(
        """
        import os, signal, time
        import pynodeloop as node
        from pynodeloop import worker_threads
        from pynodeloop.worker_threads import _in_process, _worker

        _worker._choose_host = lambda: _in_process.ProcessHost
        value = [bytes([index]) * 100_000 for index in range(100)]

        def post_until_interrupted():
            signal.signal(signal.SIGUSR1, signal.default_int_handler)
            try:
                while True:
                    worker_threads.parent_port.post_message(value)
            except KeyboardInterrupt:
                worker_threads.parent_port.post_message("interrupted")

        worker, messages = worker_threads.Worker(post_until_interrupted), []
        # While we sleep, the worker waits for room in the middle of its next message.
        worker.once("message", lambda: (time.sleep(0.2), os.kill(worker.thread_id, signal.SIGUSR1)))
        worker.on("message", lambda message: messages.append(message == value or message))
        node.run()
        print(set(messages[:-1]), messages[-1])
        """,
        command=False,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "{True} interrupted\n", "")


def test_an_interrupt_while_posting_to_a_worker_does_not_end_it(run_script):
    result = run_script(
        """
        import signal
        import pynodeloop as node
        from pynodeloop import worker_threads

        def answer_the_last():
            port = worker_threads.parent_port
            port.on("message", lambda value: value or (port.post_message("heard"), port.close()))

        worker = worker_threads.Worker(answer_the_last).on("message", print)
        value = [bytes([index]) * 100_000 for index in range(50)]
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        for _ in range(3):
            try:
                signal.setitimer(signal.ITIMER_PROF, 0.001)
                for _ in range(10):
                    worker.post_message(value)
                while True:
                    pass
            except KeyboardInterrupt:
                pass
        worker.post_message(None)
        node.run()
        """,
        command=False,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "heard\n", "")
