"""Load from wrk, on the last core."""

import json
import os
import re
import signal
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from benchmarks.launch import PATIENCE, start
from benchmarks.model import BenchmarkError

CONNECTIONS = 64
SCRIPT = Path(__file__).with_name("wrk.lua")


def catches_interrupts(process):
    caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return int(caught, 16) >> (signal.SIGINT - 1) & 1


def run_for(command, seconds):
    """wrk takes only whole seconds, but it also reports when it is interrupted."""
    with start(command, cpu=max(os.sched_getaffinity(0))) as process:
        try:
            while process.poll() is None and not catches_interrupts(process):
                time.sleep(0.005)
            time.sleep(seconds)
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    if process.returncode != 0:
        raise BenchmarkError(f"wrk ended with status {process.returncode}")
    return output


def load(url, seconds, *, connections=CONNECTIONS, depth=1, lua=""):
    """Returns the counts of `responses` and `bytes`. `lua` is added to wrk's script."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        print(SCRIPT.read_text(), lua, file=script, flush=True)
        options = ["-t1", f"-c{connections}", f"-d{PATIENCE}s", f"-s{script.name}"]
        output = run_for(["wrk", *options, url, "--", str(depth)], seconds)
    summary = SimpleNamespace(**json.loads(output.splitlines()[-1]))
    if summary.errors or not summary.responses:
        raise BenchmarkError(f"wrong responses under load: {summary}")
    return summary
