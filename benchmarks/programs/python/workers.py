import functools

import on_loop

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
    worker, text = echoing_worker(), "x" * int(size)

    def on_message(message):
        nonlocal count
        assert message["id"] == count
        assert len(message["text"]) == len(text)
        count -= 1
        if count:
            worker.post_message({"id": count, "text": text})
        else:
            worker.off("message", on_message).unref()
            done()

    worker.on("message", on_message).ref()
    worker.post_message({"id": count, "text": text})


on_loop.main(globals())
