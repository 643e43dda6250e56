"""CPython's own tests of an event loop must pass on ours wherever they pass on the stock one."""

import concurrent.futures
import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

DRIVER = Path(__file__).with_name("cpython_driver.py")

# With the least number of tests that must pass having made our loop, so that none is passed idly.
MODULES = {
    "test_ssl": 20,
    "test_events": 80,
    "test_subprocess": 25,
    "test_sendfile": 20,
    "test_sslproto": 20,
    "test_sock_lowlevel": 12,
    "test_streams": 60,
    "test_server": 2,
    "test_buffered_proto": 1,
}

pytestmark = [
    pytest.mark.timeout(400),
    pytest.mark.skipif(
        not importlib.util.find_spec("test") or not importlib.util.find_spec("test.test_asyncio"),
        reason="this Python was installed without its test suite",
    ),
]


def drive(loop_module, *names):
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "report.json")
        command = [sys.executable, "-X", "faulthandler", DRIVER, loop_module, report, *names]
        ended = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=300)
        assert ended.returncode == 0, ended.stderr
        return json.loads(report.read_text())


@pytest.fixture(scope="module")
def reports():
    """The modules mostly wait, so they run side by side."""
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        yield {module: pool.submit(drive, "pynodeloop", module) for module in MODULES}


@pytest.mark.parametrize("module", MODULES)
def test_passes_wherever_the_stock_loop_does(module, reports):
    report = reports[module].result()
    failed = report["failed"]
    if failed:  # many have a time limit of their own, which a busy machine can miss
        concurrent.futures.wait(reports.values())
        failed = drive("pynodeloop", *failed)["failed"]
    if failed:
        on_stock = drive("asyncio", *failed)["failed"]
        failed = {name: text for name, text in failed.items() if name not in on_stock}
    assert not failed, "\n".join(f"{name}\n{text}" for name, text in failed.items())
    assert len(report["passed"]) >= MODULES[module]
