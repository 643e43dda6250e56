"""What every callback shares: its context, its arguments and the fate of its errors."""

import asyncio
import contextvars
import functools

import pytest

import pynodeloop as node
from pynodeloop import Promise, process, threadpool
from pynodeloop.events import EventEmitter

variable = contextvars.ContextVar("variable", default="unset")


def after_a_pending_promise(callback):
    promise, resolve, _ = Promise.with_resolvers()
    promise.then(callback)
    contextvars.Context().run(node.set_immediate, resolve)


def after_an_await(callback):
    async def wait():
        await node.sleep(1)
        callback()

    node.spawn(wait())


every_way = pytest.mark.parametrize(
    "schedule",
    [
        node.set_timeout,
        node.set_immediate,
        node.next_tick,
        node.queue_microtask,
        lambda callback: Promise.resolve().then(callback),
        lambda callback: Promise.reject().catch(callback),
        lambda callback: Promise.resolve().finally_(callback),
        lambda callback: threadpool.submit(int, callback=lambda err: callback()),
        after_a_pending_promise,
        after_an_await,
    ],
)


@every_way
def test_a_callback_runs_in_the_context_that_scheduled_it(schedule):
    seen = []

    def scenario():
        variable.set("then")
        schedule(lambda: seen.append(variable.get()))
        variable.set("later")
        node.run()
        return variable.get()

    assert contextvars.Context().run(scenario) == "later"
    assert seen == ["then"]


@every_way
@pytest.mark.parametrize("outer", ["unset", "outer"])
def test_what_a_callback_sets_reaches_no_other(schedule, outer):
    seen = []

    def callback():
        seen.append(variable.get())
        variable.set("leaked")

    def scenario():
        if outer != "unset":
            variable.set(outer)
        for _ in range(3):
            schedule(callback)
        node.run()
        seen.append(variable.get())

    contextvars.Context().run(scenario)
    assert seen == [outer] * 4


def test_each_run_of_an_interval_starts_from_the_same_context():
    seen = []

    def scenario():
        def tick():
            seen.append(variable.get())
            variable.set("leaked")
            if len(seen) == 2:
                interval.close()

        variable.set("outer")
        interval = node.set_interval(tick)

    contextvars.Context().run(scenario)
    node.run()
    assert seen == ["outer", "outer"]


def test_surplus_arguments_are_dropped():
    calls = []

    class Listener:
        def method(self, first):
            calls.append(first)

    emitter = EventEmitter()
    emitter.on("event", lambda: calls.append("none"))
    emitter.on("event", Listener().method)
    emitter.on("event", lambda first, second=0, *, third=0: calls.append((first, second, third)))
    emitter.on("event", lambda *args: calls.append(args))
    emitter.on("event", functools.partial(lambda *args: calls.append(args), 0))
    emitter.emit("event", 1, 2, 3)
    assert calls == ["none", 1, (1, 2, 0), (1, 2, 3), (0, 1, 2, 3)]


def needs_three(first, second, third):
    pytest.fail("called")


@pytest.mark.parametrize(
    ("call", "passed"),
    [
        (lambda: node.set_timeout(needs_three, 1, "a"), "1"),
        (lambda: node.next_tick(needs_three), "0"),
        (lambda: Promise(needs_three), r"2: \(resolve, reject\)"),
        (lambda: Promise.resolve().then(needs_three), r"1: \(value\)"),
        (lambda: threadpool.submit(int, callback=needs_three), r"2: \(err, value\)"),
        (lambda: EventEmitter().on("event", needs_three).emit("event", 1), "1"),
    ],
)
def test_a_function_that_needs_more_is_named(call, passed):
    place = r"needs_three\(\) at .*test_callbacks.py:\d+"
    with pytest.raises(TypeError, match=f"{place} requires 3 arguments, but is passed {passed}$"):
        call()


def test_an_error_that_the_callback_cannot_take_is_uncaught():
    threadpool.submit(int, "x", callback=lambda: pytest.fail("called"))
    with pytest.raises(ValueError, match="invalid literal"):
        node.run()


@pytest.mark.parametrize(
    "schedule", [node.set_timeout, node.set_immediate, node.next_tick, node.queue_microtask]
)
def test_an_uncaught_error_ends_the_run_and_the_next_run_goes_on(schedule):
    ran = []
    schedule(lambda: 1 / 0)
    schedule(lambda: ran.append("next"))
    with pytest.raises(ZeroDivisionError):
        node.run()
    assert ran == []
    node.run()
    assert ran == ["next"]


def test_a_listener_takes_uncaught_errors_and_a_monitor_only_watches():
    seen = []
    process.on("uncaughtExceptionMonitor", lambda: seen.append("monitor"))
    process.once("uncaughtException", lambda error, origin: seen.append((type(error), origin)))
    node.set_immediate(lambda: 1 / 0)
    node.set_immediate(lambda: {}["key"])
    with pytest.raises(KeyError):
        node.run()
    assert seen == ["monitor", (ZeroDivisionError, "uncaughtException"), "monitor"]


def test_an_error_in_that_listener_ends_the_run():
    process.on("uncaughtException", lambda: {}["key"])
    node.next_tick(lambda: 1 / 0)
    with pytest.raises(KeyError):
        node.run()


@every_way
@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_no_listener_or_promise_absorbs_an_exit(schedule, kind):
    def leave():
        raise kind

    heard = []
    process.on("uncaughtException", lambda: heard.append("uncaught"))
    process.on("unhandledRejection", lambda: heard.append("unhandled"))
    schedule(leave)
    with pytest.raises(kind):
        node.run()
    node.run()
    assert heard == []


def test_asyncio_callbacks_report_to_asyncios_handler(loop):
    errors = []
    loop.set_exception_handler(lambda _, context: errors.append(type(context["exception"])))
    loop.call_soon(lambda: 1 / 0)
    node.run(asyncio.sleep(0))
    assert errors == [ZeroDivisionError]


def test_endless_recursion_through_native_callables_is_an_error():
    emitter = EventEmitter()
    emitter.on("event", functools.partial(emitter.emit, "event"))
    with pytest.raises(RecursionError):
        emitter.emit("event")
