import json
import signal
import subprocess
import sys

import pytest
from peer_process import running

COMMAND = [sys.executable, "-m", "pynodeloop", "trace"]
SCRIPT = """\
import os, sys
import pynodeloop as node
from pynodeloop import crypto

def done(error, key):
    print(sys.argv[1:], flush=True)
    os.chdir("/")
    {ending}

crypto.pbkdf2("a", "b", 1000, 64, "sha512", done)
"""


@pytest.fixture
def run(tmp_path):
    def run(*arguments, ending="pass"):
        (tmp_path / "app.py").write_text(SCRIPT.format(ending=ending))
        options = {"capture_output": True, "text": True, "timeout": 30, "cwd": tmp_path}
        return subprocess.run([*COMMAND, *arguments], **options)

    return run


def names_in(path):
    return {event["name"] for event in json.loads(path.read_text())["traceEvents"]}


@pytest.mark.parametrize(
    ("arguments", "file", "passed"),
    [
        ("app.py", "trace.json", []),
        ("app.py -o out.json --port 1", "out.json", ["--port", "1"]),
        ("--output=out.json --capacity 99 app.py -- -o mine", "out.json", ["-o", "mine"]),
    ],
)
def test_it_saves_the_trace_and_leaves_stdout_to_the_script(run, tmp_path, arguments, file, passed):
    result = run(*arguments.split())
    assert (result.returncode, result.stdout) == (0, f"{passed}\n")
    assert "1 x pbkdf2" in result.stderr
    assert {"pbkdf2", "done"} < names_in(tmp_path / file)


@pytest.mark.parametrize(("ending", "status"), [("1 / 0", 1), ("node.process.exit(7)", 7)])
def test_a_script_that_fails_keeps_its_status_and_its_trace(run, tmp_path, ending, status):
    assert run("app.py", ending=ending).returncode == status
    assert "done" in names_in(tmp_path / "trace.json")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_and_saves_the_trace(tmp_path, number):
    (tmp_path / "app.py").write_text(SCRIPT.format(ending="node.set_timeout(int, 50_000)"))
    with running(*COMMAND, "app.py", cwd=tmp_path, stderr=subprocess.PIPE) as child:
        child.stdout.readline()
        child.send_signal(number)
        assert "Saved " in child.communicate()[1]
    assert "pbkdf2" in names_in(tmp_path / "trace.json")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("", "name a script"),
        ("missing.py", "there is no script missing.py"),
        ("--fast app.py", "bad option: --fast"),
        ("app.py -o", "-o needs a value"),
        ("app.py -o app.py", "would overwrite app.py"),
        ("app.py -o nowhere/trace.json", "cannot write"),
        ("app.py --capacity 0", "capacity must be from 1"),
    ],
)
def test_bad_arguments_are_refused_before_the_script_runs(run, tmp_path, arguments, reason):
    result = run(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert reason in result.stderr
    assert not (tmp_path / "trace.json").exists()
