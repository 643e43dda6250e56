"""The cases of many file operations at once, and of files as streams."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import workloads
from benchmarks.call_cases import standard_library
from benchmarks.launch import PROGRAMS, node, ours, python
from benchmarks.model import KERNEL, MIB, QUICK, Case, Peer
from benchmarks.report import Faster

AWAITED = f"{KERNEL}, and a step of asyncio's Task"
DRAIN = PROGRAMS / "python" / "drain.py"


def per_gibibyte(command, effort, *, size=1024 * MIB):
    """CPU seconds for one pass over `data`. `receiver` holds a command that empties a socket."""
    with tempfile.TemporaryDirectory() as directory:
        workloads.write_data(Path(directory, "data"), MIB if effort is QUICK else size)
        Path(directory, "receiver").write_text(json.dumps([sys.executable, str(DRAIN)]))
        yield from workloads.self_timed(command, effort, directory, 1, "cpu")


def case(name, title, measure, *peers, remains=KERNEL):
    peer = Peer("Node", node("file_load.js", name), Faster(2))
    return Case(name, title, measure, ours("file_load.py", name), [peer, *peers], remains=remains)


def at_once(name, title, *peers, remains=KERNEL):
    measure = partial(workloads.per_operation, batch=1280, file_size=4096)
    peer = Peer("aiofiles on uvloop", python("aiofiles_load.py", name), Faster(5))
    return case(name, title, measure, peer, *peers, remains=remains)


FS_CASES = [
    at_once("fs_stat", "`await stat`, 64 at a time", standard_library("fs_stat"), remains=AWAITED),
    at_once(
        "fs_read_file",
        "`await read_file` of 4 KiB, 64 at a time",
        standard_library("fs_read_file"),
        remains=AWAITED,
    ),
    at_once("fs_handle_read", "`await handle.read` of 4 KiB, 64 at a time"),
    case("fs_pipe_socket", "CPU for a 1 GiB file piped to a socket", per_gibibyte),
    case("fs_pipe_file", "the same, to a file", per_gibibyte),
]
