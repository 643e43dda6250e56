"""The examples that load a server. Only counts are checked, never times."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name, *arguments):
    command = [sys.executable, "-m", "pynodeloop", EXAMPLES / name, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_scaling():
    counts = re.findall(r"workers: (\d), answered: (\d+)", output_of("scaling.py", "1", "1000"))
    assert counts == [("1", "10"), ("2", "10"), ("3", "10")]


@pytest.mark.parametrize(("kind", "threads"), [("threads", range(2, 21)), ("loop", [1])])
def test_threads_vs_loop(kind, threads):
    found = re.match(r"answered: 80, threads: (\d+)\n", output_of("threads_vs_loop.py", kind, "20"))
    assert int(found[1]) in threads
