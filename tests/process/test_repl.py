"""The REPL, through a pseudo-terminal."""

import os
import re
import signal
import stat
import subprocess
import time
import urllib.request

import pytest
from programs import COMMAND, Terminal

UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"


class Repl(Terminal):
    def __init__(self, history):
        super().__init__(COMMAND, PYNODELOOP_REPL_HISTORY=str(history))
        self.banner = self.expect(">>> ")

    def enter(self, keys, prompt=">>> "):
        """Returns what is shown between the echo of the line and the next prompt."""
        self.type(keys + "\r")
        self.expect("\n")
        return self.expect(prompt).strip()


@pytest.fixture
def repl(tmp_path):
    with Repl(tmp_path / "history") as terminal:
        yield terminal


def test_values_statements_and_the_last_result(repl):
    assert repl.banner.startswith("pynodeloop ")
    assert repl.enter("x = 6") == ""
    assert repl.enter("x * 7") == "42"
    assert repl.enter("_ + 1, __name__, 'é'") == "(43, '__main__', 'é')"


def test_input_of_several_lines(repl):
    repl.enter("def double(x):", "... ")
    repl.enter("    return [x,", "... ")
    repl.enter("x]", "... ")
    repl.enter("")
    assert repl.enter("double(1)") == "[1, 1]"


def test_top_level_await(repl):
    assert repl.enter("await node.sleep(1, 'a')") == "'a'"
    assert repl.enter("size = len(await node.fs.read_file('/dev/null'))") == ""
    assert repl.enter("_, size") == "('a', 0)"
    repl.enter("import contextvars; name = contextvars.ContextVar('name')")
    repl.enter("token = name.set(await node.sleep(1, 'b'))")
    assert repl.enter("name.get()") == "'b'"


def test_an_entry_may_run_the_loop_itself(repl):
    repl.enter("import asyncio")
    assert repl.enter("node.run(asyncio.sleep(0, 1)), asyncio.run(asyncio.sleep(0, 2))") == "(1, 2)"
    assert repl.enter("node.next_tick(print, 'tick')") == "tick"


@pytest.mark.parametrize("entry", ["1 / 0", "await node.sleep(1, 1) / 0"])
def test_an_error_shows_only_the_users_frames(repl, entry):
    shown = repl.enter(entry)
    assert re.findall(r'File "(.*?)"', shown) == ["<repl>"]
    assert shown.endswith("ZeroDivisionError: division by zero")
    assert "SyntaxError" in repl.enter("1 +* 2")
    assert repl.enter("2") == "2"


def test_timers_and_servers_run_at_the_prompt(repl):
    repl.enter("server = node.http.create_server(lambda req, res: res.end('served'))")
    port = repl.enter("server.listen(0).address().port")
    repl.type("timer = node.set_timeout(print, 20, 'fi' + 'red')\r")
    repl.expect("fired")
    repl.type("half a line")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/") as response:
        assert response.read() == b"served"


@pytest.mark.parametrize(
    "entry", ["t = node.set_timeout(lambda: 1 / 0)", "p = node.sleep(1).then(lambda: 1 / 0)"]
)
def test_an_uncaught_error_is_printed_and_the_session_goes_on(repl, entry):
    repl.type(entry + "; await node.sleep(20, 'sti' + 'll')\r")
    repl.expect("ZeroDivisionError: division by zero")
    repl.expect("'still'")


def test_the_line_being_typed_survives_an_uncaught_error(repl):
    repl.enter("p = process.on('SIGUSR1', lambda: 1 / 0)")
    repl.type("40 +")
    repl.expect("40 +")
    repl.child.send_signal(signal.SIGUSR1)
    repl.expect("ZeroDivisionError")
    repl.expect(">>> 40 +")
    assert repl.enter(" 2") == "42"


def test_editing_and_completion(repl):
    assert repl.enter(f"13{LEFT}2") == "123"
    assert repl.enter("process.platf\t") == "'linux'"


def test_history_is_kept_in_a_private_file(tmp_path):
    history = tmp_path / "history"
    with Repl(history) as repl:
        repl.enter("6 * 7")
        assert repl.enter(UP) == "42"
        repl.enter("")
    assert history.read_text() == "6 * 7\n"
    assert stat.S_IMODE(history.stat().st_mode) == 0o600
    with Repl(history) as repl:
        assert repl.enter(UP) == "42"


def test_a_history_that_cannot_be_kept_is_mentioned_once(tmp_path):
    with Repl(tmp_path / "absent" / "history") as repl:
        assert "History is not kept" in repl.banner
        assert repl.enter("1") == "1"


def test_ctrl_c_drops_the_entry(repl):
    repl.enter("if True:", "... ")
    repl.type(f"    print('ran'){LEFT}{LEFT}{CTRL_C}")
    repl.expect("^C")
    assert repl.expect(">>> ").strip() == ""
    assert repl.enter(UP, "... ") == ""


def test_ctrl_c_twice_on_an_empty_line_exits(repl):
    for _ in range(2):
        repl.type("abc" + CTRL_C)
        assert "again" not in repl.expect(">>> ")
    repl.type(CTRL_C)
    assert "press Ctrl-C again" in repl.expect(">>> ")
    repl.type(CTRL_C)
    assert (repl.status(), repl.mode()) == (0, repl.first_mode)


def test_ctrl_c_is_no_interrupt_because_the_machine_stalled(repl):
    # The key comes during a callback, which stops the process and returns as soon as it goes on.
    repl.enter("import os, signal, sys, time")
    repl.enter("names = lambda: [f.f_code.co_name for f in sys._current_frames().values()]")
    repl.enter("watch = lambda: any(time.sleep(0.001) or 'wait' in names() for _ in iter(int, 1))")
    repl.enter("stall = lambda: os.kill(os.getpid(), signal.SIGSTOP)")
    repl.enter("hold = lambda: (print('hol' + 'ding'), watch(), stall(), time.sleep(0.005))")
    repl.enter("p = process.on('SIGUSR1', hold)")
    repl.child.send_signal(signal.SIGUSR1)
    repl.expect("holding")
    repl.type("abc" + CTRL_C)
    os.waitid(os.P_PID, repl.child.pid, os.WSTOPPED)
    time.sleep(0.3)
    repl.child.send_signal(signal.SIGCONT)
    assert "KeyboardInterrupt" not in repl.expect(">>> ")


@pytest.mark.parametrize(
    "entry",
    [
        "say(); nap()",
        "say(); await node.sleep(600_000)",
        "await node.sleep(1); say(); any(itertools.starmap(lambda: 0, itertools.repeat(())))",
        "t = node.set_timeout(lambda: say() or nap(), 100)",
    ],
)
def test_ctrl_c_interrupts_what_is_running(repl, entry):
    repl.enter("import itertools, time; say = lambda: print('run' + 'ning')")
    # Python misses a signal that comes just before a sleep begins, until that has ended.
    repl.enter("nap = lambda: any(map(lambda _: time.sleep(0.01), itertools.count()))")
    repl.type(entry + "\r")
    repl.expect("running")
    repl.type(CTRL_C)
    repl.expect("KeyboardInterrupt")
    repl.expect(">>> ")
    repl.type("6 * 7\r")
    repl.expect("42")


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        (CTRL_D, 0),
        (".exit\r", 0),
        ("exit(2)\r", 2),
        ("process.exit(3)\r", 3),
        ("t = node.set_timeout(process.exit, 50, 4)\r", 4),
    ],
)
def test_leaving_restores_the_terminal_whatever_is_pending(repl, keys, status):
    repl.enter("t = node.set_interval(int, 1000), process.on('exit', lambda c: print('bye', c))")
    repl.type(keys)
    repl.expect(f"bye {status}")
    assert (repl.status(), repl.mode()) == (status, repl.first_mode)


def test_an_entry_may_ask_for_input(repl):
    repl.enter("input('name' + '? ')", "name? ")
    assert repl.enter("Ada") == "'Ada'"


@pytest.mark.parametrize("arguments", [[], ["-", "a"]])
def test_a_script_on_stdin_is_run_without_prompts(arguments):
    source = "import pynodeloop as node\n1 + 1\nprint(await node.sleep(1, node.process.argv[1:]))\n"
    result = subprocess.run([*COMMAND, *arguments], input=source, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{arguments}\n", "")


def test_a_script_on_stdin_may_fail():
    result = subprocess.run(COMMAND, input="1 / 0", capture_output=True, text=True)
    assert result.returncode == 1
    assert 'File "<stdin>", line 1' in result.stderr
