"""An await of a fulfilled promise keeps JavaScript's order, also where its Task need not stop."""

import asyncio

import pytest

import pynodeloop as node
from pynodeloop import Promise


def test_it_goes_behind_microtasks_and_ahead_of_ticks():
    order = []

    async def main():
        await Promise.resolve()
        node.next_tick(order.append, "tick")
        order.append(await Promise.resolve("alone"))
        node.queue_microtask(order.append, "microtask")
        order.append(await Promise.resolve("behind"))

    node.run(main())
    assert order == ["alone", "microtask", "behind", "tick"]


def test_a_task_started_by_the_resumed_one_still_stops():
    order = []

    async def inner():
        order.append(await Promise.resolve("inner"))

    async def main():
        await Promise.resolve()
        spawned = node.spawn(inner())
        order.append("outer")
        await spawned

    node.run(main())
    assert order == ["outer", "inner"]


def test_a_task_that_cancelled_itself_hears_of_it():
    async def main():
        await Promise.resolve()
        asyncio.current_task().cancel()
        with pytest.raises(asyncio.CancelledError):
            await Promise.resolve()
        return await Promise.resolve((1, 2))

    assert node.run(main()) == (1, 2)
