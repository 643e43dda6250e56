"""process.stdout and stderr."""

import contextlib
import io
import signal
import socket
import subprocess

import pytest
from programs import ENVIRONMENT, PATIENCE, Terminal, command_for, outcome, started

import pynodeloop as node
from pynodeloop import process
from pynodeloop.stream import Readable, pipeline

LARGE = 3_000_000  # more than any pipe holds
WRITE_LARGE = f"process.stdout.write(b'x' * {LARGE})"
ENDLESS = "import itertools; from pynodeloop.stream import *\n"
ENDLESS += "source = Readable.from_(itertools.repeat(b'line\\n' * 100))\n"

MIXED = f"""
    def write():
        print("a", end="")
        process.stdout.write("b")
        print("c", end="", flush=True)
        {WRITE_LARGE}
        print("d", end="")
        process.stdout.write(b"e" * {LARGE})
        sys.stdout.buffer.write(b"f")
        sys.stdout.flush()
        {WRITE_LARGE}
        print("g", end="")
    write()
    node.set_immediate(write)
    """
MIXED_OUTPUT = 2 * (b"abc" + b"x" * LARGE + b"d" + b"e" * LARGE + b"f" + b"x" * LARGE + b"g")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_order_with_print_in_a_pipe(unbuffered):
    environment = ENVIRONMENT | {"PYTHONUNBUFFERED": unbuffered}
    assert outcome(MIXED, env=environment) == (0, MIXED_OUTPUT, b"")


def test_order_with_print_in_a_file(tmp_path):
    with (tmp_path / "out").open("wb") as file:
        assert outcome(MIXED, stdout=file) == (0, None, b"")
    assert (tmp_path / "out").read_bytes() == MIXED_OUTPUT


def test_order_with_print_in_a_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs, started(MIXED, stdout=theirs) as child, ours.makefile("rb") as output:
        theirs.close()
        assert (output.read(), child.wait(PATIENCE)) == (MIXED_OUTPUT, 0)


def test_order_with_print_in_a_named_pipe(tmp_path):
    subprocess.run(["mkfifo", tmp_path / "fifo"], check=True)
    source = "fifo = os.open('fifo', os.O_WRONLY); os.dup2(fifo, 1)\nif True:" + MIXED
    with started(source, cwd=tmp_path), (tmp_path / "fifo").open("rb") as output:
        assert output.read() == MIXED_OUTPUT


def test_merged_streams_keep_their_order():
    source = f"""
        def write():
            print("a", end="")
            process.stderr.write("b")
            print("c", end="", file=sys.stderr)
            {WRITE_LARGE}
            print("d", file=sys.stderr)
        node.set_immediate(write)
        """
    assert outcome(source, stderr=subprocess.STDOUT) == (0, b"abc" + b"x" * LARGE + b"d\n", None)


def test_prints_of_other_threads_wait_their_turn():
    source = f"""
        import threading
        def write():
            {WRITE_LARGE}
            threading.Thread(target=print, args=("end",), kwargs=dict(flush=True)).start()
        node.set_immediate(write)
        """
    assert outcome(source) == (0, b"x" * LARGE + b"end\n", b"")


def test_a_stalled_reader_does_not_stop_the_loop_and_flags_stay_as_they_were():
    source = f"""
        def write():
            process.stdin.resume().unref()
            report({WRITE_LARGE})
            process.stdout.once("drain", lambda: report("drain"))
            node.set_timeout(look, 5)
        def look():
            report(*map(os.get_blocking, range(3)), *[h.kind for h in process.active_handles()])
        def report(*words):
            print(*words, file=sys.stderr)
        node.set_immediate(write)
        """
    with started(source) as child:
        assert child.stderr.readline() == b"False\n"
        assert child.stderr.readline() == b"True True True stdout\n"
        assert child.stdout.read() == b"x" * LARGE
        assert (child.stderr.read(), child.wait(PATIENCE)) == (b"drain\n", 0)


def test_a_descriptor_that_came_non_blocking_works():
    assert outcome(f"os.set_blocking(1, False); {WRITE_LARGE}") == (0, b"x" * LARGE, b"")


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("process.exit(3)", 3),
        ("sys.exit(4)", 4),
        ("1 / 0", 1),
        ("process.stdout.destroy()", 0),
        ("process.stdout.end()", 0),
    ],
)
def test_nothing_is_lost_at_exit(ending, status, plain):
    source = f"node.set_immediate(lambda: ({WRITE_LARGE}, {ending}))"
    assert outcome(source, plain=plain)[:2] == (status, b"x" * LARGE)


def test_corked_output_and_that_of_exit_listeners_is_written():
    source = f"""
        process.on("exit", lambda: process.stdout.write("c"))
        def write():
            process.stdout.cork()
            process.stdout.write("a")
            {WRITE_LARGE}
            process.exit()
        node.set_immediate(write)
        """
    assert outcome(source) == (0, b"a" + b"x" * LARGE + b"c", b"")


def test_a_loop_that_closes_sends_what_it_holds():
    source = f"""
        async def main():
            {WRITE_LARGE}
        with asyncio.Runner(loop_factory=node.new_event_loop) as runner:
            runner.run(main())
        os._exit(0)
        """
    assert outcome(source) == (0, b"x" * LARGE, b"")


def test_a_forked_child_does_not_repeat_what_is_held():
    source = f"""
        def write():
            {WRITE_LARGE}
            if os.fork() == 0:
                print("y", end="", flush=True)
                os._exit(0)
        node.set_immediate(write)
        """
    status, output, _ = outcome(source)
    assert (status, output.count(b"x"), output.count(b"y")) == (0, LARGE, 1)


@pytest.mark.parametrize("writes", [1, 2])
def test_ctrl_c_does_not_wait_for_a_stalled_reader(writes):
    source = f"node.set_immediate(lambda: [{WRITE_LARGE} for _ in range({writes})])"
    with started(source) as child:
        child.stdout.read(1)
        child.send_signal(signal.SIGINT)
        assert (child.wait(PATIENCE), child.stderr.read()) == (-signal.SIGINT, b"")


@pytest.mark.parametrize(
    ("source", "plain"),
    [
        (ENDLESS + "source.pipe(process.stdout)", False),
        (ENDLESS + "source.pipe(process.stdout)", True),
        (ENDLESS + "await pipeline(source, process.stdout)", False),
        ("while True: process.stdout.write('line\\n')", False),
        ("while True: process.stdout.write('line\\n')", True),
        ("while True: print('line')", False),
        ("node.set_interval(lambda: print('line', flush=True))", False),
        ("print('line', flush=True); sys.stdin.read(); print('more')", False),
        (f"node.set_immediate(process.stdout.write, 'line\\n' * {LARGE})", False),
    ],
)
def test_head_ends_the_program_quietly(source, plain):
    with started(source, plain=plain) as child:
        assert child.stdout.readline() == b"line\n"
        child.stdout.close()
        child.stdin.close()
        assert (child.stderr.read(), child.wait(PATIENCE)) == (b"", 141)


def test_another_broken_pipe_is_still_an_error():
    status, _, errors = outcome("r, w = os.pipe(); os.close(r); os.write(w, b'x')")
    assert status == 1
    assert b"BrokenPipeError" in errors


def test_a_listener_hears_of_each_closed_pipe_and_the_program_goes_on():
    source = """
        process.stdout.on("error", lambda e: print(e.code, e.filename, file=sys.stderr))
        sys.stdin.read()
        process.stdout.write("a")
        node.set_immediate(process.stdout.write, "b")
        """
    with started(source) as child:
        child.stdout.close()
        child.stdin.close()
        assert (child.stderr.read(), child.wait(PATIENCE)) == (b"EPIPE <stdout>\n" * 2, 0)


@pytest.mark.parametrize(
    "source",
    [
        "process.stdout.write('x')",
        "process.stdout.write('x'); process.exit(0)",
        "process.stdout.write('x', lambda: None); process.exit(0)",
        "process.stdout.cork(); process.stdout.write('x')",
        "print('x'); process.stdout.write('')",
        "while True: process.stdout.write('x')",
        ENDLESS + "source.pipe(process.stdout)",
        ENDLESS + "await pipeline(source, process.stdout)",
        ENDLESS + "await pipeline(['x'], process.stdout); print('done', file=sys.stderr)",
    ],
)
def test_a_full_disk_is_an_error(source):
    with open("/dev/full", "wb") as full:
        status, _, errors = outcome(source, stdout=full)
    assert status != 0
    assert b"No space left on device: '<stdout>'" in errors
    assert b"done" not in errors.splitlines()


def test_without_a_descriptor_output_is_dropped_as_print_drops_it():
    command = command_for("process.stdout.write('x'); print(sys.stdout, file=sys.stderr)")
    result = subprocess.run(["sh", "-c", '"$@" >&-', "sh", *command], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"None\n")


def test_pipe_does_not_end_it(capsys):
    async def main():
        await pipeline(["a"], process.stdout)
        Readable.from_(["b"]).on("close", lambda: process.stdout.write("c")).pipe(process.stdout)

    node.run(main())
    assert process.stdout.writable
    assert capsys.readouterr().out == "abc"


def test_it_can_be_written_to_again_once_it_has_closed(capsys):
    events = []
    process.stdout.on("finish", lambda: events.append("finish")).end("a")
    node.run()
    process.stdout.end("b")
    node.run()
    assert (events, capsys.readouterr().out) == (["finish", "finish"], "ab")


def test_capture_by_pytest(capsysbinary):
    print("a", end="")
    process.stdout.write(b"\xff")
    process.stderr.write("b")
    assert capsysbinary.readouterr() == (b"a\xff", b"b")


def test_a_replacement_that_takes_only_text_gets_whole_characters():
    with contextlib.redirect_stdout(io.StringIO()) as text:
        for byte in "é€😀".encode():
            process.stdout.write(bytes([byte]))
        print("!")
        assert not process.stdout.is_tty
    assert text.getvalue() == "é€😀!\n"


def test_an_error_of_the_replacement_is_the_writes():
    closed = io.StringIO()
    closed.close()
    with contextlib.redirect_stdout(closed), pytest.raises(ValueError, match="closed file"):
        process.stdout.write("x")
    node.run()


def test_streams_are_made_on_first_use_and_once():
    source = """
        print(node._native.existing_loop(), process.stdout is process.stdout)
        print(process.stdin.fd, process.stdout.fd, process.stderr.fd)
        print(process.stdin.is_tty, process.stdout.is_tty, process.stdout.columns)
        """
    assert outcome(source) == (0, b"None True\n0 1 2\nFalse False None\n", b"")


def test_a_terminal():
    source = """
        out = process.stdout
        print(process.stdin.is_tty, out.is_tty, process.stderr.is_tty, end=" ")
        out.write(f"{out.columns}x{out.rows}.")
        """
    with Terminal(command_for(source)) as terminal:
        assert (terminal.expect("."), terminal.status()) == ("True True True 200x30", 0)
