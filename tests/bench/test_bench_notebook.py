import nbclient
import nbformat

CELLS = [
    """
import asyncio, itertools, os, signal
from pynodeloop import bench, http

numbers = itertools.count()

async def answer(req, res):
    await asyncio.sleep(0)
    if req.url == "/interrupt" and next(numbers) == 3:
        os.kill(os.getpid(), signal.SIGINT)
    else:
        res.end("hello")

url = f"localhost:{http.create_server(answer).listen(0).address().port}/"
bench.run(url, concurrency=2, requests=10)
""",
    "(await bench.run(url, requests=7)).responses",
    "result = bench.run(url + 'interrupt', duration=50_000)\nresult.interrupted, result.responses",
]


def test_a_cell_loads_its_own_server_and_shows_the_result(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=50)
    shown, awaited, interrupted = (cell.outputs[-1].data for cell in notebook.cells)
    assert "Complete requests:      10" in shown["text/plain"]
    assert shown["text/html"].startswith("<img ")
    assert awaited["text/plain"] == "7"
    assert interrupted["text/plain"] == "(True, 3)"
