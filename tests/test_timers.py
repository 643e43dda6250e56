import asyncio
import gc
import math
import random
import time
import weakref

import pytest

import pynodeloop as node
from pynodeloop import process


def test_no_timer_is_early_while_the_loop_is_busy():
    waits = []

    def record(started, delay):
        waits.append((time.monotonic_ns() - started) / 1e6 - delay)

    def set_next():
        delay = random_delays.choice([1, 1.3, 2.7])
        node.set_timeout(record, delay, time.monotonic_ns(), delay)
        if next(remaining, None):
            node.set_immediate(set_next)

    random_delays, remaining = random.Random(1), iter(range(1, 1000))
    set_next()
    node.run()
    assert len(waits) == 1000
    assert min(waits) >= 0


def test_no_sleep_is_early_while_the_loop_is_idle():
    async def shortest(sleep, delay):
        waits = []
        for _ in range(30):
            started = time.monotonic()
            await sleep(delay)
            waits.append(time.monotonic() - started)
        return min(waits)

    assert node.run(shortest(node.sleep, 1)) >= 0.001
    assert node.run(shortest(asyncio.sleep, 0.001)) >= 0.001


def test_scattered_delays_fire_by_deadline_and_cleared_ones_never():
    chance, fired, timers, deadlines = random.Random(2), [], [], []
    for index in range(5000):
        delay = chance.choice([chance.randint(1, 40), chance.uniform(1, 40), 1024 * 500 + 3])
        earliest = time.monotonic() + delay / 1000
        timers.append(node.set_timeout(fired.append, delay, index))
        deadlines.append((earliest, time.monotonic() + delay / 1000))
    far = time.monotonic() + 100
    cleared = {i for i in range(5000) if deadlines[i][0] > far or chance.random() < 0.3}
    for index in chance.sample(sorted(cleared), len(cleared)):
        node.clear_timeout(timers[index])
    node.run()
    assert sorted(fired) == sorted(set(range(5000)) - cleared)
    passed = 0
    for index in fired:
        earliest, latest = deadlines[index]
        assert latest >= passed
        passed = max(passed, earliest)


@pytest.mark.parametrize("delay", [0, -5, 0.2, math.nan, -math.inf, None])
def test_a_delay_below_one_millisecond_is_one(delay):
    fired, started = [], time.monotonic()
    node.set_timeout(fired.append, 1, "first")
    node.set_timeout(fired.append, delay, "second")
    node.set_timeout(fired.append, 1, "third")
    node.run()
    assert fired == ["first", "second", "third"]
    assert time.monotonic() - started >= 0.001


@pytest.mark.parametrize("delay", [2**31, 2**70, math.inf])
def test_a_huge_delay_does_not_wrap_around(delay):
    timer = node.set_timeout(pytest.fail, delay, "fired")
    node.set_timeout(timer.close, 3)
    node.run()
    assert process.active_handles() == []


def test_arguments_and_keywords():
    calls = []
    node.set_timeout(lambda *args: calls.append(args), 1, "a", "b")
    node.set_timeout(callback=lambda: calls.append("keywords"), delay=1)
    node.set_timeout(lambda: calls.append("default"))
    node.run()
    assert calls == [("a", "b"), "keywords", "default"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: node.set_timeout("print", 1), "callback must be callable, not str"),
        (lambda: node.set_timeout(print, "1"), "delay must be a number of milliseconds, not str"),
        (lambda: node.set_interval(), "missing its argument 'callback'"),
        (lambda: node.set_timeout(print, 1, delay=2), "multiple values for argument 'delay'"),
        (lambda: node.set_timeout(print, wait=2), "unexpected keyword argument 'wait'"),
        (lambda: node.clear_timeout(7), "timeout must be a Timeout, not int"),
        (lambda: node.clear_immediate(7), "immediate must be an Immediate, not int"),
        (lambda: node.set_immediate(), "callback must be callable"),
        (lambda: node.next_tick(None), "callback must be callable"),
        (lambda: node.sleep("1"), "delay must be"),
        (lambda: node.sleep(1, signal=1), "signal must be an AbortSignal"),
        (lambda: node.Timeout(), "cannot create"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_an_interval_repeats_until_it_clears_itself():
    times = []

    def tick():
        times.append(time.monotonic())
        if len(times) == 4:
            node.clear_interval(interval)

    started, interval = time.monotonic(), node.set_interval(tick, 2)
    node.run()
    assert len(times) == 4
    assert times[-1] - started >= 0.008


def test_an_interval_outlives_its_error():
    errors = []
    process.on("uncaughtException", lambda error: errors.append(error))
    interval = node.set_interval(lambda: interval.close() if len(errors) == 2 else 1 / 0, 1)
    node.run()
    assert [type(error) for error in errors] == [ZeroDivisionError] * 2


def test_an_unreferenced_timer_lets_the_loop_end_but_fires_while_it_lives():
    fired = []
    timer = node.set_timeout(fired.append, 1, "unreferenced")
    assert timer.has_ref()
    assert not timer.unref().unref().has_ref()
    node.run()
    assert fired == []
    node.set_timeout(fired.append, 2, "referenced")
    node.run()
    assert fired == ["unreferenced", "referenced"]


def test_ref_undoes_unref():
    fired = []
    node.set_timeout(fired.append, 1, "timer").unref().ref().ref()
    node.run()
    assert fired == ["timer"]


def test_refresh_restarts_a_pending_timer_and_revives_a_fired_one():
    fired = []
    first = node.set_timeout(fired.append, 2, "first")
    node.set_timeout(fired.append, 2, "second")
    assert first.refresh() is first
    node.run()
    first.refresh()
    node.run()
    assert fired == ["second", "first", "first"]


def test_a_timer_can_refresh_itself():
    runs = []
    timer = node.set_timeout(lambda: runs.append(1) or len(runs) == 3 or timer.refresh(), 1)
    node.run()
    assert len(runs) == 3


def test_a_cleared_timer_stays_cleared_and_lets_go_of_its_callback():
    def callback():
        pytest.fail("fired")

    timer, reference = node.set_timeout(callback, 1), weakref.ref(callback)
    del callback
    node.clear_timeout(timer)
    node.clear_timeout(timer.refresh().unref().ref())
    node.clear_timeout(None)
    assert reference() is None
    node.run()


def test_a_timer_can_clear_one_that_is_due_with_it():
    fired = []
    node.set_timeout(lambda: node.clear_timeout(second), 1)
    second = node.set_timeout(fired.append, 1, "second")
    node.set_timeout(fired.append, 1, "third")
    time.sleep(0.002)
    node.run()
    assert fired == ["third"]


def test_a_finaliser_may_use_the_timer_that_is_being_cleared():
    fired = []

    class Meddler:
        def __call__(self):
            fired.append("cleared")

        def __del__(self):
            timer.refresh().close()
            node.set_timeout(fired.append, 1, "from the finaliser")

    timer = node.set_timeout(Meddler(), 1)
    timer.close()
    node.run()
    assert fired == ["from the finaliser"]


def test_sleep_gives_its_value_and_can_be_unreferenced():
    values = []
    node.sleep(1, "value").then(values.append)
    node.sleep(60_000, ref=False).then(values.append)
    node.run()
    assert values == ["value"]


def test_now_is_whole_milliseconds_since_1970():
    before, now, after = time.time(), node.now(), time.time()
    assert isinstance(now, int)
    assert before * 1000 - 1 <= now <= after * 1000 + 1


@pytest.mark.parametrize("has_signal", [False, True])
def test_a_cancelled_sleep_holds_the_loop_only_when_it_is_awaited_again(has_signal):
    options = {"signal": node.AbortController().signal} if has_signal else {}

    async def give_up_on(promise):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await promise

    async def main():
        await give_up_on(node.sleep(600_000, **options))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(node.sleep(600_000, **options), 0.001)
        assert process.active_handles() == []
        shared = node.sleep(600_000, **options)
        shared.then(int)
        await give_up_on(shared)
        assert [handle.kind for handle in process.active_handles()] == ["Timeout"]

    node.get_loop().run_until_complete(main())
    node.get_loop().close()

    async def resume():
        started, promise = time.monotonic(), node.sleep(200, "value", **options)
        await give_up_on(promise)
        await give_up_on(promise)
        return await promise, time.monotonic() - started >= 0.2

    assert node.run(node.spawn(resume())) == ("value", True)


def test_a_cancelled_sleep_is_freed_before_it_is_due():
    async def main():
        value = set()
        task = asyncio.ensure_future(node.sleep(600_000, value))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return weakref.ref(value)

    value = node.run(main())
    gc.collect()
    assert value() is None
