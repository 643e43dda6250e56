"""The pytest plugin: the `node_loop` and `node_clock` fixtures, and `pytest.mark.node`.

Every pytest run in the environment loads this, so it stands outside the package, and imports that
only for a test that asks.
"""

import functools
import inspect
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import pytest
from _pytest.runner import runtestprotocol

if TYPE_CHECKING:
    from pynodeloop import Loop
    from pynodeloop.testing import FakeClock, Harness

_HARNESS: "pytest.StashKey[Harness]" = pytest.StashKey()
_BODY = pytest.StashKey[Callable[..., Any]]()
_FAILED = pytest.StashKey[bool]()
_ONE_TEST = "node_loop lasts for one test, and the fixture {0.argname!r} has {0.scope} scope"

# By node id, the report of a test's call until it is logged. Till then the verdict can change.
_unlogged: dict[str, pytest.TestReport] = {}
_stranded_servers: "weakref.WeakKeyDictionary[object, str]" = weakref.WeakKeyDictionary()


@pytest.fixture
def node_loop(request: pytest.FixtureRequest) -> Iterator["Loop"]:
    """A fresh pynodeloop loop. An uncaught error, or a handle left open, fails the test."""
    from pynodeloop.testing import Harness

    __tracebackhide__ = True
    item = request.node
    for definitions in item._fixtureinfo.name2fixturedefs.values():
        if definitions and _is_ours(item) and (server := _stranded_servers.get(definitions[-1])):
            reason = _ONE_TEST.format(definitions[-1])
            advice = "Give it function scope, or serve from other processes with cluster.start()"
            pytest.fail(f"{reason}, so its {server} would never answer. {advice}.", pytrace=False)
    with Harness(as_guest=not _is_ours(item)) as harness:
        item.stash[_HARNESS] = harness
        yield harness.loop
        check = functools.partial(_check_what_is_left, item, harness)
        verdict = pytest.CallInfo.from_call(check, "call", reraise=KeyboardInterrupt)
    if verdict.excinfo is None:
        return
    report = _unlogged.get(item.nodeid)
    if report is None or not report.passed:
        raise verdict.excinfo.value
    failure = item.ihook.pytest_runtest_makereport(item=item, call=verdict)
    vars(report).update(vars(failure), start=report.start, duration=report.duration)


def _check_what_is_left(item: pytest.Item, harness: "Harness") -> None:
    __tracebackhide__ = True
    leaks = harness.finish()
    if leaks and not item.stash.get(_FAILED, False):  # a failure explains what it left
        pytest.fail("\n  ".join(["left open:", *leaks]), pytrace=False)


@pytest.fixture
def node_clock(node_loop: "Loop", request: pytest.FixtureRequest) -> "FakeClock":
    """A clock for `node_loop` that jumps to the next timer instead of waiting for it."""
    from pynodeloop.testing import FakeClock

    if not _is_ours(request.node) and inspect.iscoroutinefunction(request.function):
        reason = "node_clock cannot move the time of another plugin's loop"
        pytest.fail(f"{reason}: mark the test with pytest.mark.node.", pytrace=False)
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


def _has_loop(item: pytest.Item) -> bool:
    return isinstance(item, pytest.Function) and (
        _is_ours(item) or "node_loop" in item.fixturenames
    )


def _is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _place_of_body(item: pytest.Function) -> tuple[object, str]:
    """Hypothesis calls the test from a function of its own."""
    return (item.obj.hypothesis, "inner_test") if hasattr(item.obj, "hypothesis") else (item, "obj")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "node: run the test, and its async fixtures, on a fresh pynodeloop loop"
    )


def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    """Log a test only after its fixtures' teardown, since that is when its leaks are known."""
    if not _has_loop(item):
        return None
    plugins = item.config.pluginmanager
    not_rivals = [
        hook.plugin
        for hook in plugins.hook.pytest_runtest_protocol.get_hookimpls()
        if hook.wrapper
        or hook.hookwrapper
        or hook.plugin_name == "runner"
        or hook.function is pytest_runtest_protocol
    ]
    # A plugin that runs tests its own way, as for reruns, comes first.
    rivals = plugins.subset_hook_caller("pytest_runtest_protocol", not_rivals)
    if rivals(item=item, nextitem=nextitem) is None:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in runtestprotocol(item, log=False, nextitem=nextitem):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if not isinstance(item, pytest.Function) or not _has_loop(item):
        return
    if _is_ours(item):
        item.stash[_BODY] = getattr(*_place_of_body(item))  # before another plugin wraps it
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
    if _BODY not in item.stash or fixturedef.scope != "function" or not _is_async(function):
        return (yield)

    def set_up(**arguments: object) -> Iterator[object]:
        __tracebackhide__ = True
        bound = function
        if inspect.ismethod(function) and isinstance(request.instance, type(function.__self__)):
            bound = function.__func__.__get__(request.instance)
        yield from item.stash[_HARNESS].run_fixture(bound(**arguments))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fixturedef, "func", set_up)
        return (yield)


@pytest.hookimpl(wrapper=True, trylast=True, specname="pytest_fixture_setup")
def pytest_lasting_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: Any
) -> Generator[None, object, object]:
    """By now another plugin has taken an async fixture, if it has a loop that lasts."""
    __tracebackhide__ = True
    if fixturedef.scope == "function" or _BODY not in request._pyfuncitem.stash:
        return (yield)
    from pynodeloop.testing._harness import list_servers

    def refuse(**_: object) -> NoReturn:
        advice = "Give it function scope, or make it a plain def"
        pytest.fail(f"{_ONE_TEST.format(fixturedef)}, so it cannot be async. {advice}.", False)

    earlier = list_servers()
    with pytest.MonkeyPatch.context() as patch:
        if _is_async(fixturedef.func):
            patch.setattr(fixturedef, "func", refuse)
        value = yield
    _stranded_servers[fixturedef] = min(list_servers() - earlier, default="")
    return value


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
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _HARNESS in item.stash:
        item.stash[_FAILED] = item.stash.get(_FAILED, False) or call.excinfo is not None
        if call.when == "call":
            _unlogged[item.nodeid] = report
        elif call.when == "teardown":
            del item.stash[_HARNESS], item.stash[_FAILED]  # pytest keeps every item to the end
            _unlogged.pop(item.nodeid, None)
    return report


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call":
        _unlogged.pop(report.nodeid, None)
