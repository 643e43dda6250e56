import gc
import inspect
import os

import pytest

import pynodeloop as node
from pynodeloop import fs, threadpool


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs the `async def` tests of this directory on the loop."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    node.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def open_files(tmp_path, in_empty_directory):
    """Lists the test's open files. It fails if any is left, which no collection may hide."""

    def find():
        with os.scandir("/proc/self/fd") as entries:
            paths = [os.path.realpath(entry.path) for entry in entries]
        return [path for path in paths if path.startswith(str(tmp_path.resolve()))]

    gc.disable()
    yield find
    left = find()
    gc.enable()
    assert left == []


@pytest.fixture(params=["fair", "node"])
def scheduling(request):
    """Under "node" everything takes the portable path, through the pool."""
    node.run(fs.stat("."))
    threadpool.configure(scheduling=request.param)
    return request.param


@pytest.fixture
def pool_jobs():
    """Counts the pool's jobs from now on, in a directory whose cached files need none."""
    for _ in range(2):
        before = threadpool.stats().completed
        node.run(fs.stat("."))
    if threadpool.stats().completed > before:
        pytest.skip("this kernel or file system serves nothing without blocking")
    return lambda: threadpool.stats().completed - before
