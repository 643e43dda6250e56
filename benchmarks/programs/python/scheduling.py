import on_loop
from timing import countdown

import pynodeloop as node
from pynodeloop import Promise, clear_timeout, set_immediate, set_timeout
from pynodeloop.events import EventEmitter


def never():
    raise AssertionError("a cleared timer fired")


def immediate(count, done):
    step = countdown(count, done)
    for _ in range(count):
        set_immediate(step)


def timer_clear(count, done):
    for _ in range(count):
        clear_timeout(set_timeout(never, 1000))
    done()


def timer_clear_bulk(count, done):
    for timer in [set_timeout(never, 1000) for _ in range(count)]:
        clear_timeout(timer)
    done()


def timer_fire(count, done):
    step = countdown(count, done)
    for _ in range(count):
        set_timeout(step, 1)


def timer_scattered(count, done):
    step = countdown(count, done)
    for i in range(count):
        set_timeout(step, 1 + i * 37 % 100)


def next_tick(count, done):
    step = countdown(count, done)
    for _ in range(count):
        node.next_tick(step)


def then_resolved(count, done):
    step = countdown(count, done)
    promise = Promise.resolve(1)
    for _ in range(count):
        promise.then(step)


def then_chain(count, done):
    step = countdown(count, done)
    promise = Promise.resolve(1)
    for _ in range(count):
        promise = promise.then(step)


async def await_resolved(count, done):
    promise = Promise.resolve(1)
    total = 0
    for _ in range(count):
        total += await promise
    assert total == count
    done()


def promise_all(count, done):
    def check(values):
        assert len(values) == count
        done()

    Promise.all([Promise.resolve(i) for i in range(count)]).then(check)


def sleepers(count, done):
    step = countdown(count, done)

    async def sleeper():
        await node.sleep(1)
        step()

    for _ in range(count):
        node.spawn(sleeper())


def abort(count, done):
    step = countdown(count, done)
    for _ in range(count):
        controller = node.AbortController()
        controller.signal.add_event_listener("abort", step)
        controller.abort()


def listeners(count, done):
    step, emitter = countdown(2 * count, done), EventEmitter()
    emitter.set_max_listeners(0)
    added = [lambda: step() for _ in range(count)]
    for listener in added:
        emitter.on("event", listener)
        emitter.once("once", listener)
    emitter.emit("event")
    emitter.emit("once")
    for listener in added:
        emitter.off("event", listener)


def emit(count, done):
    emitter = EventEmitter()
    emitter.on("event", countdown(count, done))
    for _ in range(count):
        emitter.emit("event", 1)


on_loop.main(globals())
