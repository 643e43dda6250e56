import asyncio
import traceback

import pytest

import pynodeloop as node
from pynodeloop import Promise, process


def outcome(promise):
    seen = []
    promise.then(lambda value: seen.append(("value", value)), lambda e: seen.append(("reason", e)))
    node.run()
    return seen[0] if seen else "pending"


def rejected_later(reason):
    return node.sleep(1).then(lambda: Promise.reject(reason))


def test_the_executor_runs_at_once_and_what_it_raises_rejects():
    ran = []
    Promise(executor=lambda: ran.append("executor"))
    assert ran == ["executor"]
    assert isinstance(outcome(Promise(lambda: 1 / 0))[1], ZeroDivisionError)
    assert outcome(Promise(lambda resolve: resolve(1) or 1 / 0)) == ("value", 1)
    assert outcome(Promise.__new__(Promise, lambda resolve: resolve())) == ("value", None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Promise(), "missing its argument 'executor'"),
        (lambda: Promise(1), "executor must be callable"),
        (lambda: Promise.resolve().then(1), "on_fulfilled must be callable"),
        (lambda: Promise.resolve().catch("x"), "on_rejected must be callable"),
        (lambda: Promise.resolve().finally_(1), "on_finally must be callable"),
        (lambda: Promise.all(1), "not iterable"),
        (lambda: node.promisify(1), "function must be callable"),
        (lambda: node.spawn(print), "awaitable must be a coroutine"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_resolve_returns_a_promise_as_it_is():
    promise = Promise.resolve(1)
    assert Promise.resolve(promise) is promise
    assert node.spawn(promise) is promise


def test_repr():
    assert repr(Promise(lambda: None)) == "<Promise pending>"
    assert repr(Promise.resolve("a")) == "<Promise fulfilled: 'a'>"


def test_finally_keeps_the_outcome_unless_it_fails():
    assert outcome(Promise.resolve(1).finally_(lambda: 2)) == ("value", 1)
    assert outcome(Promise.reject(1).finally_(lambda: node.sleep(1, 2))) == ("reason", 1)
    assert outcome(Promise.resolve(1).finally_(lambda: rejected_later(2))) == ("reason", 2)
    assert outcome(Promise.resolve(1).finally_(None)) == ("value", 1)


def test_all_keeps_the_order_of_any_mix_of_members(loop):
    future = loop.create_future()
    node.set_immediate(future.set_result, "future")
    members = [node.sleep(2, "promise"), "plain", asyncio.sleep(0, "coroutine"), future]
    assert outcome(Promise.all(iter(members))) == (
        "value",
        ["promise", "plain", "coroutine", "future"],
    )


def test_all_takes_the_first_rejection_and_handles_the_rest():
    assert outcome(Promise.all([rejected_later(1), Promise.reject(2), 3])) == ("reason", 2)


def test_all_settled():
    _, results = outcome(Promise.all_settled([rejected_later("no"), "yes"]))
    assert [(each.status, each.value, each.reason) for each in results] == [
        ("rejected", None, "no"),
        ("fulfilled", "yes", None),
    ]


def test_any():
    assert outcome(Promise.any([Promise.reject(1), node.sleep(1, 2)])) == ("value", 2)
    _, error = outcome(Promise.any([rejected_later(1), Promise.reject(2)]))
    assert isinstance(error, node.AggregateError)
    assert error.errors == [1, 2]


def test_race():
    assert outcome(Promise.race([node.sleep(1, "slow"), Promise.reject(1)])) == ("reason", 1)
    assert outcome(Promise.race([node.sleep(1, "a"), node.sleep(1, "b")])) == ("value", "a")


def test_combinators_of_nothing():
    assert outcome(Promise.all([])) == outcome(Promise.all_settled([])) == ("value", [])
    assert outcome(Promise.any([]))[1].errors == []
    assert outcome(Promise.race([])) == "pending"


def test_an_iterable_that_fails_raises_once():
    def members():
        yield rejected_later("member")
        raise KeyError("iterable")

    with pytest.raises(KeyError):
        Promise.all(members())
    node.run()


@pytest.mark.parametrize("reason", ["text", None, StopIteration(1)])
def test_awaiting_a_reason_that_cannot_be_raised(reason):
    with pytest.raises(node.PromiseRejection) as caught:
        node.run(Promise.reject(reason))
    assert caught.value.reason is reason


@pytest.mark.parametrize("value", [None, (1, 2), StopIteration(1), ValueError()])
def test_awaiting_gives_any_value_as_it_is(value):
    async def main():
        return [await Promise.resolve(value)]

    assert node.run(main())[0] is value


def test_the_traceback_does_not_grow_with_each_await():
    def fail():
        raise KeyError

    async def main():
        promise, seen = Promise.resolve().then(fail), []
        for _ in range(3):
            try:
                await promise
            except KeyError as error:
                seen.append([frame.name for frame in traceback.extract_tb(error.__traceback__)])
        return seen

    assert node.run(main()) == [["main", "fail"]] * 3


def test_an_unhandled_rejection_ends_the_run():
    Promise.reject("text").then(print)
    with pytest.raises(node.PromiseRejection, match="text"):
        node.run()


def test_unhandled_rejections_are_reported_after_ticks_and_before_the_next_callback():
    seen = []
    process.on("unhandledRejection", lambda reason, promise: seen.append((reason, promise)))
    in_time, too_late = Promise.reject("in time"), Promise.reject("too late")
    node.queue_microtask(node.next_tick, in_time.catch, lambda: None)
    node.set_immediate(too_late.catch, seen.append)
    node.run()
    assert seen == [("too late", too_late), "too late"]


def test_an_unhandled_rejection_falls_back_on_the_uncaught_listener():
    seen = []
    process.on("uncaughtException", lambda error, origin: seen.append((error.reason, origin)))
    Promise.reject(1)
    node.run()
    assert seen == [(1, "unhandledRejection")]


def test_busy_tasks_cannot_hide_an_unhandled_rejection():
    async def spin():
        while True:
            await asyncio.sleep(0)

    async def main():
        Promise.reject(KeyError())
        return asyncio.create_task(spin())

    with pytest.raises(KeyError):
        node.run(main())


def test_long_chains_neither_recurse_nor_crash_when_dropped():
    first, resolve, _ = Promise.with_resolvers()
    settled, dropped = first, Promise(lambda: None)
    head = dropped
    for _ in range(200_000):
        settled, dropped = settled.then(lambda value: value + 1), dropped.then(print)
    del head, dropped
    resolve(0)
    assert outcome(settled) == ("value", 200_000)


def test_promisify():
    def divide(a, b, callback, *, scale=1):
        """Divides."""
        node.set_immediate(callback, *((None, a / b * scale, "surplus") if b else ("by zero",)))

    promised = node.promisify(divide)
    assert (promised.__name__, promised.__doc__) == ("divide", "Divides.")
    assert outcome(promised(6, 3, scale=2)) == ("value", 4)
    assert outcome(promised(6, 0)) == ("reason", "by zero")
    assert isinstance(outcome(promised("6", 3))[1], TypeError)
    assert outcome(node.promisify(lambda callback: callback())()) == ("value", None)


def test_promisify_rejects_with_an_exception_that_is_falsy():
    class EmptyError(Exception):
        def __len__(self):
            return 0

    error = EmptyError()
    assert outcome(node.promisify(lambda callback: callback(error))()) == ("reason", error)


class Promised:
    """An asynchronous iterator whose steps are promises."""

    def __init__(self, *steps):
        self.steps = iter(steps)

    def __anext__(self):
        return next(self.steps)


@pytest.mark.parametrize("run", [node.run, asyncio.run])
def test_anext_with_a_default_awaits_promises(run):
    async def main():
        end, never = rejected_later(StopAsyncIteration()), Promise.with_resolvers().promise
        items = Promised(Promise.resolve(1), end, never)
        taken = [await anext(items, "end"), await anext(items, "end")]
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.001):
                await anext(items, "end")
        return taken

    assert run(main()) == [1, "end"]


def test_an_await_can_be_driven_as_a_generator():
    async def main():
        promise, error = Promise.resolve(1), KeyError()
        steps = promise.__await__()
        steps.send(None)
        with pytest.raises(StopIteration) as stop:
            steps.send(None)
        try:
            raise OSError
        except OSError:
            with pytest.raises(KeyError):
                promise.__await__().throw(error)
        return stop.value.value, error.__context__, promise.__await__().close()

    assert node.run(main()) == (1, None, None)
