"""Running a test that is a coroutine, and waiting inside one."""

import asyncio
import functools
import inspect

import pynodeloop as node

PATIENCE = 30  # seconds


def on_loop(test):
    """Makes a plain test of a coroutine function."""

    @functools.wraps(test)
    def run(**fixtures):
        node.run(asyncio.wait_for(test(**fixtures), PATIENCE))

    return run


def call_if_coroutine(item, fixture):
    """A `pytest_pyfunc_call` that runs the test in an `async with` of the fixture so named."""
    if not inspect.iscoroutinefunction(item.obj):
        return None
    names = inspect.signature(item.obj).parameters

    async def run():
        async with item.funcargs[fixture], asyncio.timeout(PATIENCE):
            await item.obj(**{name: item.funcargs[name] for name in names})

    node.run(run())
    return True


async def until(condition):
    """For a change that no event announces."""
    while not condition():
        await asyncio.sleep(0.001)


async def turns(count=20):
    """Lets the server do all that it can with what it has been sent."""
    for _ in range(count):
        await asyncio.sleep(0)
