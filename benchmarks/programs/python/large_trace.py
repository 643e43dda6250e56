"""`large_trace.py USE EVENTS` prints the seconds that one use of a recording takes."""

import io
import sys
import tempfile
import time

import pynodeloop as node
from pynodeloop import crypto, trace

use, count = sys.argv[1], int(sys.argv[2])


def step(left):
    if left % 100 == 0:
        crypto.pbkdf2("a", "b", 1, 32, "sha256", lambda error, key: None)
    if left:
        node.set_immediate(step, left - 1)


with trace.record(count) as recording:
    step(count // 2)  # a callback and its phase
    node.run()
with tempfile.NamedTemporaryFile() as file:
    started = time.perf_counter()
    {
        "read": lambda: None,
        "save": lambda: recording.save(file.name),
        "frame": recording.frame,
        "plot": lambda: recording.plot().savefig(io.BytesIO()),
    }[use]()
    if len(recording) != count:
        sys.exit(f"{len(recording)} events were recorded")
    print(time.perf_counter() - started)
