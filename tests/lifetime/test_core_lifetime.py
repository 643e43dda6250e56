"""Much work leaves memory and reference counts where they were, and cycles can be collected."""

import asyncio
import contextlib
import contextvars
import gc
import sys
import weakref

import pytest
from holdings import count_descriptors, resident_bytes
from sanitizers import FREE_THREADED, SANITIZED, collect_all

import pynodeloop as node
from pynodeloop import Promise, process, threadpool
from pynodeloop.events import EventEmitter

BATCH = 1000
variable = contextvars.ContextVar("variable")


class Token:
    """Passed to everything, so that a reference leaked anywhere shows in its count."""

    def __call__(self, *args):
        return self


def callbacks(token):
    node.next_tick(token, token)
    node.queue_microtask(token, token)
    node.set_immediate(token, token)
    node.set_timeout(token, 1, token).refresh()
    EventEmitter().on("event", token).once("event", token).emit("event", token)


def cleared(token):
    node.clear_timeout(node.set_interval(token, 1000, token))
    node.clear_immediate(node.set_immediate(token, token))


def promises(token):
    Promise.resolve(token).then(token).then(Promise.reject).catch(token).finally_(token)
    Promise(lambda resolve: resolve(node.sleep(1, token)))


def combinators(token):
    for combine in (Promise.all, Promise.all_settled, Promise.any, Promise.race):
        combine([token, Promise.reject(token)]).catch(token)


async def wait(promise):
    with contextlib.suppress(node.PromiseRejection):
        return await promise


def tasks(token):
    node.spawn(wait(Promise.resolve(token)))
    node.next_tick(wait, Promise.resolve(token).then(Promise.reject))
    node.get_loop().call_later(0, token)


def cancellations(token):
    loop = node.get_loop()
    loop.call_soon(loop.create_task(wait(Promise(token))).cancel, token)
    loop.call_later(600, token).cancel()


def errors(token):
    node.set_immediate(divmod, token, token)
    Promise.reject(token)
    for refused in (node.set_timeout, Promise.all, lambda *_: node.next_tick(wait)):
        with contextlib.suppress(TypeError):
            refused(token, token)


def jobs(token):
    threadpool.submit(token, token).then(token)
    threadpool.submit(divmod, token, token, callback=token)


def measure(token):
    collect_all()
    watched = [token, node.get_loop(), Promise, node.Timeout, node.Immediate, EventEmitter]
    return [sys.getrefcount(each) for each in watched], sys.getallocatedblocks()


@pytest.mark.parametrize(
    ("work", "batches"),
    [
        (callbacks, 200),  # six callbacks each: over a million
        (promises, 125),  # ten promises each
        (cleared, 50),
        (combinators, 10),
        (tasks, 10),
        (cancellations, 10),
        (errors, 10),
        (jobs, 10),
    ],
)
def test_memory_and_reference_counts_stay_flat(work, batches):
    token = Token()
    process.on("uncaughtException", token).on("unhandledRejection", token)

    def run_batch(with_variable):
        if with_variable:
            variable.set(token)
        for _ in range(BATCH):
            work(token)
        node.run()

    def run_batches(count):
        for number in range(count):
            contextvars.Context().run(run_batch, number % 2)

    run_batches(4)
    counts, blocks = measure(token)
    resident, nones = resident_bytes(), sys.getrefcount(None)
    run_batches(batches)
    counts_after, blocks_after = measure(token)
    assert counts_after == counts
    # Without a GIL, a block that a pool thread made still counts until that thread next runs.
    assert blocks_after - blocks < BATCH * (3 if FREE_THREADED and work is jobs else 1)
    assert abs(sys.getrefcount(None) - nones) < BATCH
    assert SANITIZED or resident_bytes() - resident < 8 * 2**20


@pytest.mark.parametrize("schedule", [node.set_immediate, node.set_timeout])
def test_a_loop_that_comes_to_rest_frees_what_a_burst_took(schedule):
    kind = type(schedule(int))
    before = sys.getrefcount(kind)
    for _ in range(50_000):
        schedule(int)
    node.run()
    threadpool.submit(int)
    node.run()
    assert sys.getrefcount(kind) - before < 1000


def fired_timer(token):
    token.timer = node.set_timeout(token)


def pending_promise(token):
    token.deferred = Promise.with_resolvers()
    token.deferred.promise.then(token).finally_(token)
    Promise.all([token.deferred.promise, token])


def settled_chain(token):
    token.promises = [Promise.resolve(token).then(token), Promise.resolve().then().then(token)]
    token.promises += [Promise.resolve(token).finally_(token), Promise.all_settled([token])]


def stalled_chain(token):
    head = Promise.resolve().then(lambda: Promise(token))
    token.promises = [head, head.then(token).then(token), head.catch(token)]


def listeners(token):
    token.emitter = EventEmitter().on("event", token).once("event", token)


@pytest.mark.parametrize("ending", ["run_until_idle", "close"])
@pytest.mark.parametrize(
    "tie", [fired_timer, pending_promise, settled_chain, stalled_chain, listeners]
)
def test_cycles_are_collected(loop, tie, ending):
    token = Token()
    reference = weakref.ref(token)
    tie(token)
    del token
    getattr(loop, ending)()
    gc.collect()
    assert reference() is None


def test_a_collection_spares_a_chain_that_will_run():
    seen, promise = [], Promise.resolve(0)
    for _ in range(5):
        promise = promise.then(lambda value: (gc.collect(), node.sleep(1, value + 1))[1])
    promise.then(seen.append)
    del promise
    gc.collect()
    node.run()
    assert seen == [5]


def test_closed_loops_are_freed_with_their_descriptors():
    async def use(loop):
        loop.kept = [node.set_timeout(print, 600_000), node.set_timeout(print).close()]
        node.spawn(asyncio.sleep(600))
        await threadpool.submit(int)

    def cycle():
        loop = node.new_event_loop()
        loop.run_until_complete(use(loop))
        loop.close()
        return weakref.ref(loop)

    cycle()
    descriptors = count_descriptors()
    references = [cycle() for _ in range(20)]
    gc.collect()
    assert [reference() for reference in references] == [None] * 20
    assert count_descriptors() == descriptors
