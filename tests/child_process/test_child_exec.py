"""exec and exec_file."""

import os
import signal

import pytest

import pynodeloop as node
from pynodeloop.child_process import ChildProcess, ExecError, exec, exec_file
from pynodeloop.events import once


def failure_of(child, kind=ExecError):
    with pytest.raises(kind) as caught:
        node.run(child)
    node.run()
    return caught.value


def test_the_callback_and_await_give_the_same():
    calls = []
    child = exec("echo out; echo err >&2", lambda *args: calls.append(args))
    assert isinstance(child, ChildProcess)
    result = node.run(child)
    assert (result.stdout, result.stderr) == result == node.run(child) == ("out\n", "err\n")
    assert calls == [(None, "out\n", "err\n")]


def test_exec_file_has_no_shell_and_needs_no_args():
    calls = []
    exec_file("echo", lambda err, stdout: calls.append((err, stdout)))
    assert node.run(exec_file("echo", ["$0 | x"])).stdout == "$0 | x\n"
    assert calls == [(None, "\n")]
    assert node.run(exec("echo $0", shell="bash")).stdout == "bash\n"


def test_a_failure_carries_the_status_and_the_output():
    error = failure_of(exec("echo some; echo why >&2; exit 3"))
    assert str(error) == f"command failed with status 3: {error.cmd}\nwhy"
    assert (error.code, error.signal, error.killed) == (3, None, False)
    assert (error.stdout, error.stderr) == ("some\n", "why\n")


def test_a_missing_command():
    calls = []
    child = exec_file("no-such", lambda err, *output: calls.append((err.code, *output)))
    assert failure_of(child, FileNotFoundError).cmd == "no-such"
    assert calls == [("ENOENT", "", "")]
    assert failure_of(exec("no-such")).code == 127


def test_an_error_that_the_callback_cannot_take_is_uncaught():
    exec("exit 1", lambda: None)
    with pytest.raises(ExecError):
        node.run()
    node.run()


def test_a_failure_can_be_awaited_late():
    child = exec("exit 2")
    node.run()
    assert failure_of(child).code == 2


def test_encodings_and_a_character_split_between_chunks():
    child = exec(r"printf 'a\303'; read x; printf '\251'")
    child.stdout.once("data", lambda: child.stdin.end("\n"))
    assert node.run(child).stdout == "aé"
    for encoding, expected in ("buffer", b"hi"), (None, b"hi"), ("hex", "6869"):
        assert node.run(exec("printf hi", encoding=encoding)).stdout == expected


@pytest.mark.limit("child_process: each stream that exec and exec_file collect")
def test_max_buffer():
    assert node.run(exec("printf 12345", max_buffer=5)).stdout == "12345"
    error = failure_of(exec("exec yes >&2", max_buffer=5))
    assert (error.code, error.stderr) == ("ERR_CHILD_PROCESS_STDIO_MAXBUFFER", "y\ny\ny")
    assert str(error).startswith("stderr is longer than max_buffer")
    assert len(failure_of(exec_file("yes")).stdout) == 1024 * 1024
    unlimited = exec("head -c 2000000 /dev/zero", max_buffer=float("inf"))
    assert len(node.run(unlimited).stdout) == 2_000_000


def test_timeout():
    error = failure_of(exec_file("cat", timeout=10, kill_signal="SIGKILL"))
    assert (error.code, error.signal, error.killed) == (None, "SIGKILL", True)
    assert "timed out" in str(error)


def test_output_that_a_timeout_cut_short_is_no_success(node_clock):
    child = exec("sleep 60 & echo $!", timeout=30_000)
    both = node.Promise.all([once(child.stdout, "data"), once(child, "exit")])
    node.get_loop().run_until_complete(both)
    child.stdout.unref(), child.stderr.unref()  # so that the clock does not wait for them
    error = failure_of(child)
    os.kill(int(error.stdout), signal.SIGKILL)
    assert (error.code, error.killed) == (0, True)


def test_abort():
    async def main():
        controller = node.AbortController()
        child = exec_file("cat", signal=controller.signal)
        await once(child, "spawn")
        node.set_immediate(controller.abort)
        with pytest.raises(node.AbortError):
            await child
        return child

    assert node.run(main()).signal_code == "SIGTERM"


@pytest.mark.parametrize(
    "options",
    [{"encoding": "nope"}, {"max_buffer": -1}, {"stdio": "inherit"}, {"callback": "print"}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        exec("true", **options)
