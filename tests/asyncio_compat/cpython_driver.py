"""Runs CPython's own asyncio tests on a loop: `cpython_driver.py MODULE REPORT NAME...`.

MODULE is pynodeloop, or asyncio for the stock loop. REPORT gets JSON: the tests that passed having
made such a loop, and the traceback of each that failed.
"""

import asyncio
import importlib
import json
import sys
import unittest
from pathlib import Path

PACKAGE = "test.test_asyncio."
# These repeat the tests of the epoll class with another selector, and our loop takes none.
REPEATS = ("PollEventLoopTests", "SelectEventLoopTests")
# Child watchers that were deprecated and then removed; the loop has no part in how they differ.
REPEATS += tuple(f"Subprocess{kind}WatcherTests" for kind in ("MultiLoop", "Safe", "Fast"))


class Result(unittest.TestResult):
    loops_made = 0

    def __init__(self):
        super().__init__()
        self.passed = []

    def startTest(self, test):  # noqa: N802
        super().startTest(test)
        Result.loops_made = 0

    def addSuccess(self, test):  # noqa: N802
        if Result.loops_made:
            self.passed.append(test.id().removeprefix(PACKAGE))


def make_every_loop(loop_class):
    class Counted(loop_class):
        def __init__(self, selector=None):
            Result.loops_made += 1
            super().__init__()

    asyncio.SelectorEventLoop = asyncio.EventLoop = Counted
    type(asyncio.get_event_loop_policy())._loop_factory = Counted


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def main(module, report, *names):
    stock = module == "asyncio"
    make_every_loop(asyncio.SelectorEventLoop if stock else importlib.import_module(module).Loop)
    loaded = unittest.defaultTestLoader.loadTestsFromNames([PACKAGE + name for name in names])
    result = Result()
    unittest.TestSuite(t for t in flatten(loaded) if type(t).__name__ not in REPEATS).run(result)
    failed = {
        getattr(test, "test_case", test).id().removeprefix(PACKAGE): traceback
        for test, traceback in result.errors + result.failures
    }
    Path(report).write_text(json.dumps({"passed": result.passed, "failed": failed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
