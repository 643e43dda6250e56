"""The lab's command, its bad input, interrupts, and life without the extra."""

import ast
import contextlib
import json
import os
import pty
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from peer_process import running
from waiting import is_alive, wait_until, wait_until_gone

from pynodeloop import lab

COMMAND = [sys.executable, "-m", "pynodeloop", "lab"]


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)


def test_without_a_name_the_command_lists_them():
    result = command()
    names = [line.split()[0] for line in result.stdout.partition("Commands:\n")[2].splitlines()]
    assert (result.returncode, names) == (0, list(lab.EXPERIMENTS))
    assert len(names) == 12


def test_the_command_prints_the_data_and_saves_the_chart(tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('the directory is no part of it')")
    script = Path(sys.executable).with_name("pynodeloop")
    arguments = [script, "lab", "ordering", "--delay", "5", "--chart", "a.svg"]
    result = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    head, first, *_, finding = result.stdout.splitlines()
    assert (head.split(), first.split()[1]) == (["runtime", "event", "time_ms"], "Starting")
    assert finding.startswith("The order was Starting, Stopping")
    assert "<svg" in (tmp_path / "a.svg").read_text()


def test_lists_are_flags_and_the_result_is_json():
    result = command("thread-pool", "--hashes=1", "--threads=2, 1", "--iterations=1", "--json")
    assert [row["threads"] for row in json.loads(result.stdout)["data"]] == [1, 2]


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as screen, open(theirs, "wb") as terminal:
        environment = os.environ | {"TERM": "xterm"}
        options = {"stdout": subprocess.PIPE, "stderr": terminal, "env": environment}
        assert subprocess.run([*COMMAND, "ordering", "--delay=2"], **options).returncode == 0
        assert b"ordering: 1 of 1" in screen.read(4096)


def test_an_unknown_experiment_lists_the_known_ones():
    known = "no experiment 'pool'. There are: ordering, phases, .*, threads_vs_loop"
    with pytest.raises(ValueError, match=known):
        lab.run("pool")
    with pytest.raises(AttributeError, match=known):
        lab.pool()
    result = command("pool")
    assert result.returncode == 2
    assert ", ".join(lab.EXPERIMENTS) in result.stderr


@pytest.mark.parametrize(
    ("name", "parameters", "error", "message"),
    [
        ("thread_pool", {"threads": (1, 0)}, ValueError, "threads must be from 1 to 64, not 0"),
        ("thread_pool", {"hashes": []}, ValueError, "hashes must not be empty"),
        ("thread_pool", {"hashes": "12"}, TypeError, "hashes must be a whole number, not '12'"),
        ("blocking", {"spin": 0.5}, TypeError, "spin must be a whole number"),
        ("multitask", {"scheduling": "fifo"}, ValueError, "one or more of node, fair, not 'fifo'"),
        ("streams", {"mib": 1024, "clients": 8}, ValueError, "must be at most 4096"),
        ("ordering", {"node": "no-such-node"}, lab.ExperimentError, "no program 'no-such-node'"),
        ("ordering", {"node": sys.executable}, lab.ExperimentError, "is not Node"),
    ],
)
def test_bad_parameters_are_named(name, parameters, error, message):
    with pytest.raises(error, match=message):
        lab.run(name, **parameters)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--threads=0", "threads must be from"),
        ("--threads=1,x", "'x' is not a valid integer"),
        ("--chart=missing/a.png", "missing"),
        ("--chart=a.doc", ".png"),
    ],
)
def test_bad_flags_are_refused_before_the_experiment(flag, message):
    result = command("thread_pool", flag)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_trial_that_fails_says_why(tmp_path):
    broken = tmp_path / "node"
    broken.write_text('#!/bin/sh\n[ "$1" = --version ] && echo v1.0 || { echo oops >&2; exit 3; }')
    broken.chmod(0o755)
    with pytest.raises(lab.ExperimentError, match="ordering failed with status 3\noops"):
        lab.ordering(delay=2, node=str(broken))


def test_names_are_escaped_in_a_notebook(tmp_path, node_program):
    odd = tmp_path / "node"
    odd.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo "v<i>" || exec {node_program} "$@"')
    odd.chmod(0o755)
    page = lab.ordering(delay=2, node=str(odd))._repr_html_()
    assert ("<img " in page, "Node &lt;i&gt;" in page, "<i>" in page) == (True, True, False)


def test_all_but_charts_and_frames_works_without_the_extra(run_script):
    result = run_script(
        """
        import sys
        sys.modules["matplotlib"] = sys.modules["pandas"] = None
        from pynodeloop import lab

        result = lab.ordering(delay=2)
        print(result, result._repr_html_())
        for view in result.plot, result.frame:
            try:
                view()
            except ImportError as error:
                print(error)
        """
    )
    assert (result.stderr, result.stdout.count("The order was Starting")) == ("", 2)
    assert result.stdout.count("pip install 'pynodeloop[lab]'") == 2
    assert "pip install &#x27;pynodeloop[lab]&#x27;" in result.stdout


def family_once_serving(pid):
    """The caller's descendants and their port, once there are a trial and two workers."""
    family = psutil.Process(pid).children(recursive=True)
    with contextlib.suppress(psutil.NoSuchProcess):
        ports = [
            {each.laddr.port for each in member.net_connections() if each.status == "LISTEN"}
            for member in family
        ]
        if len(family) == 3 and all(ports):
            return [member.pid for member in family], ports[0].pop()
    return None


INTERRUPTED = """
import os, sys
from pynodeloop import lab, threadpool


def settings():
    return threadpool.stats()[:2], os.sched_getaffinity(0), dict(os.environ)

before = settings()
try:
    lab.cluster(spin=60_000, workers=2)
except KeyboardInterrupt:
    print(settings() == before, flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_experiment_leaves_nothing_behind(ending):
    with running(sys.executable, "-c", INTERRUPTED, stdin=subprocess.PIPE) as caller:
        family, port = wait_until(lambda: family_once_serving(caller.pid))
        caller.send_signal(ending)
        if ending == signal.SIGINT:
            assert caller.stdout.readline() == "True\n"
        else:
            wait_until_gone(*family)
        assert not any(map(is_alive, family))
        socket.create_server(("127.0.0.1", port)).close()


def test_the_lab_uses_only_public_names():
    private = set()
    for path in Path(lab.__file__).parent.glob("*.py"):
        for statement in ast.walk(ast.parse(path.read_text())):
            if isinstance(statement, ast.ImportFrom) and statement.level != 1:
                names = [*(statement.module or "").split("."), *(n.name for n in statement.names)]
                private |= {name for name in names if name.startswith("_")}
    assert private == {"_charts", "_notebook", "_progress"}, "only those for showing itself"
