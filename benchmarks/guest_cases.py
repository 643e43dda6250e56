"""The loop as a guest of stock asyncio, as it is in Jupyter."""

from functools import partial

from benchmarks import servers, workloads
from benchmarks.call_cases import standard_library
from benchmarks.launch import ours, output_of, python
from benchmarks.model import Baseline, Case, Peer
from benchmarks.report import AtMost, Faster


def lateness(command, effort):
    return float(output_of([*command, str(5 * effort.duration)]))


GUEST_CASES = [
    Case(
        "guest_timer",
        "how late a 2.5 ms timer is as a guest, at the median",
        lateness,
        python("guest_timer.py", "guest"),
        [Peer("the host's own timer", python("guest_timer.py", "host"), AtMost(2e-3))],
    ),
    Case(
        "guest_read",
        "an awaited `read_file` of 4 KiB as a guest",
        partial(workloads.per_operation, batch=1000, file_size=4096),
        python("guest_read.py", "read_await"),
        [
            Peer("aiofiles on uvloop", python("aiofiles_read.py", "read_await"), Faster(2)),
            standard_library("read_await"),
        ],
    ),
    Case(
        "guest_hello",
        "server CPU for a request as a guest, 64 connections",
        servers.cpu_per_request,
        python("guest_hello.py", "plain"),
        [
            Peer("uvicorn", python("uvicorn_hello.py"), Faster(2)),
            Baseline("itself, with no host", ours("hello.py", "plain")),
        ],
    ),
]
