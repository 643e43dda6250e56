"""Immediates, ticks and microtasks, and their place in a turn."""

import time

import pytest

import pynodeloop as node
from pynodeloop import Promise, threadpool


def test_one_turn_runs_timers_then_poll_then_check(loop):
    order = []
    loop.call_soon(order.append, "call_soon")
    node.set_immediate(order.append, "immediate")
    completed = threadpool.stats().completed
    threadpool.submit(int, callback=lambda err: order.append("job"))
    node.set_timeout(order.append, 1, "timer")
    node.queue_microtask(order.append, "microtask")
    node.next_tick(order.append, "tick")
    time.sleep(0.002)
    while threadpool.stats().completed == completed:
        time.sleep(0.001)
    assert not loop.step()
    assert order == ["tick", "microtask", "timer", "job", "immediate", "call_soon"]


def test_an_immediate_queued_in_the_check_phase_waits_a_turn(loop):
    turns = []
    node.set_immediate(lambda: node.set_immediate(lambda: turns.append(loop.turns)))
    node.set_immediate(lambda: turns.append(loop.turns))
    node.run()
    assert turns == [1, 2]


def test_an_immediate_set_by_a_timer_precedes_a_timer_set_with_it():
    order = []

    def timer():
        node.set_timeout(order.append, 1, "timer")
        node.set_immediate(order.append, "immediate")
        time.sleep(0.002)

    node.set_timeout(timer)
    node.run()
    assert order == ["immediate", "timer"]


@pytest.mark.parametrize("schedule", [node.set_immediate, node.set_timeout])
def test_ticks_and_microtasks_run_between_any_two_callbacks(schedule):
    order = []

    def first():
        Promise.resolve("promise").then(order.append)
        node.next_tick(order.append, "tick")

    schedule(first)
    schedule(lambda: order.append("second"))
    node.run()
    assert order == ["tick", "promise", "second"]


def test_each_queue_is_drained_before_the_other_has_its_turn():
    order = []

    def microtask():
        node.next_tick(order.append, "tick of a microtask")
        node.queue_microtask(order.append, "inner microtask")

    node.queue_microtask(microtask)
    node.next_tick(node.next_tick, order.append, "inner tick")
    node.run()
    assert order == ["inner tick", "inner microtask", "tick of a microtask"]


def test_a_queue_keeps_its_order_as_it_wraps_and_grows():
    order = []

    def branch(number):
        order.append(number)
        if number < 50_000:
            node.next_tick(branch, 2 * number)
            node.next_tick(branch, 2 * number + 1)

    node.next_tick(branch, 1)
    node.run()
    assert order == list(range(1, 100_000))


def test_an_immediate_can_be_cleared_before_or_during_its_phase():
    ran = []
    node.clear_immediate(node.set_immediate(ran.append, "before"))
    first = node.set_immediate(lambda: [node.clear_immediate(each) for each in (first, second)])
    second = node.set_immediate(ran.append, "during")
    node.set_immediate(ran.append, "kept")
    node.clear_immediate(None)
    node.run()
    assert ran == ["kept"]


def test_an_unreferenced_immediate_runs_only_if_the_loop_lives():
    ran = []
    immediate = node.set_immediate(ran.append, "unreferenced").unref()
    assert not immediate.has_ref()
    node.run()
    assert ran == []
    assert node.set_immediate(ran.append, "referenced").unref().ref().has_ref()
    node.run()
    assert ran == ["unreferenced", "referenced"]
    assert not immediate.ref().has_ref()


def test_endless_immediates_do_not_starve_timers():
    fired = []

    def spin():
        if not fired:
            node.set_immediate(spin)

    spin()
    node.set_timeout(fired.append, 2, "timer")
    node.run()
    assert fired == ["timer"]
