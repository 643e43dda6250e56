"""Out of memory. PYNODELOOP_FAULT_STRIDE=1 fails every allocation, rather than a sample."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from fault_programs import PROGRAMS
from sanitizers import FREE_THREADED

DRIVER = Path(__file__).with_name("fault_allocations.py")
SETTINGS = {"PYTHONHASHSEED": "0", "PYTHONPATH": str(DRIVER.parents[1])}
# A free-threaded Python has only its own, so there the libraries' allocations are what fails.
ALLOCATOR = {} if FREE_THREADED else {"PYTHONMALLOC": "malloc"}
# These allocate thousands of times.
STRIDES = {"secure": 97, "secure_web": 97, "tracing": 97}


@pytest.mark.timeout(900)  # each attempt has a deadline of its own
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_failed_allocation_is_an_error_and_the_next_attempt_works(name, preloading):
    stride = os.environ.get("PYNODELOOP_FAULT_STRIDE") or str(STRIDES.get(name, 3))
    result = subprocess.run(
        [sys.executable, DRIVER, name, "1", stride],
        env=preloading("failing_malloc") | ALLOCATOR | SETTINGS,
        capture_output=True,
        text=True,
    )
    tried = result.stdout.split()
    stack = "".join(map(Path.read_text, Path().glob("backtrace")))
    assert result.returncode == 0, f"at allocation {tried[-1:]}:\n{result.stderr}\n{stack}"
    if FREE_THREADED and len(tried) <= 5:
        pytest.skip("it uses only a free-threaded Python's own allocator, which cannot fail")
    assert len(tried) > 5, "no allocation failed"
