import functools

import on_loop
from round_trips import exchange

import pynodeloop as node
from pynodeloop import worker_threads

# One pool and one worker serve every batch, so that their start falls in the warm-up.
pool = worker_threads.WorkerPool(2)


def identity(value):
    return value


async def job(count, done, size):
    data = bytes(int(size))
    for _ in range(count):
        assert len(await pool.run(identity, data)) == len(data)
    done()


async def queued_job(count, done, size):
    data = bytes(int(size))
    results = await node.Promise.all([pool.run(identity, data) for _ in range(count)])
    assert results == [data] * count
    done()


def echo():
    worker_threads.parent_port.on("message", worker_threads.parent_port.post_message)


@functools.cache
def echoing_worker():
    return worker_threads.Worker(echo)


def message(count, done, size):
    worker = echoing_worker()
    worker.ref()
    exchange(worker, worker.post_message, count, lambda: (worker.unref(), done()), size)


on_loop.main(globals())
