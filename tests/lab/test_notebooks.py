"""The course runs in a real kernel, and is committed with clean outputs."""

import json
import re

import nbformat
import pytest
from nbclient import NotebookClient

from scripts import notebooks

each_notebook = pytest.mark.parametrize("path", notebooks.NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture(autouse=True)
def own_profile(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))


def charts_in(notebook):
    """Whether each cell shows one."""
    return ["image/png" in json.dumps(cell.get("outputs")) for cell in notebook.cells]


def test_there_are_seven():
    assert [path.name[0] for path in notebooks.NOTEBOOKS] == list("1234567")


@each_notebook
def test_it_is_committed_with_its_outputs(path):
    notebook = nbformat.read(path, nbformat.NO_CONVERT)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert any(charts_in(notebook))
    assert notebooks.blemishes(notebook) == []
    links = re.findall(r"\]\((\S+)\)", "".join(cell.source for cell in notebook.cells))
    assert [link for link in links if not (path.parent / link).exists()] == []


@pytest.mark.timeout(600)
@each_notebook
def test_it_runs(path):
    notebook = notebooks.execute(path)
    assert notebooks.blemishes(notebook) == []
    assert charts_in(notebook) == charts_in(nbformat.read(path, nbformat.NO_CONVERT))


def test_the_lab_and_bench_show_progress_and_then_clear_it():
    class Watching(NotebookClient):
        def process_message(self, message, cell, number):
            bars[number] += "<progress" in str(message["content"].get("data"))
            return super().process_message(message, cell, number)

    sources = [
        "from pynodeloop import bench, http, lab; _ = lab.ordering(delay=2)",
        "server = await http.create_server(lambda req, res: res.end()).listen(0)",
        "url = f'localhost:{server.address().port}'; _ = bench.run(url, duration=1000, rate=10)",
        "_ = bench.run(url, duration=300, rate=10, on_progress=None)",
    ]
    bars = [0] * len(sources)
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    Watching(notebook).execute()
    assert list(map(bool, bars)) == [True, False, True, False]
    assert notebooks.blemishes(notebook) == []


def test_the_interrupt_button_ends_an_experiment_in_a_cell_that_awaits():
    source = """
import asyncio, contextlib, os, signal, threading, time, psutil
from pynodeloop import lab

def is_serving():
    with contextlib.suppress(psutil.NoSuchProcess):
        family = psutil.Process().children(recursive=True)
        return any(each.status == "LISTEN" for one in family for each in one.net_connections())
def interrupt():
    while not is_serving():
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)
await asyncio.sleep(0)
threading.Thread(target=interrupt, daemon=True).start()
try:
    lab.blocking(spin=50_000)
except KeyboardInterrupt:
    print("left:", psutil.Process().children(recursive=True))
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    NotebookClient(notebook).execute()
    assert notebook.cells[0].outputs[-1].text == "left: []\n"
