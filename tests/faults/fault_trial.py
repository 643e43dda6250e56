"""Runs a program of fault_programs.py under a fault, and judges how it took that."""

import contextlib
import gc
import logging
import os
import resource
import sys
import time
import traceback

from fault_programs import PROGRAMS, WrongResult
from holdings import count_descriptors

import pynodeloop as node
from pynodeloop import process

PATIENCE = float(os.environ.get("FAULT_PATIENCE", 20))
UNFINISHED = "unfinished"


class Shortage(contextlib.ExitStack):
    """Leaves room for only so many more descriptors, from `begin` until it is closed."""

    def begin(self, room):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        highest = max(map(int, os.listdir("/proc/self/fd")))
        self.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        while (filler := os.open(os.devnull, os.O_RDONLY)) <= highest:
            self.callback(os.close, filler)
        os.close(filler)
        resource.setrlimit(resource.RLIMIT_NOFILE, (filler + room, limits[1]))
        return self


class Reports(logging.Handler):
    """Every error that was told to somebody other than the caller: uncaught, or logged."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.seen = []
        self.on_report = lambda: None

    def add(self, error):
        self.seen.append(error)
        self.on_report()

    def emit(self, record):
        self.add(record.exc_info[1] if record.exc_info else record.getMessage())


class Trial:
    """Keeps one program's server up through many attempts."""

    def __init__(self, name, route=lambda port: port):
        self._program = PROGRAMS[name](route)
        self.reports = Reports()

    def __enter__(self):
        self.loop = node.get_loop()
        self._hook, sys.unraisablehook = (
            sys.unraisablehook,
            lambda it: self.reports.add(it.exc_value),
        )
        logging.root.addHandler(self.reports)
        process.on("uncaughtException", self.reports.add)
        self._work = self.loop.run_until_complete(self._program.__aenter__())
        return self

    def __exit__(self, *_):
        ending = self.attempt(work=lambda: self._program.__aexit__(None, None, None))
        gc.collect()  # or the next trial would be told of what this one's faults left open
        process.off("uncaughtException", self.reports.add)
        logging.root.removeHandler(self.reports)
        sys.unraisablehook = self._hook
        self.loop.close()
        assert not ending, f"it could not be shut down: {describe(ending)}"

    def attempt(self, begin=int, end=int, *, gives_up=False, work=None):
        """None if all went well, the error that the program got, or UNFINISHED.

        The fault lasts from `begin()` to `end()`. A report ends it, and with `gives_up` the wait.
        """
        outcome, loop = [UNFINISHED], self.loop

        async def run():
            try:
                begin()
                outcome[0] = await (work or self._work)()
            except BaseException as error:
                outcome[0] = error
            finally:
                end()
                if is_awaited:
                    loop.stop()

        def on_report():
            end()
            if gives_up:
                loop.stop()

        is_awaited = True
        self.reports.seen.clear()
        self.reports.on_report = on_report
        task, deadline = loop.create_task(run()), loop.call_later(PATIENCE, loop.stop)
        self._take_turns(loop.run_forever)
        end()
        result, is_awaited, self.reports.on_report = outcome[0], False, lambda: None
        deadline.cancel()
        task.cancel()
        for _ in range(4):
            self._take_turns(loop.step)
        assert not isinstance(result, WrongResult), describe(result)
        assert result is not UNFINISHED or (gives_up and self.reports.seen), "it hung in silence"
        return result

    def _take_turns(self, how):
        try:
            how()
        except Exception as error:
            self.reports.add(error)

    def must_work(self):
        outcome = self.attempt()
        assert outcome is None, f"it failed with no fault: {describe(outcome)}"

    def must_return_to(self, descriptors):
        deadline = time.monotonic() + PATIENCE
        while count_descriptors() > descriptors:
            assert time.monotonic() < deadline, f"left open: {process.active_handles()}"
            self._take_turns(self.loop.step)
            time.sleep(0.001)

    def settled_descriptors(self):
        self.must_work()
        for _ in range(20):
            self.loop.step()
            time.sleep(0.001)
        return count_descriptors()


def describe(error):
    if isinstance(error, BaseException):
        return "".join(traceback.format_exception(error))
    return str(error)


@contextlib.contextmanager
def leaving_no_descriptor():
    node.Loop().close()  # libuv keeps a pipe from its first loop on
    before = count_descriptors()
    yield
    deadline = time.monotonic() + PATIENCE
    while gc.collect() or count_descriptors() > before:
        assert time.monotonic() < deadline, f"{count_descriptors() - before} descriptors leaked"
        node.Loop().close()  # this frees the jobs that were still running when their loop closed
        time.sleep(0.01)
