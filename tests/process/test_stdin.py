"""process.stdin."""

import os
import random
import signal
import socket
import subprocess

import pytest
from programs import ENVIRONMENT, PATIENCE, Terminal, command_for, outcome, started

DATA = random.Random(0).randbytes(3_000_000)
COPY = "process.stdin.pipe(process.stdout)"
READERS = [
    COPY,
    COPY + "; process.stdin.on('data', len)",
    "async for chunk in process.stdin: process.stdout.write(chunk)",
    "from pynodeloop.stream import *; await pipeline(process.stdin, PassThrough(), process.stdout)",
]


@pytest.mark.parametrize("source", READERS)
def test_from_a_pipe(source):
    assert outcome(source, DATA) == (0, DATA, b"")


@pytest.mark.parametrize("cached", [True, False])
def test_from_a_file_at_its_position(tmp_path, cached):
    with (tmp_path / "data").open("w+b", buffering=0) as file:
        file.write(DATA)
        file.seek(5)
        if not cached:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert outcome(COPY, stdin=file) == (0, DATA[5:], b"")


def test_from_a_file_whose_size_reads_as_0():
    with open("/proc/version", "rb") as file, open("/proc/version", "rb") as twin:
        assert outcome(COPY, stdin=file) == (0, twin.read(), b"")


def test_from_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs, started(COPY, stdin=theirs) as child:
        for line in b"one\n", b"two\n":
            ours.sendall(line)
            assert child.stdout.readline() == line
        ours.shutdown(socket.SHUT_WR)
        assert child.wait(PATIENCE) == 0
        assert os.get_blocking(theirs.fileno())


def test_from_a_pipe_to_a_file_that_is_appended_to(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    with (tmp_path / "out").open("ab") as file:
        assert outcome(COPY, DATA, stdout=file) == (0, None, b"")
    assert (tmp_path / "out").read_bytes() == b"old" + DATA


@pytest.mark.parametrize("redirection", ["</dev/null", "<&-"])
def test_no_input_is_an_end(redirection):
    command = command_for("process.stdin.on('data', print).on('end', lambda: print('end'))")
    assert subprocess.check_output(["sh", "-c", f'"$@" {redirection}', "sh", *command]) == b"end\n"


def test_a_failed_read_is_an_error(tmp_path):
    with (tmp_path / "only for writing").open("wb") as file:
        status, _, errors = outcome(COPY, stdin=file)
    assert status == 1
    assert errors.endswith(b"Bad file descriptor: '<stdin>'\n")


def test_a_terminal_gives_lines_and_ends_at_ctrl_d():
    source = "process.stdin.on('data', lambda chunk: print(chunk, os.get_blocking(0)))"
    with Terminal(command_for(source)) as terminal:
        terminal.type("hello\r")
        terminal.expect(r"b'hello\n' True")
        terminal.type("\x04")
        assert terminal.status() == 0


def test_raw_mode_gives_keys_and_ends_with_the_process():
    source = """
        process.stdin.set_raw_mode(True).on("data", lambda key: print(key) or process.exit(5))
        print("raw", process.stdin.is_raw)
        """
    with Terminal(command_for(source)) as terminal:
        terminal.expect("raw True")
        terminal.type("\x03")
        terminal.expect(r"b'\x03'")
        assert (terminal.status(), terminal.mode()) == (5, terminal.first_mode)


def test_raw_mode_needs_a_terminal():
    assert b"Inappropriate ioctl" in outcome("process.stdin.set_raw_mode(True)")[2]


@pytest.mark.parametrize(
    "source",
    [
        "process.stdin",
        "process.stdin.read()",
        "process.stdin.on('end', print)",
        "process.stdin.resume().pause()",
        "process.stdin.resume().unref()",
        "node.set_timeout(process.stdin.resume().pause, 5)",
        "node.set_timeout(process.stdin.resume().destroy, 5)",
        "node.set_timeout(process.stdin.on('readable', id).off, 5, 'readable', id)",
        COPY + "; node.set_timeout(process.stdin.unpipe, 5)",
        COPY + "; node.set_timeout(process.exit, 5)",
    ],
)
def test_an_open_stdin_that_nobody_reads_holds_nothing_up(source):
    with started(source) as child:
        assert (child.wait(PATIENCE), child.stderr.read()) == (0, b"")


def test_reading_holds_the_loop_again_after_a_pause_and_says_where():
    source = """\
        process.stdin.on("data", process.stdout.write)
        await node.sleep(2)
        process.stdin.pause()
        await node.sleep(2)
        print(process.active_handles())
        process.stdin.resume()
        await node.sleep(2)
        print(*process.active_handles(), flush=True)
        """
    with started(source) as child:
        assert child.stdout.readline() == b"[]\n"
        assert child.stdout.readline() == b"stdin at <eval>:2\n"
        assert child.communicate(b"late", PATIENCE) == (b"late", b"")


def test_read_can_be_polled_while_paused():
    source = """
        process.stdin.pause()
        while (chunk := process.stdin.read(3)) is None:
            await node.sleep(1)
        print(chunk)
        """
    assert outcome(source, b"abcdef") == (0, b"b'abc'\n", b"")


def test_a_paused_stdin_leaves_the_input_to_others():
    source = """
        def take(chunk):
            process.stdin.pause()
            print(chunk, flush=True)
            node.set_timeout(lambda: print(input()), 20)
        process.stdin.on("data", take)
        """
    with started(source, bufsize=0) as child:
        child.stdin.write(b"first")
        assert child.stdout.readline() == b"b'first'\n"
        assert child.communicate(b"second\n", PATIENCE) == (b"second\n", b"")


@pytest.mark.parametrize("errors", ["strict", "surrogateescape"])
def test_what_input_has_read_ahead_is_not_lost(errors):
    rest = "€\r\n€€".encode() * 10_000  # Python's first block ends inside a character
    environment = ENVIRONMENT | {"PYTHONIOENCODING": f"utf-8:{errors}"}
    assert outcome("input(); " + COPY, b"name\n" + rest, env=environment) == (0, rest, b"")


@pytest.mark.measures_memory
def test_between_pipes_no_python_runs_for_a_chunk_and_memory_stays_flat():
    source = f"""
        calls, before = [], process.memory_usage().peak_rss
        {COPY}
        sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
        @process.stdin.on("end")
        def report():
            own = [code for code in calls if "asyncio" not in code.co_filename]
            growth = process.memory_usage().peak_rss - before
            print(len(own), growth, process.stdin.bytes_read, file=sys.stderr)
        """
    size = 200_000_000
    with (
        subprocess.Popen(["head", "-c", str(size), "/dev/zero"], stdout=subprocess.PIPE) as feeder,
        started(source, stdin=feeder.stdout) as child,
    ):
        assert int(subprocess.check_output(["wc", "-c"], stdin=child.stdout)) == size
        calls, growth, counted = map(int, child.stderr.read().split())
    assert calls < 60
    assert growth < 16 * 2**20
    assert counted == size


def test_prints_and_late_listeners_take_their_place_in_a_direct_copy():
    source = f"""
        {COPY}
        print("before")
        @process.on("SIGUSR1")
        def listen():
            process.stdin.on("data", process.stderr.write)
            process.stdout.write("listening\\n")
        process.stdin.on("end", lambda: print("after"))
        """
    with started(source, bufsize=0) as child:
        child.stdin.write(b"unseen\n")
        assert [child.stdout.readline() for _ in range(2)] == [b"before\n", b"unseen\n"]
        child.send_signal(signal.SIGUSR1)
        assert child.stdout.readline() == b"listening\n"
        assert child.communicate(b"seen\n", PATIENCE) == (b"seen\nafter\n", b"seen\n")


@pytest.mark.parametrize(
    "diversion", ["process.stdout.write = process.stderr.write", "sys.stdout = sys.stderr"]
)
def test_a_direct_copy_does_not_bypass_a_replacement(diversion):
    assert outcome(f"{diversion}; {COPY}", DATA) == (0, b"", DATA)


def test_head_ends_a_direct_copy_quietly():
    with (
        subprocess.Popen(["yes"], stdout=subprocess.PIPE) as feeder,
        started(COPY, stdin=feeder.stdout) as child,
    ):
        child.stdout.read(100_000)
        child.stdout.close()
        assert (child.stderr.read(), child.wait(PATIENCE)) == (b"", 141)
