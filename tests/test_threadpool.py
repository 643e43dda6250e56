import contextvars
import os
import threading
import time

import pytest

import pynodeloop as node
from pynodeloop import Promise, fs, threadpool

both_schedulings = pytest.mark.parametrize("scheduling", ["fair", "node"])


class Gate:
    """Jobs that say when they have started, and end when it opens."""

    def __init__(self):
        self.started, self.opened = threading.Semaphore(0), threading.Event()

    def submit(self, count):
        return Promise.all([threadpool.submit(self.job) for _ in range(count)])

    def job(self):
        self.started.release()
        return self.opened.wait(30)

    def wait_for(self, count):
        for _ in range(count):
            assert self.started.acquire(timeout=30)


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()


@both_schedulings
def test_a_function_runs_off_the_loop_for_a_promise_or_a_callback(scheduling):
    threadpool.configure(scheduling=scheduling)
    assert node.run(threadpool.submit(int, "ff", base=16)) == 255
    assert node.run(threadpool.submit(threading.get_ident)) != threading.get_ident()
    calls = []
    assert threadpool.submit(abs, -1, callback=lambda *args: calls.append(args)) is None
    node.run()
    assert calls == [(None, 1)]


def test_an_error_reaches_the_promise_or_the_callback():
    with pytest.raises(ValueError, match="invalid literal"):
        node.run(threadpool.submit(int, "x"))
    calls = []
    threadpool.submit(int, "x", callback=lambda err, value: calls.append((type(err), value)))
    node.run()
    assert calls == [(ValueError, None)]


def test_a_function_sees_a_copy_of_the_context():
    variable = contextvars.ContextVar("variable")

    async def main():
        variable.set("caller")
        await threadpool.submit(variable.set, "job")
        return await threadpool.submit(variable.get)

    assert node.run(main()) == "caller"


def test_a_pool_thread_has_no_loop():
    with pytest.raises(RuntimeError, match="a pool thread has no loop"):
        node.run(threadpool.submit(node.set_timeout, print))


@pytest.mark.limit("threadpool: threads that compute")
@both_schedulings
def test_size_bounds_the_jobs_and_growing_takes_effect_at_once(gate, scheduling):
    threadpool.configure(2, scheduling)
    done = gate.submit(7)
    gate.wait_for(2)
    stats = threadpool.stats()
    assert (stats.size, stats.scheduling, stats.active, stats.queued) == (2, scheduling, 2, 5)
    threadpool.configure(size=6)
    gate.wait_for(4)
    assert threadpool.stats()[3:5] == (6, 1)
    gate.opened.set()
    assert node.run(done) == [True] * 7


def test_shrinking_lets_running_jobs_end_and_the_rest_go_one_by_one(gate):
    threadpool.configure(size=4)
    gate.submit(4)
    gate.wait_for(4)
    order = []
    for number in range(20):
        threadpool.submit(int, number).then(order.append)
    threadpool.configure(size=1)
    gate.opened.set()
    node.run()
    assert order == list(range(20))


def test_resizing_under_load_loses_no_job():
    async def main():
        total = 0
        for round_number in range(100):
            jobs = [threadpool.submit(int, 1) for _ in range(20)]
            threadpool.configure(1 + round_number * 7 % 9, ("fair", "node")[round_number % 2])
            total += sum(await Promise.all(jobs))
        return total

    assert node.run(main()) == 2000


def test_jobs_of_several_steps_complete_once_each(tmp_path):
    threadpool.configure(8, "node")
    path = tmp_path / "file"
    path.write_bytes(b"content")

    async def read_often():
        return [await fs.read_file(path) for _ in range(500)]

    assert node.run(Promise.all([read_often() for _ in range(8)])) == [[b"content"] * 500] * 8


def test_stats_tell_when_and_where_each_job_ran():
    threadpool.configure(size=1)
    completed, before = threadpool.stats().completed, time.monotonic() * 1000
    node.run(Promise.all([threadpool.submit(time.sleep, 0.002) for _ in range(2)]))
    stats = threadpool.stats()
    first, second = stats.recent[-2:]
    assert (stats.completed - completed, stats.active, stats.queued) == (2, 0, 0)
    assert before <= first.queued <= first.started <= first.ended - 2
    assert first.ended <= second.started <= second.ended <= time.monotonic() * 1000
    assert second.waited == pytest.approx(second.started - second.queued, abs=1e-3)
    assert (first.kind, first.thread) == ("submit", second.thread)
    assert first.thread.startswith("pool-")


def test_stats_count_the_wait_of_every_trip():
    threadpool.configure(size=1, scheduling="node")
    node.run(Promise.all([fs.read_file(__file__), threadpool.submit(time.sleep, 0.2)]))
    read = threadpool.stats().recent[-1]
    assert read.kind == "read_file"
    assert read.waited > read.started - read.queued


def test_stats_keep_the_last_256_jobs():
    node.run(Promise.all([threadpool.submit(int) for _ in range(300)]))
    assert len(threadpool.stats().recent) == 256


def test_with_undoes_only_what_it_changed():
    threadpool.configure(3, "fair")
    with threadpool.configure(size=1):
        assert threadpool.stats()[:2] == (1, "fair")
        threadpool.configure(scheduling="node")
    assert threadpool.stats()[:2] == (3, "node")


@pytest.mark.parametrize(
    ("settings", "kind", "message"),
    [
        ({"size": 0}, ValueError, "size must be from 1 to 1024"),
        ({"size": 1025, "scheduling": "node"}, ValueError, "size must be from 1 to 1024"),
        ({"size": 2.5}, TypeError, "size must be an int"),
        ({"size": 1, "scheduling": "fast"}, ValueError, "scheduling must be"),
    ],
)
def test_bad_settings_change_nothing(settings, kind, message):
    before = threadpool.stats()[:2]
    with pytest.raises(kind, match=message):
        threadpool.configure(**settings)
    assert threadpool.stats()[:2] == before


def test_closing_the_loop_drops_queued_jobs_and_does_not_wait_for_running_ones(loop, gate):
    threadpool.configure(size=1)
    ran = []
    gate.submit(1)
    threadpool.submit(ran.append, "queued")
    gate.wait_for(1)
    loop.close()
    gate.opened.set()
    node.run(threadpool.submit(ran.append, "next loop"))
    assert ran == ["next loop"]


def test_the_environment_gives_the_default_size(run_script):
    source = """
        from pynodeloop import process, threadpool
        print(threadpool.stats().size)
        process.env.UV_THREADPOOL_SIZE = 2
        print(threadpool.stats().size)
        del process.env.UV_THREADPOOL_SIZE
        print(threadpool.stats().size)
        """
    result = run_script(source, env=os.environ | {"UV_THREADPOOL_SIZE": "7"})
    assert result.stdout.split() == ["7", "2", "4"]


def test_exit_neither_waits_for_functions_nor_crashes(run_script):
    result = run_script("""
        import time
        import pynodeloop as node
        from pynodeloop import process, threadpool
        def spin():
            while True:
                time.sleep(0)
        for function, *args in [(time.sleep, 600), (spin,)] * 4:
            threadpool.submit(function, *args)
        node.set_timeout(process.exit, 10, 5)
        """)
    assert (result.returncode, result.stderr) == (5, "")
