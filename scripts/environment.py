"""Keeps a virtual environment in step with pyproject.toml, with the project installed editable."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

from scripts.lock import exclusive
from scripts.native import ROOT


def create(directory):
    python = directory / "bin" / "python"
    if python.exists() and not python.samefile(sys.executable):
        sys.exit(f"{directory} belongs to another Python. Name a new directory with VENV=...")
    if not (directory / "bin" / "pip").exists():
        venv.create(directory, symlinks=True, with_pip=True)


def install(directory, extra):
    stamp = directory / f".installed-{extra or 'base'}"
    wanted = f"{ROOT}\n{(ROOT / 'pyproject.toml').read_text()}"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    project = f".[{extra}]" if extra else "."
    print(f"Installing {project} into {directory}", flush=True)
    pip = [directory.absolute() / "bin" / "python", "-m", "pip", "--disable-pip-version-check"]
    # A plain path entry: the default import hook would slow every start of the interpreter.
    editable = ["--config-settings", "editable_mode=compat", "--editable", project]
    environment = {**os.environ, "PYNODELOOP_SKIP_EXTENSION": "1"}
    if subprocess.run([*pip, "install", "-q", *editable], cwd=ROOT, env=environment).returncode:
        sys.exit(f"pip could not install {project}")
    stamp.write_text(wanted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("extra", nargs="?", help="a group of optional dependencies")
    arguments = parser.parse_args()
    with exclusive("environment"):
        create(arguments.directory)
        install(arguments.directory, arguments.extra)


if __name__ == "__main__":
    main()
