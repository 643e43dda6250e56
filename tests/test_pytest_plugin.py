"""The pytest plugin, through pytest runs of its users' files."""

import textwrap

import pytest

import pynodeloop as node

HEAD = """\
import asyncio, contextvars, time
import pytest
import pynodeloop as node
from pynodeloop import child_process, fs, http, net
"""
FIRST_LINE = HEAD.count("\n") + 1


@pytest.fixture
def run_tests(pytester):
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function")

    def run(source, *options, how=pytester.runpytest_inprocess):
        pytester.makepyfile(test_it=HEAD + textwrap.dedent(source).lstrip("\n"))
        return how("--strict-markers", "-W", "error", *options)

    return run


def test_a_run_that_does_not_ask_never_imports_the_package(pytester):
    pytester.makepyfile("""
        import sys

        def test_untouched(request):
            assert request.config.pluginmanager.has_plugin("pynodeloop")
            assert "pynodeloop" not in sys.modules
            assert "node_loop" not in request.fixturenames

        async def test_unmarked():
            pass
    """)
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["async def functions are not natively supported*"])


def test_async_tests_and_fixtures_share_a_fresh_loop(run_tests):
    run_tests("""
        pytestmark = pytest.mark.node
        user = contextvars.ContextVar("user", default=None)
        loops, log = [], []

        @pytest.fixture(scope="module")
        def lasting():
            timer = node.set_timeout(log.append, 60_000, "never")
            yield node.get_loop()
            assert not node.get_loop().is_closed()
            timer.close()

        @pytest.fixture
        async def url():
            server = http.create_server(lambda _, res: res.end("hi"))
            async with asyncio.TaskGroup(), server:
                await server.listen(0)
                user.set("someone")
                yield f"http://127.0.0.1:{server.address().port}/"
            log.append("closed")

        @pytest.mark.parametrize("round", range(2))
        async def test_fetch(url, lasting, round, node_loop):
            assert await (await node.fetch(url)).text() == "hi"
            assert asyncio.get_running_loop() is node_loop is node.get_loop()
            assert node_loop not in [lasting, *loops]
            assert user.get() == "someone"
            loops.append(node_loop)

        class TestInAClass:
            @pytest.fixture(autouse=True)
            async def prepare(self):
                self.value = await node.sleep(1, 5)

            async def test_method(self):
                assert (self.value, user.get(), log) == (5, None, ["closed"] * 2)

            def test_plain(self, node_loop):
                assert node.run(asyncio.sleep(0, self.value)) == 5
                assert node.get_loop() is node_loop

        async def test_skips():
            await node.sleep(1)
            pytest.skip()
    """).assert_outcomes(passed=4, skipped=1)


def test_what_is_left_open_is_named_with_its_line(run_tests):
    result = run_tests("""
        def test_server(node_loop):
            net.create_server().listen(0)

        async def test_short_timer(node_loop):
            node.set_timeout(lambda: None, 1)

        async def test_task(node_loop):
            async def forever():
                await asyncio.Event().wait()
            node.spawn(forever())

        async def test_nothing_that_matters(node_loop):
            node.set_interval(print, 1000).unref()
            asyncio.create_task(asyncio.sleep(100))
            server = net.create_server(lambda peer: peer.resume())
            await server.listen(0)
            net.connect(server.address().port).on("close", lambda: server.close()).resume().end()
    """)
    result.assert_outcomes(passed=1, failed=3)
    places = ("Server", 1), ("Timeout", 4), ("Task", 8)
    result.stdout.fnmatch_lines([f"  {kind} at *test_it.py:{FIRST_LINE + n}" for kind, n in places])


def test_uncaught_errors_fail_the_test_once(run_tests):
    result = run_tests("""
        pytestmark = pytest.mark.node
        cleaned = []

        async def test_callback():
            node.set_immediate(lambda: 1 / 0)
            try:
                await node.sleep(60_000)
            finally:
                cleaned.append(True)

        async def test_rejection():
            node.Promise.reject(KeyError("unheard"))
            await node.sleep(1)

        async def test_asyncio_callback(node_loop):
            node_loop.call_soon(int, "no number")
            await node.sleep(1)

        async def test_stuck():
            await node.Promise(lambda: None)

        async def test_assertion():
            net.create_server().listen(0)
            assert 1 + 1 == 3

        def test_afterwards():
            assert cleaned == [True]
    """)
    result.assert_outcomes(passed=1, failed=5)
    result.stdout.fnmatch_lines(
        [
            "E * ZeroDivisionError*",
            "E * KeyError: 'unheard'",
            "E * ValueError: *no number*",
            f"E * test_stuck() at *test_it.py:{FIRST_LINE + 19}",
            "E * assert (1 + 1) == 3",
        ]
    )


def test_a_fixtures_mistakes_are_errors(run_tests):
    result = run_tests("""
        pytestmark = pytest.mark.node

        @pytest.fixture
        async def before():
            raise KeyError("before")
            yield

        @pytest.fixture
        async def after():
            yield
            raise KeyError("after")

        @pytest.fixture(scope="module")
        async def lasting():
            pass

        @pytest.fixture(scope="module")
        def server():
            with net.create_server().listen(0):
                yield

        async def test_before(before): pass
        async def test_after(after): pass
        async def test_lasting(lasting): pass
        async def test_lasting_again(lasting): pass
        async def test_server(server): pass
        async def test_server_again(server): pass
    """)
    result.assert_outcomes(passed=1, errors=6)
    refusals = ["*'lasting' has module scope, so it cannot be async*"] * 2
    refusals += ["*'server' has module scope, so its Server at *test_it.py:* would never*"] * 2
    result.stdout.fnmatch_lines(["E *'before'", "E *'after'", *refusals])
    node.run()


def test_an_error_that_comes_during_teardown_fails_the_test_and_spares_the_fixture(run_tests):
    result = run_tests("""
        pytestmark = pytest.mark.node
        cleaned = []

        @pytest.fixture
        async def slow_to_close():
            yield
            cleaned.append(await node.sleep(20, True))

        def test_late(slow_to_close):
            node.set_timeout(lambda: 1 / 0, 1)

        def test_late_and_alone():
            node.set_immediate(lambda: {}["absent"])

        @pytest.mark.xfail
        def test_known_leak():
            net.create_server().listen(0)

        def test_afterwards():
            assert cleaned == [True]
    """)
    result.assert_outcomes(passed=1, failed=2, xfailed=1)
    result.stdout.fnmatch_lines(["E * ZeroDivisionError*", "E * KeyError: 'absent'"])


def test_a_plugin_that_runs_tests_itself_still_does_and_loses_no_leak(run_tests, pytester):
    pytester.makeconftest("""
        from _pytest import runner

        def pytest_runtest_protocol(item, nextitem):
            print("its own way")
            return runner.pytest_runtest_protocol(item, nextitem)
    """)
    result = run_tests("def test_leak(node_loop): net.create_server().listen(0)", "-s")
    result.assert_outcomes(passed=1, errors=1)
    assert result.stdout.str().count("its own way") == 1


def test_a_modules_worker_pool_serves_one_test_after_another(run_tests, pytester):
    source = """
        from pynodeloop.worker_threads import WorkerPool
        pool = WorkerPool(1)

        @pytest.mark.node
        @pytest.mark.parametrize("number", [-1, -2])
        async def test_job(number):
            assert await pool.run(abs, number) == -number
    """
    # In this process, pytester would unimport cloudpickle under the pickler that we keep.
    run_tests(source, how=pytester.runpytest_subprocess).assert_outcomes(passed=2)


@pytest.mark.parametrize("mode", ["asyncio_mode=strict", "asyncio_mode=auto", "anyio_mode=auto"])
def test_each_plugin_runs_its_own_tests(run_tests, mode):
    run_tests(
        """
        @pytest.fixture
        def anyio_backend():
            return "asyncio"

        @pytest.fixture
        async def running():
            yield asyncio.get_running_loop()

        @pytest.mark.node
        async def test_ours(running):
            assert isinstance(running, node.Loop)
            assert running is asyncio.get_running_loop()

        @pytest.mark.asyncio
        async def test_asyncio():
            assert not isinstance(asyncio.get_running_loop(), node.Loop)

        @pytest.mark.anyio
        async def test_anyio():
            assert not isinstance(asyncio.get_running_loop(), node.Loop)
        """,
        "-o",
        mode,
    ).assert_outcomes(passed=3)


def test_in_another_plugins_test_the_loop_is_a_guest_and_still_checked(run_tests):
    result = run_tests("""
        pytestmark = pytest.mark.asyncio

        async def test_clean(node_loop):
            assert await node.sleep(1, 5) == 5
            assert asyncio.get_running_loop() is not node_loop

        async def test_uncaught(node_loop):
            node.set_immediate(lambda: 1 / 0)
            await node.sleep(5)

        async def test_leak(node_loop):
            net.create_server().listen(0)

        async def test_clock(node_clock):
            await node.sleep(1)
    """)
    result.assert_outcomes(passed=1, failed=2, errors=1)
    result.stdout.fnmatch_lines(["node_clock cannot move the time of another plugin's loop*"])


def test_a_property_test(run_tests):
    run_tests("""
        from hypothesis import given, settings, strategies

        @pytest.mark.node
        @settings(max_examples=5, derandomize=True, deadline=None, database=None)
        @given(strategies.integers())
        async def test_property(number):
            assert await node.sleep(1, number) == number
    """).assert_outcomes(passed=1)


def test_pytest_timeout_ends_a_test_that_waits(run_tests, pytester):
    source = """
        @pytest.mark.node
        async def test_waits():
            await node.sleep(600_000)
    """
    result = run_tests(
        source, "--timeout=1", "-o", "timeout_func_only=1", how=pytester.runpytest_subprocess
    )
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*Timeout*"])
