"""Measures of a program that runs to its end. Each takes a command and an effort."""

import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.launch import output_of


def self_timed(command, effort, directory, batch):
    """The "wall" and "cpu" seconds that a program built on timing.py or timing.js reports."""
    plan = json.dumps({"batch": batch, "warm_up": effort.warm_up, "duration": effort.duration})
    return json.loads(output_of([*command, plan], cwd=directory))


def per_operation(command, effort, *, batch, clock="wall", file_size=0):
    """Seconds for one operation of a program built on timing.py or timing.js.

    `clock` is "wall", or "cpu" for work that also waits. The program's working directory holds
    `data`, a file of `file_size` bytes.
    """
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "data").write_bytes(random.Random(0).randbytes(file_size))
        return self_timed(command, effort, directory, batch)[clock]


def run_time(command, effort):
    """Seconds from starting the program to its exit."""
    times = []
    while sum(times) < effort.duration:
        started = time.perf_counter()
        output_of(command)
        times.append(time.perf_counter() - started)
    return statistics.median(times)
