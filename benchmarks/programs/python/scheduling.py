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


def emit(count, done):
    emitter = EventEmitter()
    emitter.on("event", countdown(count, done))
    for _ in range(count):
        emitter.emit("event", 1)


on_loop.main(globals())
