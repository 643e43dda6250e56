"""The cases of a whole program that copies to its stdout. Its start-up counts."""

import contextlib
import os
import shlex
import subprocess
from functools import partial

from benchmarks.launch import PATIENCE, node, ours, start
from benchmarks.model import KERNEL, MIB, QUICK, Baseline, BenchmarkError, Case, Peer, Program
from benchmarks.report import Faster
from benchmarks.workloads import large_file


def cpu_for_copy(command, effort, *, from_pipe, size=1024 * MIB):
    """CPU seconds to copy 1 GiB into a pipe, at whose other end `cmp` checks it."""
    with contextlib.ExitStack() as running:

        def launch(arguments, **options):
            process = running.enter_context(start(arguments, **options))
            running.callback(process.kill)
            return process

        data = large_file(4 * MIB if effort is QUICK else size)
        if from_pipe:
            copier = launch(command, stdin=launch(["cat", data]).stdout)
        else:
            copier = launch([*command, data], stdin=subprocess.DEVNULL)
        if launch(["cmp", "--silent", data], stdin=copier.stdout).wait(PATIENCE) != 0:
            raise BenchmarkError(f"{shlex.join(command)} made a wrong copy")
        _, status, usage = os.wait4(copier.pid, 0)
        copier.returncode = os.waitstatus_to_exitcode(status)
    if copier.returncode != 0:
        raise BenchmarkError(f"{shlex.join(command)} ended with status {copier.returncode}")
    return usage.ru_utime + usage.ru_stime


def case(name, title, *, from_pipe):
    peer = Peer("Node", node("copy_to_stdout.js"), Faster(2))
    measure = partial(cpu_for_copy, from_pipe=from_pipe)
    peers = [peer, Baseline("cat", Program("c", lambda: ["cat"]))]
    remains = f"{KERNEL}, and start-up"
    return Case(
        name, title, measure, ours("copy_to_stdout.py"), peers, floor="cat", remains=remains
    )


STDIO_CASES = [
    case("stdio_pipe", "CPU for 1 GiB from stdin to stdout, both pipes", from_pipe=True),
    case("stdio_file", "the same, from `create_read_stream`", from_pipe=False),
]
