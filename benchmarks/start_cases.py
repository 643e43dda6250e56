"""The cases that time a whole program, from its start to its exit."""

import sys

from benchmarks.launch import node, ours, python
from benchmarks.model import Baseline, Case, Peer, Program
from benchmarks.report import WithinFactor
from benchmarks.workloads import run_time


def importing(module):
    return Program("python", lambda: [sys.executable, "-c", f"import {module}"])


# fmt: off
START_CASES = [
    Case("start_empty", "`pynodeloop empty.py`, from start to exit", run_time, ours("empty.py"),
         [Peer("Node", node("empty.js")),
          Baseline("`import asyncio`", importing("asyncio"), WithinFactor(1.5)),
          Baseline("an empty Python script", python("empty.py"))]),
    Case("start_up", "the same, with one immediate", run_time, ours("start_up.py"),
         [Peer("Node", node("start_up.js"))]),
    Case("start_import", '`python -c "import pynodeloop"`', run_time, importing("pynodeloop"),
         [Peer("uvloop", importing("uvloop"))]),
]
# fmt: on
