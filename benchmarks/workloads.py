"""Measures of a program that times itself, or runs to its end."""

import contextlib
import functools
import json
import os
import random
import shlex
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.launch import PATIENCE, next_line, output_of, start
from benchmarks.model import MIB, BenchmarkError

LARGE = 64 * MIB


@functools.cache
def scratch():
    """It lasts until the harness exits."""
    return tempfile.TemporaryDirectory()


@functools.cache
def large_file(size):
    """A file of random bytes that every case shares, so that it is written once."""
    block, path = random.Random(0).randbytes(MIB), Path(scratch().name, str(size))
    with path.open("wb") as file:
        file.writelines([block] * (size // MIB) + [block[: size % MIB]])
        file.flush()
        os.fsync(file.fileno())  # or the kernel would write it out during a later case
    return path


def write_data(path, size):
    if size >= LARGE:
        os.link(large_file(size), path)
    else:
        path.write_bytes(random.Random(0).randbytes(size))


def self_timed(command, effort, directory, batch, clock="wall"):
    """Yields the seconds for one operation of a program built on timing.py or timing.js.

    `clock` is "wall", or "cpu" for work that also waits. The program takes another turn for each
    line that it reads.
    """
    plan = {"batch": batch, "warm_up": effort.warm_up, "duration": effort.duration}
    with start([*command, json.dumps(plan)], cwd=directory, stdin=subprocess.PIPE) as process:
        try:
            while line := next_line(process):
                yield json.loads(line)[clock]
                with contextlib.suppress(BrokenPipeError):
                    os.write(process.stdin.fileno(), b"\n")
        except GeneratorExit:
            finish(process)
            raise
        else:
            finish(process)
            raise BenchmarkError(f"{shlex.join(command)} gave no figure")
        finally:
            process.kill()


def finish(process):
    """The end of its input lets it stop its own children."""
    process.stdin.close()
    if status := process.wait(PATIENCE):
        raise BenchmarkError(f"{shlex.join(process.args[:-1])} ended with status {status}")


def per_operation(command, effort, *, batch, clock="wall", file_size=0):
    """`self_timed`, in a directory that holds `data`, a file of `file_size` bytes."""
    with tempfile.TemporaryDirectory() as directory:
        write_data(Path(directory, "data"), file_size)
        yield from self_timed(command, effort, directory, batch, clock)


def uncached(command, effort, *, file_size):
    """One operation a turn, before which `data` is dropped from the kernel's cache."""
    with tempfile.TemporaryDirectory() as directory:
        write_data(Path(directory, "data"), file_size)
        # The first turn is dropped, and a large file needs no more warm-up than that.
        effort = replace(effort, duration=0, warm_up=0 if file_size >= LARGE else effort.warm_up)
        turns = self_timed(command, effort, directory, batch=1)
        with open(Path(directory, "data"), "rb") as file, contextlib.closing(turns):
            os.fsync(file.fileno())
            next(turns)
            while True:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                yield next(turns)


def run_time(command, effort):
    """Seconds from starting the program to its exit."""
    times = []
    while sum(times) < effort.duration:
        started = time.perf_counter()
        output_of(command)
        times.append(time.perf_counter() - started)
    return statistics.median(times)
