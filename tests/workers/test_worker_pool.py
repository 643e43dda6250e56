"""WorkerPool, of processes and of threads."""

import asyncio
import gc
import linecache
import os
import signal
import sys
import threading

import pytest
from sanitizers import needs_real_forks
from waiting import wait_until_gone

import pynodeloop as node
from pynodeloop import fs, worker_threads
from pynodeloop.events import once
from pynodeloop.worker_threads import (
    DataCloneError,
    WorkerError,
    WorkerExitError,
    WorkerPool,
    _payload,
)

only_processes = pytest.mark.parametrize("host", ["process"], indirect=True)


@pytest.fixture
def pool(host):
    pool = WorkerPool(1)
    yield pool
    node.run(pool.terminate())


def who():
    return worker_threads.thread_id


def spin():
    worker_threads.parent_port.post_message(who())
    while True:
        pass


def cell(source):
    """Defines things as a notebook does: in a `__main__` that no worker can import."""
    variables = {"__name__": "__main__"}
    linecache.cache["<cell>"] = len(source), None, source.splitlines(True), "<cell>"
    exec(compile(source, "<cell>", "exec"), variables)
    return variables


@pytest.mark.limit("worker_threads: a pool's workers")
def test_jobs_run_side_by_side_in_at_most_size_workers(host, tmp_path):
    os.mkfifo(fifo := tmp_path / "meeting")

    async def main():
        async with WorkerPool(2) as pool:
            met = [pool.run(fifo.read_text), pool.run(fifo.write_text, data="hello")]
            others = [pool.run(who) for _ in range(50)]
            assert (pool.size, pool.pending) == (2, 52)
        assert await node.Promise.all(met) == ["hello", 5]
        assert 1 <= len(set(await node.Promise.all(others))) <= 2
        with pytest.raises(RuntimeError, match="the pool is closed"):
            pool.run(who)

    node.run(main())


def test_a_job_may_await_run_a_loop_or_leave_work_behind(pool, tmp_path):
    async def awaits():
        return await node.sleep(1, "awaited")

    assert node.run(pool.run(awaits)) == "awaited"
    assert node.run(pool.run(lambda: asyncio.run(asyncio.sleep(0, "own loop")))) == "own loop"
    later = lambda: node.set_timeout(fs.write_file, 5, tmp_path / "f", "x") and None  # noqa: E731
    node.run(pool.run(later))
    assert (tmp_path / "f").read_text() == "x"


def test_a_failed_job_leaves_nothing_to_the_next(pool):
    with pytest.raises(ZeroDivisionError):
        node.run(pool.run(lambda: node.set_interval(id, 1000, None) and 1 / 0))
    assert node.run(pool.run(abs, -1)) == 1


def test_arguments_are_copied_at_the_call(pool):
    items = [1]
    jobs = [pool.run(len, items), pool.run(len, items)]
    items.append(2)
    assert node.run(node.Promise.all(jobs)) == [1, 1]


def test_a_payload_of_several_frames_comes_back_whole(pool, monkeypatch):
    monkeypatch.setattr(_payload, "_LARGEST_PART", 1_000_000)
    data = os.urandom(3_500_000)
    assert node.run(pool.run(bytes, data)) == data


def test_a_function_from_a_cell_sees_its_globals_as_they_are_at_each_call(pool):
    variables = cell(
        "import math\n"
        "scale, items, count = 2, [], 0\n"
        "def helper(x, offset=0): return math.floor(x) * scale + offset\n"
        "def work(x): return [helper(y) for y in [x]][0]\n"
        "def size(): items.append(0); return len(items)\n"
        "def counter():\n global count\n count += 1\n return count"
    )

    def call(name, *args):
        return node.run(pool.run(variables[name], *args))

    assert [call("work", 1.5), call("work", 2.5)] == [2, 4]
    variables["scale"] = 3
    assert call("work", 1) == 3
    variables["helper"].__defaults__ = (10,)
    assert call("work", 1) == 13
    exec("def helper(x): return -x", variables)
    assert call("work", 1) == -1
    assert [call("size"), call("size"), call("counter"), call("counter")] == [1, 1, 1, 1]
    variables["items"].append(0)
    assert call("size") == 2


def test_a_class_from_a_cell_comes_back_as_itself_and_unharmed(pool):
    variables = cell("rate = 1\nclass Order:\n def total(self): return rate")
    order = node.run(pool.run(variables["Order"]))
    variables["rate"] = 2
    assert (type(order), order.total()) == (variables["Order"], 2)


def test_errors_keep_their_class_attributes_and_traceback(pool):
    variables = cell(
        "import threading\n"
        "class Refused(Exception):\n"
        " def __init__(self, status): super().__init__(f'status {status}'); self.status = status\n"
        "def refuse(): raise Refused(403)\n"
        "def stuck(): raise ValueError(threading.Lock())"
    )
    with pytest.raises(variables["Refused"], match=r"^status 403$") as caught:
        node.run(pool.run(variables["refuse"]))
    assert caught.value.status == 403
    assert "in refuse\n    def refuse(): raise Refused(403)" in str(caught.value.__cause__)
    with pytest.raises(WorkerError, match=r"(?s)in stuck.*ValueError: <unlocked"):
        node.run(pool.run(variables["stuck"]))
    with pytest.raises(FileNotFoundError) as caught:
        node.run(pool.run(fs.read_file, "/nowhere"))
    assert (caught.value.code, caught.value.filename) == ("ENOENT", "/nowhere")


def test_what_cannot_travel_is_named(pool):
    lock = threading.Lock()
    with pytest.raises(DataCloneError, match=r"the function .*uses 'lock'"):
        pool.run(lambda: lock)
    with pytest.raises(DataCloneError, match=r"an argument .*lock"):
        pool.run(id, lock)
    with pytest.raises(DataCloneError, match=r"the result .*lock"):
        node.run(pool.run(lambda: threading.Lock()))
    assert pool.pending == 0


def test_a_value_that_cannot_be_rebuilt_fails_its_own_job(pool):
    class Broken:
        def __reduce__(self):
            return int, ("no number",)

    for job in (id, Broken()), (Broken,):
        with pytest.raises(ValueError, match="no number"):
            node.run(pool.run(*job))


def test_a_worker_that_exits_rejects_its_job_and_the_pool_goes_on(pool):
    jobs = [pool.run(who), pool.run(sys.exit, 3), pool.run(who)]
    before, ended, after = node.run(node.Promise.all_settled(jobs))
    assert (type(ended.reason), ended.reason.exit_code) == (WorkerExitError, 3)
    assert before.value != after.value
    assert after.status == "fulfilled"


@only_processes
def test_a_worker_that_is_killed_is_replaced_whether_busy_or_idle(pool):
    pool.on("message", lambda pid: os.kill(pid, signal.SIGKILL))
    with pytest.raises(WorkerExitError, match="exited with code 137"):
        node.run(pool.run(spin))
    pid = node.run(pool.run(who))
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert node.run(pool.run(who)) != pid


@only_processes
def test_a_death_is_noticed_although_a_fork_holds_the_workers_descriptors(pool, tmp_path):
    def fork_and_die():
        if pid := os.fork():
            (tmp_path / "pid").write_text(str(pid))
            os._exit(5)
        signal.pause()

    async def main():
        try:
            await pool.run(fork_and_die)
        finally:
            os.kill(pid := int((tmp_path / "pid").read_text()), signal.SIGKILL)
            wait_until_gone(pid)
            await node.sleep(50)  # for the loop to see the end of the pipes that it held

    with pytest.raises(WorkerExitError, match="code 5"):
        node.run(main())


@only_processes
@needs_real_forks
def test_workers_that_cannot_start_reject_the_jobs(pool, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nowhere/python")
    outcomes = node.run(node.Promise.all_settled([pool.run(who), pool.run(who)]))
    assert [type(outcome.reason.__cause__) for outcome in outcomes] == [FileNotFoundError] * 2


def test_terminate_rejects_the_running_and_the_queued(pool):
    pool.on("message", lambda: pool.terminate())
    outcomes = node.run(node.Promise.all_settled([pool.run(spin), pool.run(who)]))
    assert [str(outcome.reason) for outcome in outcomes] == [
        "the worker was terminated during the job",
        "the pool was terminated before the job began",
    ]


def test_an_exception_in_the_block_stops_the_jobs_and_is_the_only_error(pool):
    async def main():
        async with pool:
            pool.run(spin), pool.run(spin)
            await once(pool, "message")
            raise KeyError

    with pytest.raises(KeyError):
        node.run(main())


def test_a_forgotten_pool_finishes_its_jobs_and_then_lets_its_workers_go(host):
    async def main():
        pool = WorkerPool()
        job, [member] = pool.run(abs, -1), pool._members
        del pool
        gc.collect()
        assert await job == 1
        gc.collect()
        assert await member._ended() == 0

    node.run(main())


@pytest.mark.parametrize(("size", "error"), [(0, ValueError), (1.5, TypeError), (True, TypeError)])
def test_a_bad_size(size, error):
    with pytest.raises(error, match="size must be"):
        WorkerPool(size)


def test_a_pool_outlives_its_loop_and_is_not_shared_with_an_open_one(host):
    pool, refusals = WorkerPool(1), []
    assert node.run(pool.run(abs, -1)) == 1

    def from_another_thread():
        try:
            pool.run(abs, -2)
        except RuntimeError as error:
            refusals.append(str(error))

    thread = threading.Thread(target=from_another_thread)
    thread.start()
    thread.join()
    assert (pool.pending, "another loop" in refusals[0]) == (0, True)
    assert node.run(pool.run(abs, -3)) == 3
    node.get_loop().close()
    assert node.run(pool.run(abs, -4)) == 4
    node.run(pool.close())
