"""The `pynodeloop` command: how a script starts, and how it ends."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from peer_process import running
from sanitizers import SANITIZED

import pynodeloop as node
from pynodeloop import process

PRELUDE = "import asyncio, sys; import pynodeloop as node; from pynodeloop import process\n"
ON_EXIT = "process.on('exit', lambda code: print('exit', code))\n"


def command(*arguments):
    program = Path(sys.executable).with_name("pynodeloop")
    return subprocess.run([program, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("command", [True, False])
def test_a_script_is_main_and_has_its_arguments_and_neighbours(run_script, tmp_path, command):
    (tmp_path / "neighbour.py").write_text("")
    source = PRELUDE + (
        "import json, neighbour\n"
        "assert sys.modules['__main__'].json is json\n"
        "print(json.dumps([__name__, __file__, process.argv, sys.argv]))"
    )
    result = run_script(source, "--help", "two words", command=command, cwd="/")
    argv = [str(tmp_path / "script.py"), "--help", "two words"]
    assert json.loads(result.stdout) == ["__main__", argv[0], [sys.executable, *argv], argv]


def test_options():
    assert command("--version").stdout == node.__version__ + "\n"
    assert command("-h").stdout.startswith("usage: pynodeloop")
    code = PRELUDE + "node.set_timeout(print, 1, *process.argv[1:])"
    assert command("-e", code, "a", "-b").stdout == "a -b\n"


@pytest.mark.parametrize(
    ("argument", "status", "message"),
    [("--bogus", 9, "bad option: --bogus"), ("absent.py", 1, "cannot open absent.py: No such")],
)
def test_bad_command_lines(argument, status, message):
    result = command(argument)
    assert result.returncode == status
    assert message in result.stderr


def test_top_level_await(run_script):
    result = run_script(PRELUDE + "print(await node.sleep(1, 'a'), await asyncio.sleep(0, 'b'))")
    assert result.stdout == "a b\n"


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("node.set_timeout(int)", 0),
        ("process.exit_code = 4", 4),
        ("node.set_timeout(print, 1, 'late'); process.exit(3)", 3),
        ("node.set_immediate(process.exit, 3); node.set_immediate(print, 'late')", 3),
        ("node.set_immediate(sys.exit, 6)", 6),
        ("node.sleep(1).then(lambda: process.exit(3)).catch(print)", 3),
        ("node.spawn(asyncio.sleep(600)); node.set_timeout(process.exit)", 0),
        ("await node.sleep(1); process.exit(2)", 2),
        ("await node.sleep(1); sys.exit(2)", 2),
        (
            (
                "async def main():\n"
                "    node.set_immediate(process.exit, 3); node.set_immediate(print, 'late')\n"
                "    await asyncio.Event().wait()\n"
                "node.run(main())"
            ),
            3,
        ),
        (
            "async def main(): await node.sleep(1); process.exit(3)\nnode.run(main())",
            3,
        ),
    ],
)
def test_exit_statuses(run_script, source, status):
    result = run_script(PRELUDE + ON_EXIT + source)
    assert (result.returncode, result.stdout, result.stderr) == (status, f"exit {status}\n", "")


def test_an_exit_listener_may_change_the_status_but_schedule_nothing(run_script):
    result = run_script("""
        import pynodeloop as node
        @node.process.on("exit")
        def on_exit():
            node.process.exit_code = 7
            node.set_immediate(print, "late")
        """)
    assert (result.returncode, result.stdout, result.stderr) == (7, "", "")


def test_exit_refuses_a_status_that_is_no_int():
    with pytest.raises(TypeError, match="code must be an int"):
        process.exit("1")


@pytest.mark.parametrize(
    "source",
    [
        "1 / 0",
        "node.set_timeout(lambda: 1 / 0)",
        "node.sleep(1).then(lambda: 1 / 0)",
        "await node.sleep(1); 1 / 0",
    ],
)
def test_an_uncaught_error_exits_1_unless_it_is_listened_for(run_script, source):
    result = run_script(PRELUDE + ON_EXIT + source)
    assert (result.returncode, result.stdout) == (1, "exit 1\n")
    assert "script.py" in result.stderr.splitlines()[1]
    assert result.stderr.endswith("ZeroDivisionError: division by zero\n")

    listener = "process.on('uncaughtException', lambda error: print(error))\n"
    result = run_script(PRELUDE + listener + source)
    assert (result.returncode, result.stdout, result.stderr) == (0, "division by zero\n", "")


def test_a_syntax_error_is_shown(run_script):
    result = run_script("def broken(:")
    assert result.returncode == 1
    assert "def broken(:" in result.stderr


def test_before_exit_can_revive_the_loop(run_script):
    result = run_script("""
        import pynodeloop as node
        jobs = ["b", "a"]
        @node.process.on("beforeExit")
        def more():
            node.next_tick(print, "tick")
            if jobs:
                node.set_timeout(print, 1, jobs.pop())
        """)
    assert result.stdout.split() == ["tick", "a", "tick", "b", "tick"]


def test_plain_python_emits_exit_too(run_script):
    assert run_script(PRELUDE + ON_EXIT, command=False).stdout == "exit 0\n"
    assert run_script(PRELUDE + ON_EXIT + "1 / 0", command=False).stdout == "exit 1\n"


def test_a_script_that_never_runs_the_loop_is_told(run_script):
    source = PRELUDE + "node.set_timeout(lambda: print('ran'))\nnode.spawn(asyncio.sleep(0))\n"
    result = run_script(source, command=False)
    notice, holder, task = result.stderr.splitlines()
    assert task == "  Task"
    assert "the loop was not run" in notice
    assert holder.endswith("script.py:2")
    result = run_script(source + "node.run()", command=False)
    assert (result.stdout, result.stderr) == ("ran\n", "")


@pytest.mark.parametrize(
    ("work", "named"),
    [
        ("", []),
        ("node.next_tick(lambda: None)", ["  Callback at script.py:5"]),
        ("node.Promise.resolve().then(print)", ["  Callback"]),
        ("node.Promise.reject(KeyError())", ["  Unhandled rejection"]),
    ],
)
def test_closing_is_no_work_to_be_told_of(run_script, tmp_path, work, named):
    source = f"""\
        import pynodeloop as node
        from pynodeloop import http
        with http.create_server(lambda req, res: res.end()).listen(0):
            pass
        {work}
    """
    told = run_script(source, command=False).stderr.replace(f"{tmp_path}/", "").splitlines()
    assert (len(told) > 0, told[1:]) == (bool(named), named)


@pytest.mark.parametrize(
    "waiting",
    [
        "node.set_timeout(int, 600_000)",
        "node.set_timeout(int, 600_000); node.run(asyncio.sleep(600))",
        "node.set_timeout(int, 600_000); node.run(asyncio.sleep(0))",
        "await node.sleep(600_000)",
        "import time, pynodeloop.threadpool as pool; pool.submit(time.sleep, 600)",
        "def spin(): node.next_tick(spin)\nnode.set_immediate(spin)",
    ],
)
def test_ctrl_c_ends_the_program_at_once_and_quietly(waiting):
    source = PRELUDE + "node.set_immediate(lambda: print('ready', flush=True))\n" + waiting
    command = [sys.executable, "-m", "pynodeloop", "-e", source]
    with running(*command, stderr=subprocess.PIPE, text=False) as child:
        assert child.stdout.readline() == b"ready\n"
        child.send_signal(signal.SIGINT)
        assert child.wait(20) == -signal.SIGINT
        assert child.stderr.read() == b""


@pytest.mark.parametrize(
    "dropping",
    [
        "node.set_immediate(id, Interrupted())",
        # Main's Task goes between two runs of the loop, and this with it.
        "async def main(): asyncio.current_task().held = Interrupted()\nnode.run(main())",
    ],
)
def test_ctrl_c_during_a_finaliser_is_not_lost(run_script, dropping):
    result = run_script(
        PRELUDE
        + "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        + "class Interrupted: __del__ = lambda _: signal.raise_signal(signal.SIGINT)\n"
        + f"node.set_timeout(int, 600_000)\n{dropping}"
    )
    assert (result.returncode, result.stderr) == (-signal.SIGINT, "")


def test_running_a_script_imports_only_the_core(run_script):
    listing = "import sys; print(*sys.modules)"
    baseline = run_script("import asyncio, runpy; " + listing, command=False).stdout.split()
    added = set(run_script(listing).stdout.split()) - set(baseline)
    assert {name.partition(".")[0] for name in added} - sys.stdlib_module_names == {"pynodeloop"}
    public = {name for name in added if name.startswith("pynodeloop.") and "._" not in name}
    assert public == {"pynodeloop.cli", "pynodeloop.cli.script", "pynodeloop.process"}


@pytest.mark.skipif(SANITIZED, reason="the launcher's shell complains of such a directory")
def test_a_program_goes_on_once_its_directory_has_been_removed(run_script, tmp_path):
    """As that of an old release is."""
    (tmp_path / "release").mkdir()
    (tmp_path / "child.py").write_text("print('child')")
    source = """
        import os, sys
        from pynodeloop import child_process, events, fs, worker_threads
        home = os.path.dirname(__file__)
        sys.path.append("")
        os.rmdir(os.getcwd())
        fs.watch(home).close()
        await events.once(child_process.fork(f"{home}/child.py"), "close")
        worker_threads.Worker(lambda: print("worker"))
    """
    result = run_script(source, cwd=tmp_path / "release")
    assert (result.stdout, result.stderr, result.returncode) == ("child\nworker\n", "", 0)
