"""Load from wrk, on the last core."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from benchmarks.launch import PATIENCE, start
from benchmarks.model import BenchmarkError

CONNECTIONS = 64
FEWEST = 24  # requests in a turn, so that those under way at its ends matter little
LIFETIME = "10m"
SCRIPT = Path(__file__).with_name("wrk.lua")


@contextmanager
def paused(url, *, connections=CONNECTIONS, depth=1, lua="", size=None, at_least=0):
    """Gives `load(seconds)`, which lets wrk run and returns the number of requests that it made.

    One wrk keeps its connections through all the turns, and is stopped between them. `lua` begins
    its script. At the end it must have seen no error, and responses of `size` or `at_least` bytes.
    """
    with tempfile.TemporaryDirectory() as directory:
        script, counter = Path(directory, "script.lua"), Path(directory, "counter")
        script.write_text(f"{lua}\n{SCRIPT.read_text()}")
        counter.write_bytes(bytes(8))
        options = ["-t1", f"-c{connections}", f"-d{LIFETIME}", f"-s{script}"]
        command = ["wrk", *options, url, "--", str(depth), str(counter)]

        def sent():
            return int.from_bytes(counter.read_bytes(), sys.byteorder)

        def load(seconds):
            before, deadline = sent(), time.monotonic() + seconds + PATIENCE
            process.send_signal(signal.SIGCONT)
            time.sleep(seconds)
            while sent() - before < max(FEWEST, 2 * connections if not before else connections):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"wrk got no responses from {url}")
                time.sleep(0.002)
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            return (sent() - before) * depth

        with start(command, cpu=max(os.sched_getaffinity(0))) as process:
            try:
                yield load
            except GeneratorExit:  # as a measure ends
                finish(process, connections, size, at_least)
                raise
            else:
                finish(process, connections, size, at_least)
            finally:
                process.kill()


def finish(process, connections, size, at_least):
    process.send_signal(signal.SIGCONT)
    for _ in range(5 * PATIENCE):  # only its main thread acts on the signal, and either may get it
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            output, _ = process.communicate(timeout=0.2)
            break
    if process.returncode != 0:
        raise BenchmarkError(f"wrk ended with status {process.returncode}")
    summary = SimpleNamespace(**json.loads(output.splitlines()[-1]))
    # wrk may stop halfway through a response on each connection.
    surplus = summary.bytes - summary.responses * (size or at_least)
    if (
        summary.errors
        or not summary.responses
        or surplus < 0
        or (size and surplus > connections * size)
    ):
        raise BenchmarkError(f"wrong responses under load: {summary}")
