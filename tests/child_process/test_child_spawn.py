"""spawn: events, options, pipes, signals, and living beside other ways to start a process."""

import asyncio
import contextvars
import json
import os
import random
import signal
import subprocess
import threading

import pytest

import pynodeloop as node
from pynodeloop import fs, net, process
from pynodeloop.child_process import exec_file, spawn
from pynodeloop.events import once

EVENTS = ("spawn", "error", "exit", "close")


def record(child):
    log = []
    for event in EVENTS:
        child.on(event, lambda *a, e=event: log.append([e, *(getattr(x, "code", x) for x in a)]))
    return log


def collect(stream):
    data = bytearray()
    stream.on("data", data.extend)
    return data


def output_of(*command, **options):
    data = collect(spawn(*command, **options).stdout)
    node.run()
    return data.decode()


@pytest.mark.parametrize(
    "command",
    [
        ["true"],
        ["sh", "-c", "echo x; exit 3"],
        ["sh", "-c", "kill -9 $$"],
        ["no-such"],
        ["/dev/null"],
    ],
)
def test_events_are_nodes(command, node_program):
    twin = f"""
        const [file, ...args] = {json.dumps(command)}, log = [];
        const child = require("child_process").spawn(file, args);
        for (const e of {json.dumps(EVENTS)})
            child.on(e, (...a) => log.push([e, ...a.map((x) => x?.code ?? x)]));
        process.on("exit", () =>
            console.log(JSON.stringify([log, child.exitCode, child.signalCode])));
    """
    child = spawn(command[0], command[1:])
    log = record(child)
    node.run()
    expected = json.loads(subprocess.check_output([node_program, "-e", twin]))
    assert [log, child.exit_code, child.signal_code] == expected


def test_a_missing_command_is_named_and_uncaught_without_a_listener():
    child = spawn("no-such-command", ["a"])
    child.stdin.write("ignored")
    assert (child.pid, child.kill()) == (None, False)
    with pytest.raises(FileNotFoundError, match="no-such-command") as caught:
        node.run()
    error = caught.value
    assert (error.code, error.syscall, error.spawnargs) == (
        "ENOENT",
        "spawn no-such-command",
        ["a"],
    )
    node.run()


def test_a_missing_directory_is_named_rather_than_the_command(tmp_path):
    errors = []
    spawn("true", cwd=tmp_path / "gone").on("error", errors.append)
    node.run()
    assert [(e.code, e.filename) for e in errors] == [("ENOENT", str(tmp_path / "gone"))]


def test_no_shell_is_used_unless_asked_for(tmp_path):
    assert output_of("echo", ["$HOME;", "*", 3]) == "$HOME; * 3\n"
    assert output_of("echo $((1 +", ["2))"], shell=True) == "3\n"
    (tmp_path / "text").write_text("echo no\n")
    (tmp_path / "text").chmod(0o755)
    with pytest.raises(OSError, match="Exec format error"):
        spawn(tmp_path / "text")
    node.run()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"command": ""}, "command"),
        ({"command": 5}, "command"),
        ({"args": "-l"}, "args"),
        ({"args": ["a\0"]}, r"args\[0\]"),
        ({"args": ["a", None]}, r"args\[1\]"),
        ({"env": ["A=1"]}, "env"),
        ({"env": {"A=": 1}}, "env"),
        ({"env": {"A": "\0"}}, "env"),
        ({"cwd": 1}, "cwd"),
        ({"uid": -1}, "uid"),
        ({"gid": "root"}, "gid"),
        ({"timeout": -1}, "timeout"),
        ({"kill_signal": "SIGNOPE"}, "SIGNOPE"),
        ({"signal": "SIGTERM"}, "AbortSignal"),
        ({"serialization": "xml"}, "serialization"),
        ({"stdio": "ipc"}, "stdio"),
        ({"stdio": ["pipe", "tube"]}, r"stdio\[1\]"),
        ({"stdio": ["pipe", 987]}, r"stdio\[1\]"),
        ({"stdio": ["ipc", "ipc"]}, "one 'ipc'"),
        ({"colour": 1}, "colour"),
    ],
)
def test_a_bad_argument_is_named_and_starts_nothing(options, named):
    with pytest.raises((TypeError, ValueError), match=named):
        spawn(**{"command": "true", **options})
    assert process.active_handles() == []


def test_cwd_env_and_argv0(tmp_path, monkeypatch):
    monkeypatch.setenv("INHERITED", "yes")
    assert output_of("pwd", cwd=tmp_path) == f"{tmp_path}\n"
    assert output_of("printenv", ["INHERITED"]) == "yes\n"
    assert output_of("env", env={"N": 1, "GONE": None, "P": tmp_path}) == f"N=1\nP={tmp_path}\n"
    assert output_of("env", env={}) == ""
    assert output_of("cat", ["/proc/self/cmdline"], argv0="other").startswith("other\0")


def test_the_childs_path_is_searched_past_what_cannot_run(tmp_path):
    for name, mode in ("a", 0o644), ("b", 0o755):
        (tmp_path / name).mkdir()
        (tmp_path / name / "tool").write_text(f"#!/bin/sh\necho {name}")
        (tmp_path / name / "tool").chmod(mode)
    assert output_of("tool", env={"PATH": f"/none:{tmp_path}/a:{tmp_path}/b"}) == "b\n"


def test_uid_and_gid():
    if os.geteuid() == 0:
        line = "id -u; id -G"
        assert output_of(line, shell=True, uid=65534, gid=65533, cwd="/") == "65534\n65533\n"
    else:
        with pytest.raises(PermissionError):
            spawn("true", uid=0)
        node.run()


def test_detached_leads_a_session():
    child = spawn("cat", detached=True)
    assert os.getsid(child.pid) == child.pid
    child.stdin.end()
    node.run()


@pytest.mark.linux_only
def test_the_child_has_default_signals_and_only_its_own_descriptors():
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    try:
        masks = output_of("grep", ["-E", "^Sig(Blk|Ign)", "/proc/self/status"]).split()[1::2]
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    assert [int(mask, 16) & (2**31 - 1) for mask in masks] == [0, 0]
    with open(os.devnull) as file:
        os.set_inheritable(file.fileno(), True)
        assert output_of("sh", ["-c", "ls /proc/$$/fd; true"]).split() == ["0", "1", "2"]


def test_much_data_passes_both_ways_through_true_pipes():
    data = random.Random(1).randbytes(5_000_000)
    child = spawn("sh", ["-c", "cat /dev/stdin > /dev/stdout"])
    echoed, order = collect(child.stdout), []
    child.stdout.on("close", lambda: order.append("stdout"))
    child.on("close", lambda: order.append("child"))
    assert child.stdin.write(data) is False
    child.stdin.end()
    node.run()
    assert (echoed, order) == (data, ["stdout", "child"])


@pytest.mark.parametrize("size", [0, 5, 70_000, 100_000])
def test_output_waits_for_a_reader_that_comes_after_the_close(size):
    async def main():
        child = spawn("head", ["-c", size, "/dev/zero"])
        assert await once(child, "close") == [0, None]
        assert process.active_handles() == []
        return b"".join([chunk async for chunk in child.stdout])

    assert node.run(main()) == bytes(size)


def test_a_slow_reader_holds_the_child_back_and_delays_the_close():
    async def main():
        child, total = spawn("head", ["-c", 3_000_000, "/dev/zero"]), 0
        log = record(child)
        async for chunk in child.stdout:
            assert ["close", 0, None] not in log
            assert len(chunk) < 500_000
            total += len(chunk)
            await node.sleep(1)
        return total, log

    total, log = node.run(main())
    assert (total, log[-1]) == (3_000_000, ["close", 0, None])


def test_close_waits_for_a_grandchild_that_holds_the_output():
    child = spawn("sh", ["-c", "(read x <&3; echo late $x) &"], stdio=["pipe"] * 4)
    data, seen = collect(child.stdout), []
    child.on("exit", lambda: child.stdio[3].write("word\n"))
    child.on("close", lambda: seen.append(bytes(data)))
    node.run()
    assert seen == [b"late word\n"]


def test_writing_to_a_child_that_closed_its_input_is_epipe():
    child, errors = spawn("sh", ["-c", "exec <&-; echo; exec sleep 60"]), []
    child.stdout.once("data", lambda: child.stdin.write("x"))
    child.stdin.on("error", lambda error: (errors.append(error.code), child.kill()))
    node.run()
    assert errors == ["EPIPE"]


def test_children_are_joined_as_in_a_shell_pipeline():
    source = spawn("yes")
    log = record(source)
    assert output_of("head", ["-n", 2], stdio=[source.stdout, "pipe", "ignore"]) == "y\ny\n"
    assert log[-1] == ["close", None, "SIGPIPE"]


def test_files_and_descriptors_as_stdio(tmp_path):
    async def main():
        stream = fs.create_write_stream(tmp_path / "err")
        with pytest.raises(ValueError, match=r"stdio\[2\]"):
            spawn("true", stdio=[None, None, stream])
        await once(stream, "open")
        with open(tmp_path / "out", "w") as out, open(__file__) as source:
            stdio = ["ignore", out, stream, None, source.fileno()]
            child = spawn("sh", ["-c", "cat; head -c 8 <&4; echo e >&2"], stdio=stdio)
        assert child.stdio == [None] * 5
        await once(child, "close")
        stream.end()

    node.run(main())
    assert [(tmp_path / name).read_text() for name in ("out", "err")] == ['"""spawn', "e\n"]


def test_a_connection_as_stdio():
    def serve(socket):
        spawn("tr", ["a-z", "A-Z"], stdio=[socket, socket, "ignore"]).on(
            "exit", lambda: socket.destroy()
        )

    async def main():
        async with net.create_server(serve).listen(0) as server:
            client = net.connect(server.address().port).end("shout")
            return b"".join([chunk async for chunk in client])

    assert node.run(main()) == b"SHOUT"


def test_inherited_output_follows_what_a_full_pipe_held_back(run_script):
    result = run_script(
        """
        import time
        import pynodeloop as node
        from pynodeloop import child_process, process
        def start():
            assert not process.stdout.write("a" * 8_000_000)
            child_process.spawn("echo", ["child"], stdio="inherit")
            time.sleep(0.1)  # the child's chance to overtake
        node.set_immediate(start)
    """
    )
    assert (result.stdout.find("child"), len(result.stdout)) == (8_000_000, 8_000_006)


def test_inherited_output_is_in_order_with_print_and_can_be_crossed(run_script):
    result = run_script(
        """
        from pynodeloop import child_process, process
        print("first")
        second = child_process.spawn("echo", ["second"], stdio="inherit")
        second.on("exit", lambda: child_process.spawn(
            "echo to-err; echo to-out >&2", shell=True, stdio=[0, process.stderr, 1]))
    """,
        env={**os.environ, "PYTHONUNBUFFERED": ""},
    )
    assert (result.stdout, result.stderr) == ("first\nsecond\nto-out\n", "to-err\n")


def test_kill():
    child = spawn("cat")
    assert (child.kill(0), child.killed) == (True, False)
    with pytest.raises(ValueError, match="unknown signal"):
        child.kill("TERM")
    assert (child.kill(signal.SIGINT), child.killed) == (True, True)
    node.run()
    assert (child.exit_code, child.signal_code, child.kill()) == (None, "SIGINT", False)


@pytest.mark.limit("child_process: a child's time")
def test_timeout_kills_and_does_not_outlast_the_child():
    slow, quick = spawn("cat", timeout=10, kill_signal="SIGKILL"), spawn("true", timeout=600_000)
    node.run()
    assert (slow.signal_code, quick.exit_code, quick.killed) == ("SIGKILL", 0, False)


@pytest.mark.parametrize("early", [True, False])
def test_abort(early):
    controller = node.AbortController()
    controller.abort() if early else node.set_immediate(controller.abort)
    log = record(spawn("cat", signal=controller.signal))
    node.run()
    ends = [[event, None, "SIGTERM"] for event in ("exit", "close")]
    assert log == [["spawn"], ["error", "ABORT_ERR"], *ends]


def test_leaving_a_with_block_ends_the_child():
    async def main():
        with spawn("cat") as first:
            async with spawn("cat") as second:
                pass
            assert (first.killed, second.signal_code) == (False, "SIGTERM")
        return first

    assert node.run(main()).signal_code == "SIGTERM"


def test_unref_and_active_handles():
    child = spawn("sleep", [60], stdio="ignore")
    assert [(h.kind, h.file) for h in process.active_handles()] == [("ChildProcess", __file__)]
    child.unref()
    node.run()
    assert child.ref().kill()
    node.run()
    assert child.signal_code == "SIGTERM"


def test_events_run_in_the_context_of_the_call():
    variable, seen = contextvars.ContextVar("variable"), []

    def start():
        variable.set("here")
        spawn("true").on("exit", lambda: seen.append(variable.get()))

    contextvars.copy_context().run(start)
    node.run()
    assert seen == ["here"]


def test_it_coexists_with_subprocess_and_asyncio():
    async def main():
        plain = subprocess.Popen(["sh", "-c", "exit 4"])
        theirs = await asyncio.create_subprocess_exec("sh", "-c", "exit 5")
        ours = [once(spawn("sh", ["-c", f"exit {code}"]), "exit") for code in range(20)]
        codes = [code for code, _ in await node.Promise.all(ours)]
        return codes, plain.wait(), await theirs.wait()

    assert node.run(main()) == (list(range(20)), 4, 5)
    assert signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL


def test_each_thread_has_its_own_children():
    ours, results = spawn("cat"), {}

    def work(name):
        with pytest.raises(RuntimeError, match="another thread"):
            ours.kill()
        results[name] = node.run(exec_file("echo", [name])).stdout

    threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    ours.stdin.end()
    node.run()
    assert results == {"a": "a\n", "b": "b\n", "c": "c\n"}


# Has the kernel refuse pidfd_open, whose number is the same on every architecture.
WITHOUT_PIDFD = """
import ctypes, struct
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 434), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
rules = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, word(1), word(0), word(0), word(0)) == 0
assert prctl(22, word(2), struct.pack("HP", len(steps), ctypes.addressof(rules))) == 0
"""

LIFETIMES = """
import os, time
import pynodeloop as node
from pynodeloop.child_process import spawn

def report(child):
    child.on("error", lambda error: print(error.code)).on("close", print)
    node.run()

descriptors = lambda: os.listdir("/proc/self/fd")
child = spawn("cat")
print(any("pidfd" in os.path.realpath(f"/proc/self/fd/{n}") for n in descriptors()))
child.kill()
report(child)
report(spawn("sh", ["-c", "exit 7"]))

child = spawn("true")
os.waitpid(child.pid, 0)
print(child.kill())
report(child)

child = spawn("sleep", [60])
node.get_loop().close()
os.kill(child.pid, 9)
while os.path.exists(f"/proc/{child.pid}"):
    time.sleep(0.001)
print(child.kill())
"""


@pytest.mark.parametrize("pidfd", [True, False])
@pytest.mark.linux_only
def test_no_zombie_and_no_signal_to_a_pid_that_was_given_up(run_script, pidfd):
    result = run_script(LIFETIMES if pidfd else WITHOUT_PIDFD + LIFETIMES, command=False)
    expected = [str(pidfd), "None SIGTERM", "7 None", "False", "ECHILD", "None None", "False"]
    assert (result.stdout.splitlines(), result.stderr) == (expected, "")


@pytest.mark.linux_only
def test_running_out_of_descriptors_at_any_step_is_an_error_and_no_leak(run_script):
    result = run_script(
        """
        import os, resource
        import pynodeloop as node
        from pynodeloop.child_process import exec_file, spawn

        node.run(exec_file("true"))
        spawn("true", stdio=["pipe"] * 3 + ["ipc"])
        node.run()
        before, outcomes = os.listdir("/proc/self/fd"), set()
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        for room in range(20):
            resource.setrlimit(resource.RLIMIT_NOFILE, (len(before) - 1 + room, hard))
            child = spawn("true", stdio=["pipe"] * 3 + ["ipc"])
            child.on("error", lambda error: outcomes.add(error.code))
            child.on("close", lambda code: outcomes.add(code))
            node.run()
        print(sorted(outcomes, key=str), os.listdir("/proc/self/fd") == before)
    """,
        command=False,
    )
    assert (result.stdout, result.stderr) == ("[-24, 0, 'EMFILE'] True\n", "")
