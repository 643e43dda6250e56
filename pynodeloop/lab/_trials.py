"""Running trials, each in a new process.

There it has a loop and a pool of its own, so it measures nothing of the caller's and changes
nothing of it, and an interrupt has only to kill the process.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from .. import _notebook, _progress
from ._inside import Row

OURS = "pynodeloop"

_TWINS = Path(__file__).with_name("twins.js")
_SECONDS_TO_DIE = 5
_MAKE_CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -days 1 "
    "-subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
)


class ExperimentError(RuntimeError):
    """An experiment could not be carried out."""


class Trial(NamedTuple):
    """A call of `program(**arguments)`. Its rows get the `labels` as their first columns."""

    labels: Row
    program: Callable[..., object]
    arguments: dict[str, Any]
    cores: int | None = None
    node: str | None = None  # the Node that runs the program's twin in its place


class Node(NamedTuple):
    """An installed Node."""

    program: str
    name: str

    def twin(self, trial: Trial, **labels: object) -> Trial:
        """Return the same trial for this Node."""
        labels = {**trial.labels, "runtime": self.name, **labels}
        return trial._replace(labels=labels, node=self.program)


def find_node(node: bool | str | None) -> Node | None:
    """For True, find the Node that `NODE` names or else the one on the path."""
    if not node:
        return None
    wanted = (os.environ.get("NODE") or "node") if node is True else node
    program = shutil.which(wanted)
    if program is None:
        raise ExperimentError(f"comparing needs Node, and there is no program {wanted!r}")
    version = _output_of([program, "--version"]).strip()
    if not version.startswith("v"):
        raise ExperimentError(f"{wanted!r} is not Node: its version is {version!r}")
    return Node(program, f"Node {version[1:].partition('.')[0]}")


def self_signed() -> str:
    """Return a throwaway key and certificate for 127.0.0.1, in one text."""
    if shutil.which("openssl") is None:
        raise ExperimentError("the HTTPS server's certificate needs the openssl command")
    return _output_of(_MAKE_CERTIFICATE.split())


def _output_of(command: list[str]) -> str:
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if ended.returncode:
        raise ExperimentError(f"{command[0]} failed: {ended.stderr.strip()}")
    return ended.stdout


def run_trials(name: str, trials: Sequence[Trial]) -> list[Row]:
    """Run them one after another under a progress bar, and return all their rows."""
    rows = []
    with _notebook.interruptible(), _progress.bar() as advance:
        for done, trial in enumerate(trials):

            def show(fraction: float, done: int = done) -> None:
                advance((done + fraction) / len(trials), f"{name}: {done + 1} of {len(trials)}")

            show(0)
            rows += [trial.labels | row for row in _run(name, trial, show)]
    return rows


def _run(name: str, trial: Trial, show: Callable[[float], None]) -> list[Row]:
    order = {
        "module": trial.program.__module__,
        "function": trial.program.__name__,
        "arguments": trial.arguments,
        "cores": trial.cores,
        "twin": trial.node and [trial.node, str(_TWINS)],
    }
    rows = []
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__package__}._inside import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,
            text=True,
        ) as child,
    ):
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            print(json.dumps(order), file=child.stdin, flush=True)
            for line in child.stdout:
                if line.startswith('{"progress":'):
                    show(json.loads(line)["progress"])
                elif line.startswith('{"row":'):
                    rows.append(json.loads(line)["row"])
            child.wait()
        finally:
            if child.returncode is None:
                _kill_family(child.pid)
                child.wait()
        if child.returncode:
            errors.seek(0)
            said = errors.read().strip()
            raise ExperimentError(f"{name} failed with status {child.returncode}\n{said}".strip())
    return rows


def _kill_family(pid: int) -> None:
    """Workers and the load generator lead process groups of their own, so go by descent."""
    with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess):
        os.kill(pid, signal.SIGSTOP)  # or it would replace its workers
        descendants = psutil.Process(pid).children(recursive=True)
        try:
            for each in descendants:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            deadline = time.monotonic() + _SECONDS_TO_DIE
            while any(map(_is_alive, descendants)) and time.monotonic() < deadline:
                time.sleep(0.005)
        finally:
            os.killpg(pid, signal.SIGKILL)


def _is_alive(process: psutil.Process) -> bool:
    """A zombie holds its ports until its last thread has gone."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False
