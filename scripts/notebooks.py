"""Runs the notebooks in place, and draws the README's chart. Use a quiet machine."""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

from pynodeloop import lab
from scripts.native import ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
CHART = ROOT / "docs/starved-read.png"

_SECONDS_FOR_A_CELL = 600
_CLEARED_BAR = {"text/plain": ""}


def execute(path):
    """Returns the notebook as a new kernel ran it, with nothing in it of this machine or moment."""
    notebook = nbformat.read(path, nbformat.NO_CONVERT)
    with tempfile.TemporaryDirectory() as sockets:
        NotebookClient(
            notebook,
            timeout=_SECONDS_FOR_A_CELL,
            record_timing=False,
            coalesce_streams=True,
            resources={"metadata": {"path": path.parent}},
            config=Config(KernelManager={"transport": "ipc", "ip": f"{sockets}/kernel"}),
        ).execute()
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python"},
    }
    for cell in notebook.cells:
        cell.metadata = {}
        if cell.cell_type == "code":
            cell.outputs = [each for each in cell.outputs if each.get("data") != _CLEARED_BAR]
    return notebook


def blemishes(notebook):
    """Returns the outputs that a reader should not see."""
    places = str(ROOT), sys.prefix, f"{tempfile.gettempdir()}/", "ipykernel_", "<progress"
    found = []
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            text = re.sub(r'base64,[^"]*|"image/png": "[^"]*', "", json.dumps(output))
            is_complaint = output.output_type == "error" or output.get("name") == "stderr"
            if is_complaint or any(place in text for place in places):
                found.append(text)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="only these, and not the chart")
    paths = parser.parse_args().paths
    for path in paths or NOTEBOOKS:
        print(f"Running {path.name}", flush=True)
        notebook = execute(path)
        if found := blemishes(notebook):
            sys.exit("\n".join([f"{path.name} is not saved, for these outputs:", *found]))
        nbformat.write(notebook, path)
    if not paths:
        result = lab.multitask(threads=4)
        result.plot().savefig(CHART, metadata={"Software": None})
        print(result.finding)


if __name__ == "__main__":
    main()
