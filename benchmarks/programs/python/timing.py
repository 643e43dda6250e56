"""Times a workload: `program.py FUNCTION ARGS PLAN`. The twin of timing.js.

A workload is `function(count, done, *args)`: it does `count` operations and then calls `done()`.
After its first turn, the program takes another for each byte of its input.
"""

import json
import os
import sys
import time


def countdown(count, done):
    """The callback of every scheduling workload: it calls `done` the last time."""

    def step(value=None):
        nonlocal count
        count -= 1
        if not count:
            done()

    return step


def repeat(run_batch, size, seconds):
    """Runs at least one batch, and returns the seconds that an operation took."""
    wall, cpu, count = time.perf_counter(), time.process_time(), 0
    while not count or time.perf_counter() - wall < seconds:
        run_batch()
        count += size
    return {
        "wall": (time.perf_counter() - wall) / count,
        "cpu": (time.process_time() - cpu) / count,
    }


def main(workloads, drive=lambda workload, *args: workload(*args)):
    """`drive(workload, *args)` calls the workload and runs its event loop to the end."""
    name, *args, plan = sys.argv[1:]
    plan = json.loads(plan)

    def run_batch():
        finished = []
        drive(workloads[name], plan["batch"], lambda: finished.append(True), *args)
        if finished != [True]:
            sys.exit(f"{name} finished {len(finished)} times")

    if plan["warm_up"]:
        repeat(run_batch, plan["batch"], plan["warm_up"])
    print(json.dumps(repeat(run_batch, plan["batch"], plan["duration"])), flush=True)
    while os.read(0, 1):
        print(json.dumps(repeat(run_batch, plan["batch"], plan["duration"])), flush=True)
