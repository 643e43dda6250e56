"""`pynodeloop trace`: run a script unchanged, and save what the loop did."""

import atexit
import os
import sys
from typing import NoReturn

from .. import _shutdown, trace
from .script import run_script

_USAGE = """\
usage: pynodeloop trace [OPTIONS] SCRIPT [OPTIONS] [--] [ARGS...]

Runs the script. When it ends, or at Ctrl-C, prints a timeline on stderr and saves the
trace for https://ui.perfetto.dev. From the first other argument on, all are the script's.

  -o, --output FILE   where to save it (default: trace.json)
  --capacity EVENTS   how many of the latest events to keep (default: 1000000)
  -h, --help
"""
_NAMES = {"-o": "output", "--output": "output", "--capacity": "capacity"}
_USAGE_STATUS = 2


def _refuse(reason: str) -> NoReturn:
    print(f"pynodeloop trace: {reason}\n{_USAGE.splitlines()[0]}", file=sys.stderr)
    sys.exit(_USAGE_STATUS)


def _take_options(words: list[str], options: dict[str, str]) -> None:
    """Remove ours from the front. An option parser would also take the script's look-alikes."""
    while words and (parts := words[0].partition("="))[0] in _NAMES:
        del words[0]
        if not parts[1] and not words:
            _refuse(f"{parts[0]} needs a value")
        options[_NAMES[parts[0]]] = parts[2] if parts[1] else words.pop(0)
    if words[:1] == ["--"]:
        del words[0]


def _check_output(path: str, script: str) -> None:
    """Refuse now, rather than after a long run."""
    if not os.path.exists(path):
        is_writable = os.access(os.path.dirname(path), os.W_OK)
    elif os.path.samefile(path, script):
        _refuse(f"the trace would overwrite {script}")
    else:
        is_writable = os.access(path, os.W_OK) and not os.path.isdir(path)
    if not is_writable:
        _refuse(f"cannot write {path}")


def _finish(recording: trace.Trace, path: str, process: int) -> None:
    if os.getpid() != process:
        return  # a forked child, whose copy would replace the parent's file
    recording.stop()
    try:
        recording.save(path)
        outcome = f"Saved {path}; open it at https://ui.perfetto.dev"
    except OSError as error:
        outcome = f"pynodeloop trace: cannot write {path}: {error.strerror}"
    print(f"\n{recording}\n{outcome}", file=sys.stderr)


def main(arguments: list[str]) -> None:
    """Run the command line, which begins with "trace"."""
    words, options = arguments[1:], {"output": "trace.json"}
    _take_options(words, options)
    if words[:1] in (["-h"], ["--help"]):
        print(_USAGE, end="")
        return
    if not words or words[0].startswith("-"):
        _refuse(f"bad option: {words[0]}" if words else "name a script")
    script = words.pop(0)
    _take_options(words, options)
    if not os.path.isfile(script):
        _refuse(f"there is no script {script}")
    path = os.path.abspath(options["output"])  # the script may change directory
    _check_output(path, script)
    try:
        recording = trace.record(*([int(options["capacity"])] if "capacity" in options else []))
    except ValueError as error:
        _refuse(f"bad --capacity: {error}")
    _shutdown.enlist(lambda: None)  # so that SIGTERM ends the program in good order
    atexit.register(_finish, recording, path, os.getpid())
    run_script(script, words)
