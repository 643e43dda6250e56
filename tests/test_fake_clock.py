"""The fake clock. If it waited for its hours, these would run into the suite's time limit."""

import asyncio
import threading
import time
from datetime import UTC, datetime

import pytest

import pynodeloop as node
from pynodeloop import child_process, http, net, threadpool
from pynodeloop.events import once
from pynodeloop.worker_threads import WorkerPool

pytestmark = pytest.mark.node

HOUR = 3_600_000


def test_an_hour_of_timers(node_clock):
    start, seen = node.now(), []
    interval = node.set_interval(lambda: seen.append(node.now() - start), 1000)
    node.set_timeout(interval.close, HOUR + 1)
    node.run()
    assert seen == list(range(1000, HOUR + 1, 1000))
    assert node_clock.elapsed == HOUR + 1


async def test_asyncio_keeps_the_same_time(node_clock, node_loop):
    start, began, order = node.now(), node_loop.time(), []
    node.set_timeout(order.append, HOUR - 1, "before")
    node.set_timeout(order.append, HOUR + 1, "after")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.Event().wait(), 3600)
    assert (order, node.now() - start) == (["before"], HOUR)
    assert node_loop.time() - began == pytest.approx(3600, abs=1e-6)
    for _ in range(1000):
        await asyncio.sleep(0.1)
    assert node.now() - start == HOUR + 100_000


def test_tick_runs_what_is_due_and_no_more(node_clock):
    calls = []
    interval = node.set_interval(calls.append, 100, None)
    counts = []
    for milliseconds in 99, 1, 0, 900:
        node_clock.tick(milliseconds)
        counts.append(len(calls))
    interval.close()
    assert (counts, node_clock.elapsed) == ([0, 1, 1, 10], 1000)
    with pytest.raises(ValueError, match="milliseconds must be"):
        node_clock.tick(-1)


async def test_tick_and_set_time_in_a_coroutine(node_clock):
    node_clock.set_time(datetime(2000, 1, 1, tzinfo=UTC))
    times = []
    node.set_timeout(lambda: times.append(node.now()), HOUR)
    await node_clock.tick(HOUR)
    assert times == [946_684_800_000 + HOUR]


async def test_it_stands_still_for_real_work(node_clock):
    async with asyncio.timeout(30), WorkerPool(1) as pool:
        await threadpool.submit(time.sleep, 0.02)
        await asyncio.to_thread(time.sleep, 0.02)
        await child_process.exec_file("sleep", ["0.02"])
        await pool.run(time.sleep, 0.02)
    assert node_clock.elapsed == 0


async def test_a_deadline_on_real_work_still_comes(node_clock):
    with pytest.raises(child_process.ExecError, match="timed out"):
        await child_process.exec_file("sleep", ["600"], timeout=20)
    assert node_clock.elapsed == 20


async def test_patience_waits_for_a_thread_that_the_loop_does_not_know(node_clock, node_loop):
    node_clock.patience = 30_000
    done = asyncio.Event()
    thread = threading.Timer(0.02, node_loop.call_soon_threadsafe, [done.set])
    thread.start()
    await asyncio.wait_for(done.wait(), 3600)
    thread.join()
    assert node_clock.elapsed == 0


async def test_a_servers_own_deadlines_follow_it(node_clock):
    async with http.create_server(lambda _, res: res.end("hi")) as server:
        await server.listen(0)
        client = net.connect(server.address().port)
        client.write("GET / HTTP/1.1\r\nHost: here\r\n\r\n")
        assert (await once(client, "data"))[0].endswith(b"hi")
        assert node_clock.elapsed == 0
        await once(client.resume(), "close")
        assert 75_000 <= node_clock.elapsed < 80_000


def test_other_tests_have_the_real_time():
    assert abs(node.now() - time.time() * 1000) < HOUR / 2
