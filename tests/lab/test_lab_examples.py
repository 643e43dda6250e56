"""The examples that load a server. Only counts are checked, never times."""

import re

import pytest
from example_programs import lines_of


def test_scaling():
    counts = re.findall(r"workers: (\d), answered: (\d+)", "\n".join(lines_of("scaling", 1, 1000)))
    assert counts == [("1", "10"), ("2", "10"), ("3", "10")]


@pytest.mark.parametrize(("kind", "threads"), [("threads", range(2, 21)), ("loop", [1])])
def test_threads_vs_loop(kind, threads):
    found = re.fullmatch(r"answered: 80, threads: (\d+)", lines_of("threads_vs_loop", kind, 20)[0])
    assert int(found[1]) in threads
