"""The pytest plugin: the `node_loop` and `node_clock` fixtures, and `pytest.mark.node`.

Every pytest run in the environment loads this, so it stands outside the package, and imports that
only for a test that asks.
"""

import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pynodeloop import Loop
    from pynodeloop.testing import FakeClock, Harness

_HARNESS: "pytest.StashKey[Harness]" = pytest.StashKey()
_BODY = pytest.StashKey[Callable[..., Any]]()
_FAILED = pytest.StashKey[bool]()


@pytest.fixture
def node_loop(request: pytest.FixtureRequest) -> Iterator["Loop"]:
    """A fresh pynodeloop loop. An uncaught error, or a handle left open, fails the test."""
    from pynodeloop.testing import Harness

    __tracebackhide__ = True
    with Harness(as_guest=not _is_ours(request.node)) as harness:
        request.node.stash[_HARNESS] = harness
        yield harness.loop
        leaks = harness.finish()
    if leaks and not request.node.stash.get(_FAILED, False):  # a failure explains what it left
        pytest.fail("\n  ".join(["left open:", *leaks]), pytrace=False)


@pytest.fixture
def node_clock(node_loop: "Loop") -> "FakeClock":
    """A clock for `node_loop` that jumps to the next timer instead of waiting for it."""
    from pynodeloop.testing import FakeClock

    return FakeClock(node_loop)


def _is_ours(item: pytest.Item) -> bool:
    """Whether we run its coroutines. Without our mark, another plugin's claim stands."""
    if item.get_closest_marker("node") is not None:
        return True
    names = getattr(item, "fixturenames", ())
    return (
        "node_loop" in names
        and "anyio_backend" not in names
        and item.get_closest_marker("asyncio") is None
    )


def _place_of_body(item: pytest.Function) -> tuple[object, str]:
    """Hypothesis calls the test from a function of its own."""
    return (item.obj.hypothesis, "inner_test") if hasattr(item.obj, "hypothesis") else (item, "obj")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "node: run the test, and its async fixtures, on a fresh pynodeloop loop"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if not isinstance(item, pytest.Function):
        return
    if _is_ours(item):
        item.stash[_BODY] = getattr(*_place_of_body(item))  # before another plugin wraps it
    elif "node_loop" not in item.fixturenames:
        return
    # The loop comes before the test's other fixtures, and after those that outlive it.
    definitions = item._fixtureinfo.name2fixturedefs
    names = [name for name in item.fixturenames if name != "node_loop"]
    wider = [n for n in names if definitions.get(n) and definitions[n][-1].scope != "function"]
    item.fixturenames = [*wider, "node_loop", *(name for name in names if name not in wider)]


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: Any
) -> Generator[None, object, object]:
    __tracebackhide__ = True
    function, item = fixturedef.func, request._pyfuncitem
    if _BODY not in item.stash or not (
        inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    ):
        return (yield)
    if fixturedef.scope != "function":
        try:
            return (yield)  # another plugin may have a loop that lasts
        except pytest.fail.Exception as error:
            error.msg = f"{error.msg}\nnode_loop lasts for one test, as must its async fixtures."
            raise

    def set_up(**arguments: object) -> Iterator[object]:
        __tracebackhide__ = True
        bound = function
        if inspect.ismethod(function) and isinstance(request.instance, type(function.__self__)):
            bound = function.__func__.__get__(request.instance)
        yield from item.stash[_HARNESS].run_fixture(bound(**arguments))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fixturedef, "func", set_up)
        return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    __tracebackhide__ = True
    harness = pyfuncitem.stash.get(_HARNESS, None)
    if harness is None:
        return (yield)
    body = pyfuncitem.stash.get(_BODY, None)
    with pytest.MonkeyPatch.context() as patch:
        if body is not None and inspect.iscoroutinefunction(body):

            @functools.wraps(body)
            def run(*args: object, **keywords: object) -> object:
                __tracebackhide__ = True
                return harness.run(body(*args, **keywords))

            patch.setattr(*_place_of_body(pyfuncitem), run)
        result = yield
    harness.raise_reported()
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, object, object]:
    if call.excinfo is not None and _HARNESS in item.stash:
        item.stash[_FAILED] = True
    if call.when == "teardown" and _HARNESS in item.stash:
        del item.stash[_HARNESS]  # pytest keeps every item to the end
    return (yield)
