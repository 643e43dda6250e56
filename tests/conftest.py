"""Every test runs on a fresh default loop, and fails if it leaves anything open on it."""

import gc
import os
import resource
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest
import trustme
from sanitizers import SANITIZED

import pynodeloop as node
from pynodeloop import _native, process, testing, threadpool

ROOT = Path(__file__).parent.parent


def pytest_configure(config):
    config.addinivalue_line("markers", "measures_memory: skipped under `make sanitize`")
    config.addinivalue_line("markers", "limit(*rows, mib=512): tests these rows of docs/limits.md")
    config.addinivalue_line("markers", "linux_only: skipped in a build with -DPNL_PORTABLE")
    # A background job ignores these, and so would the programs that the tests send them to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_runtest_setup(item):
    if SANITIZED and item.get_closest_marker("measures_memory"):
        pytest.skip("a sanitizer holds freed memory back, and adds its own")
    if not _native.ON_LINUX and item.get_closest_marker("linux_only"):
        pytest.skip("only Linux's own calls give this")


@pytest.fixture(autouse=True)
def leaves_nothing_open():
    settings = threadpool.stats()
    yield
    process.remove_all_listeners()
    threadpool.configure(settings.size, settings.scheduling)
    loop = _native.existing_loop()
    if loop is None:
        return
    left = list(map(str, testing.find_leaks(loop)))
    loop.close()
    assert not left, f"left open: {left}"


@pytest.fixture(autouse=True)
def capped_memory(request):
    """A limit that fails must not take the machine with it. Every test has a cap on its time."""
    mark = request.node.get_closest_marker("limit")
    earlier = resource.getrlimit(resource.RLIMIT_DATA)
    if mark and not SANITIZED:
        cap = psutil.Process().memory_info().data + mark.kwargs.get("mib", 512) * 2**20
        resource.setrlimit(resource.RLIMIT_DATA, (cap, earlier[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, earlier)


@pytest.fixture
def loop():
    return node.get_loop()


@pytest.fixture
def finalise_at():
    """`finalise_at(n, action)` calls it from a finaliser: on 3.11, inside the nth allocation."""

    class Garbage:
        def __del__(self):
            gc.set_threshold(*thresholds)
            self.action()

    def arrange(allocation, action):
        gc.collect(0)
        garbage = Garbage()
        garbage.cycle, garbage.action = garbage, action
        del garbage
        gc.set_threshold(gc.get_count()[0] + allocation)

    thresholds = gc.get_threshold()
    yield arrange
    gc.collect(0)


@pytest.fixture
def short_collections():
    """Hides what earlier tests have left. Without a GIL even a young collection walks it all."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def pair():
    """Two connected sockets, of which the first does not block."""
    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        yield near, far


@pytest.fixture(scope="session")
def node_program():
    """The Node that parity tests compare with."""
    return os.environ.get("NODE") or "node"


@pytest.fixture
def run_script(tmp_path):
    """Runs source under the command, or under plain Python with `command=False`."""

    def run(source, *arguments, command=True, **options):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        launcher = [sys.executable, "-m", "pynodeloop"] if command else [sys.executable]
        options = {"capture_output": True, "text": True, "timeout": 30, "cwd": tmp_path} | options
        return subprocess.run([*launcher, str(script), *arguments], **options)

    return run


@pytest.fixture
def closed_port():
    """Bound, so that nothing else can take it, but not listening."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture(scope="session")
def authority():
    """A certificate authority of the tests' own."""
    return trustme.CA()


@pytest.fixture(scope="session")
def credentials(authority):
    """Makes `key=` and `cert=` for some names, by default those of loopback."""

    def issue(*names, **options):
        leaf = authority.issue_cert(*(names or ("localhost", "127.0.0.1", "::1")), **options)
        return {"key": leaf.private_key_pem.bytes(), "cert": leaf.cert_chain_pems[0].bytes()}

    return issue


@pytest.fixture(scope="session")
def ca(authority):
    return authority.cert_pem.bytes()
