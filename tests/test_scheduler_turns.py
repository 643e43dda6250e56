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
IS_FILTERED = ON_LINUX and "Seccomp:\t0" not in Path("/proc/self/status").read_text()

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


@pytest.mark.skipif(IS_FILTERED, reason="none are asked for under a filter of system calls")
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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the call has another number")
def test_a_hash_survives_a_filter_that_kills_for_the_request(run_script):
    result = run_script("""
        import ctypes, struct
        from pynodeloop import crypto

        LOAD, JUMP_IF_EQUAL, RETURN, KILL, ALLOW = 0x20, 0x15, 0x06, 0x80000000, 0x7FFF0000
        SCHED_SETATTR, SET_NO_NEW_PRIVS, SET_SECCOMP, MODE_FILTER = 314, 38, 22, 2
        steps = [(LOAD, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, SCHED_SETATTR)]
        steps += [(RETURN, 0, 0, KILL), (RETURN, 0, 0, ALLOW)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        prctl = ctypes.CDLL(None).prctl
        assert prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) == prctl(SET_SECCOMP, MODE_FILTER, program) == 0
        crypto.pbkdf2("a", "b", 1000, 32, "sha256", lambda error, key: print(len(key)))
    """)
    assert (result.returncode, result.stdout, result.stderr) == (0, "32\n", "")
