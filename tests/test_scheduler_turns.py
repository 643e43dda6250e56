"""A thread that queues a hash asks the kernel for short turns, and what it starts does not."""

import platform
from pathlib import Path

import pytest

from pynodeloop._native import ON_LINUX

SCHEDULING = Path("/proc/thread-self/sched")

pytestmark = pytest.mark.skipif(
    not (ON_LINUX and SCHEDULING.exists())
    or tuple(map(int, platform.release().partition("-")[0].split(".")[:2])) < (6, 12),
    reason="needs Linux 6.12, and its account of a thread's turns",
)

PROGRAM = f"""
import os, re, warnings
import pynodeloop as node
from pynodeloop import child_process, crypto, threadpool

def report(who, text=None):
    length = re.search(r"se.slice +: +([0-9]+)", text or open("{SCHEDULING}").read())[1]
    print(who, "short" if length == "100000" else "usual", flush=True)

async def main():
    await crypto.pbkdf2("a", "b", 1000, 32, "sha256")
    report("loop")
    await threadpool.submit(report, "pool")
    report("child", (await child_process.exec_file("cat", ["{SCHEDULING}"])).stdout)

node.run(main())
warnings.simplefilter("ignore", DeprecationWarning)  # of fork() beside threads
if os.fork() == 0:
    report("fork")
    crypto.pbkdf2("a", "b", 1000, 32, "sha256", lambda error, key: None)
    report("hashing fork")
    os._exit(0)
os.wait()
report("loop")
"""


def test_short_turns_stay_with_the_thread_that_asked(run_script):
    result = run_script(PROGRAM, command=False)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "loop short",
        "pool usual",
        "child usual",
        "fork usual",
        "hashing fork short",
        "loop short",
    ]
