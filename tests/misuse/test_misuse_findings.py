"""What the machine found, each in its smallest form."""

import gc
import sys
import time
import weakref

import pytest

import pynodeloop as node
from pynodeloop import _native, asgi, http, trace, worker_threads


def close_loop_and_collect():
    node.get_loop().close()
    _native.swap_default_loop(None)
    while gc.collect():
        pass


def test_closing_a_loop_frees_it_and_the_server_that_listened():
    watched = [weakref.ref(http.create_server().listen(0)), weakref.ref(node.get_loop())]
    close_loop_and_collect()
    assert [each() for each in watched] == [None, None]


def test_closing_a_loop_frees_a_pool_that_was_busy():
    pool = worker_threads.WorkerPool(1)
    pool.run(time.sleep, 0.1)
    pool = weakref.ref(pool)
    close_loop_and_collect()
    assert pool() is None


def test_a_loop_that_is_closed_during_promise_all_is_freed():
    def members(settled):
        node.get_loop().close()
        yield settled

    loop = weakref.ref(node.get_loop())
    node.Promise.all(members(node.Promise.resolve()))
    close_loop_and_collect()
    assert loop() is None


def test_a_trace_that_is_dropped_stops_recording():
    before = sys.getrefcount(_native.Recorder)
    trace.record()
    after = sys.getrefcount(_native.Recorder)
    assert after == before


def test_only_an_exception_can_be_thrown_into_an_asgi_call():
    async def app(scope, receive, send):
        with pytest.raises(TypeError, match="an exception"):
            receive().throw(None)
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def main():
        async with asgi.Server(app, port=0, lifespan="off") as server:
            return (await node.fetch(f"http://127.0.0.1:{server.address().port}/")).status

    assert node.run(main()) == 204


@pytest.mark.parametrize("value", ["soon", -1, 2**64 - 1])
def test_a_fake_time_at_which_timers_would_wrap_is_refused_and_not_kept(loop, value):
    with pytest.raises((TypeError, OverflowError)):
        loop._fake_time = value
    assert loop._fake_time == 0
