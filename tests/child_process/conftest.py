"""No test here may leave a child, even a zombie, or a descriptor."""

import os
import textwrap
from pathlib import Path

import pytest
from waiting import wait_until

import pynodeloop as node
from pynodeloop._native import ON_LINUX


def children():
    tasks = Path("/proc/self/task").glob("*/children")
    return {pid for task in tasks for pid in task.read_text().split()}


def pipes():
    links = [path.resolve().name for path in Path("/proc/self/fd").iterdir()]
    return {link for link in links if link.startswith(("pipe:", "socket:"))}


@pytest.fixture(autouse=True)
def leaves_no_child(leaves_nothing_open):
    node.get_loop()
    children_before, pipes_before = children(), pipes()
    yield
    left = children() - children_before
    for pid in map(int, left):
        os.kill(pid, 9)
        os.waitpid(pid, 0)
    assert not left
    if not ON_LINUX:  # the thread that waited for a child closes its own pipe
        wait_until(lambda: pipes() <= pipes_before)
    assert pipes() <= pipes_before


@pytest.fixture
def script(tmp_path):
    """Writes the source of a child, with `node` and `process` imported."""

    def write(source, name="child.py"):
        imports = "import os, sys\nimport pynodeloop as node\nfrom pynodeloop import process\n"
        (tmp_path / name).write_text(imports + textwrap.dedent(source))
        return tmp_path / name

    return write
