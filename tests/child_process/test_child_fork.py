"""fork and the message channel."""

import datetime
import json
import os
import random
import socket
import subprocess
import sys

import pytest

import pynodeloop as node
from pynodeloop import _native, process
from pynodeloop.child_process import fork, spawn
from pynodeloop.events import once

ECHO = 'process.on("message", process.send)'
LIMIT = 256 * 1024 * 1024


def messages_of(child):
    messages = []
    child.on("message", messages.append)
    return messages


def unread(stream):
    return b"".join(iter(stream.read, None))


def echoed(child, messages):
    received = messages_of(child)
    child.on("message", lambda: len(received) == len(messages) and child.disconnect())
    for message in messages:
        child.send(message)
    node.run()
    assert child.exit_code == 0
    return received


def test_events_arguments_and_a_child_without_listeners_ends(script):
    path = script("process.send([process.argv[1:], process.connected, sys.flags.optimize])")
    child, log = fork(path, ["-x", 1], exec_argv=["-O"]), []
    for event in "spawn", "message", "disconnect", "exit", "close":
        child.on(event, lambda *args, event=event: log.append((event, *args)))
    assert child.connected
    node.run()
    assert log[:2] == [("spawn",), ("message", [[str(path), "-x", "1"], True, 1])]
    assert sorted(log[2:4]) == [("disconnect",), ("exit", 0, None)]
    assert (log[4:], child.connected) == ([("close", 0, None)], False)


def test_a_message_arrives_as_the_json_module_would_carry_it(script):
    message = {1: (float("inf"), -0.0, 2**70), None: "é\ud800\0", 2.5: [float("-inf"), True]}
    assert echoed(fork(script(ECHO)), [message]) == [json.loads(json.dumps(message))]


@pytest.mark.parametrize("length", [1, 65, 200])
def test_a_circle_of_any_length_is_refused_as_the_json_module_would(script, length):
    ring = [[] for _ in range(length)]
    for place, link in enumerate(ring):
        link.append(ring[place - 1])
    child = fork(script(ECHO))
    with pytest.raises(ValueError, match="Circular reference"):
        child.send({"ring": ring[0]})
    assert echoed(child, ["next"]) == ["next"]


def test_without_a_channel():
    assert (process.send, process.disconnect, process.channel) == (None, None, None)
    assert process.connected is False
    with pytest.raises(RuntimeError, match="no message channel"):
        spawn("true").send(1)
    with pytest.raises(ValueError, match="'ipc'"):
        fork("child.py", stdio=["pipe"])
    node.run()


def test_a_missing_script_or_interpreter(tmp_path):
    child, errors = fork(tmp_path / "gone.py", silent=True), []
    fork("child.py", exec_path="no-such").on("error", lambda error: errors.append(error.code))
    node.run()
    assert (child.exit_code, errors) == (1, ["ENOENT"])
    assert b"gone.py" in unread(child.stderr)


def test_messages_of_every_size_arrive_whole_and_in_order(script):
    sizes = random.Random(2).choices([0, 1, 100, 70_000, 300_000], k=100)
    messages = [None, {"é\n": [1.5, True, "\ud800"]}, "x" * 20_000_000, *range(5000)]
    messages += ["y" * size for size in sizes]
    assert echoed(fork(script(ECHO)), messages) == messages


def test_advanced_serialization(script):
    messages = [b"\0\xff", {1, 2}, datetime.date(2020, 2, 29), {(1, 2): 3j}]
    assert echoed(fork(script(ECHO), serialization="advanced"), messages) == messages


def test_what_cannot_be_sent_is_raised_and_the_channel_goes_on(script):
    child = fork(script(ECHO))
    with pytest.raises(TypeError, match="bytes is not JSON serializable"):
        child.send(b"")
    with pytest.raises(ValueError, match=f"the limit is {LIMIT}"):
        child.channel._native.send(bytes(LIMIT + 1), False)
    assert echoed(child, [1]) == [1]


def test_a_message_that_cannot_be_decoded_is_an_error_and_the_next_arrives(script):
    path = script("class Local: ...\nprocess.send(Local())\nprocess.send(2)")
    child, errors = fork(path, serialization="advanced"), []
    messages = messages_of(child.on("error", errors.append))
    node.run()
    assert ([type(error) for error in errors], messages) == ([AttributeError], [2])


def test_messages_wait_for_a_listener_at_both_ends(script):
    path = script("""
        @process.once("disconnect")
        def later():
            process.remove_all_listeners()
            process.on("message", print)
        process.send("a"), process.send("b")
        print("sent", file=sys.stderr)
    """)

    async def main():
        child = fork(path, silent=True)
        child.send(1), child.send(2)
        await once(child.stderr, "data")
        assert await once(child, "message") == ["a"]
        child.disconnect()
        await once(child, "close")
        return unread(child.stdout), await once(child, "message")

    assert node.run(main()) == (b"1\n2\n", ["b"])


def test_a_listeners_error_loses_no_other_message(script):
    child = fork(script("for n in range(5): process.send(n)"))
    messages = messages_of(child)
    child.on("message", lambda n: 1 / (n % 2))
    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            node.run()
    node.run()
    assert messages == list(range(5))


def test_the_child_lives_while_it_listens(script):
    child = fork(script('process.once("message", lambda n: process.send(n + 1))\nprocess.send(0)'))
    messages = messages_of(child.once("message", lambda: child.send(1)))
    node.run()
    assert (messages, child.exit_code) == ([0, 2], 0)


def test_the_child_can_disconnect(script):
    path = script("""
        process.on("disconnect", lambda: print("gone", process.connected))
        process.send("x" * 1_000_000)
        process.disconnect()
    """)
    child = fork(path, silent=True)
    messages = messages_of(child)
    node.run()
    assert (messages, unread(child.stdout)) == (["x" * 1_000_000], b"gone False\n")


def test_both_ends_disconnect_with_a_backlog(script):
    child = fork(script('process.send("x" * 2_000_000)\nprocess.disconnect()'))
    child.send("y" * 2_000_000)
    child.disconnect()
    node.run()
    assert child.exit_code == 0


def test_a_closed_channel_gives_errors(script):
    child, errors = fork(script(ECHO)), []
    child.on("error", lambda error: errors.append(error.code))
    child.disconnect()
    child.disconnect()
    assert child.send(1) is child.send(1, lambda error: errors.append([error.code])) is False
    node.run()
    assert errors == ["ERR_IPC_DISCONNECTED", "ERR_IPC_CHANNEL_CLOSED", ["ERR_IPC_CHANNEL_CLOSED"]]


def test_back_pressure_and_callbacks(script):
    child, done = fork(script('process.on("message", lambda: None)')), []
    welcome = [child.send("x" * 50_000, lambda e, n=n: done.append((e, n))) for n in range(100)]
    assert (welcome[0], welcome[-1], done) == (True, False, [])
    child.disconnect()
    node.run()
    assert done == [(None, n) for n in range(100)]


def test_the_callback_hears_of_a_message_that_was_never_taken():
    child, errors = spawn("sleep", [60], stdio=["ignore"] * 3 + ["ipc"]), []
    child.send("x" * 2_000_000, errors.append)
    child.kill()
    node.run()
    assert [error.code for error in errors] == ["ERR_IPC_CHANNEL_CLOSED"]


def test_unheard_messages_hold_the_sender_back(script):
    path = script("""
        async def flood():
            for n in range(40):
                await node.promisify(process.send)("x" * 2**20)
                print(flush=True)
        node.spawn(flood())
    """)
    child = fork(path, silent=True)
    child.unref().stdout.unref(), child.stderr.unref()
    node.run()  # the channel alone keeps it alive, until that stops reading
    assert len(unread(child.stdout)) <= 17
    messages = messages_of(child.ref())
    child.stdout.ref().resume(), child.stderr.ref()
    node.run()
    assert len(messages) == 40


@pytest.mark.parametrize("ending", ["", "process.exit(0)", "1 / 0"])
def test_nothing_sent_is_lost_at_exit(script, ending):
    source = f"""
        for n in range(20_000): process.send(n)
        process.on("exit", lambda: process.send("last"))
        {ending}
    """
    messages = messages_of(fork(script(source), silent=True))
    node.run()
    assert messages == [*range(20_000), "last"]


@pytest.mark.parametrize("ending", ["process.exit()", "raise ValueError"])
def test_nothing_that_the_parent_sent_is_lost_at_its_exit(script, run_script, ending):
    path = script("""
        messages = []
        process.on("message", messages.append)
        process.on("disconnect", lambda: print(messages == [*range(50_000)]))
    """)
    result = run_script(f"""
        from pynodeloop import child_process, process
        child = child_process.fork({str(path)!r})
        for n in range(50_000): child.send(n)
        {ending}
    """)
    assert result.stdout == "True\n"


def test_two_ends_that_exit_with_a_backlog_do_not_wait_for_each_other(script, run_script):
    path = script("""
        process.send("x" * 4_000_000)
        process.exit()
    """)
    source = f"""
        from pynodeloop import child_process, process
        child_process.fork({str(path)!r}).send("x" * 4_000_000)
        process.exit()
    """
    result = run_script(source)
    assert result.returncode == 0
    assert result.stderr.count("messages were lost") < 2  # at least one of them got all out


def test_a_value_that_was_refused_can_be_sent_once_it_is_mended(script):
    child, value = fork(script(ECHO)), [[]]
    for bad, kind in (value, ValueError), (object(), TypeError):
        value[0].append(bad)
        with pytest.raises(kind, match=r"Circular|not JSON serializable"):
            child.send(value)
        value[0].clear()
    assert echoed(child, [value, "é"]) == [[[]], "é"]


def test_nothing_is_imported_from_the_childs_directory(script, tmp_path):
    directory = tmp_path / "data"
    directory.mkdir()
    (directory / "asyncio.py").write_text("raise SystemExit(7)")
    child = fork(script("process.send(sys.path[0])"), cwd=directory)
    messages = messages_of(child)
    node.run()
    assert (child.exit_code, messages) == (0, [str(tmp_path.resolve())])


def test_a_failed_write_keeps_what_the_child_sent(script):
    child, errors = fork(script('process.send("result")')), []
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    child.send("too late", errors.append)
    messages = messages_of(child)
    node.run()
    assert ([error.code for error in errors], messages) == (["EPIPE"], ["result"])


@pytest.mark.linux_only
def test_grandchildren_do_not_inherit_the_channel(script):
    path = script("""
        import subprocess
        look = "ls /proc/$$/fd; printenv PYNODELOOP_CHANNEL"
        output = subprocess.run(look, shell=True, close_fds=False, stdout=-1, text=True).stdout
        if os.fork() == 0:
            os._exit(process.connected)
        process.send([output.split(), os.wait()[1]])
    """)
    messages = messages_of(fork(path))
    node.run()
    assert messages == [[["0", "1", "2"], 0]]


def test_the_variable_without_its_descriptor_is_ignored(run_script):
    source = "from pynodeloop import process; print(process.send)"
    assert run_script(source, env={"PYNODELOOP_CHANNEL": "1:1:json"}).stdout == "None\n"


def test_spawn_with_ipc_and_plain_python(script):
    path = script(ECHO + "\nnode.run()")
    child = spawn(sys.executable, [path], stdio=["ignore", "inherit", "inherit", None, "ipc"])
    assert echoed(child, ["hello"]) == ["hello"]


def test_the_child_hears_of_its_parents_death(run_script, script):
    script('process.on("disconnect", lambda: print("orphan"))\nprocess.send("up")')
    result = run_script("""
        import os
        from pynodeloop.child_process import fork
        fork("child.py").on("message", lambda: os.kill(os.getpid(), 9))
    """)
    assert (result.returncode, result.stdout) == (-9, "orphan\n")


def test_internal_messages_pass_those_that_wait(script):
    child = fork(script("process.send(1)\nprocess.channel._send(2, internal=True)"))
    assert node.run(once(child, "internalMessage")) == [2]
    assert node.run(once(child, "message")) == [1]


@pytest.mark.parametrize(
    ("written", "codes"),
    [
        ("hello", ["EPROTO"]),
        (r"\370\020\0\0\1", ["EMSGSIZE"]),
        (r"\370\0\0\0\011cut", []),
        (r"\372\0\0\0\2a\351", ["EPROTO"]),  # text that is not ASCII
    ],
)
def test_input_that_is_no_message_closes_the_channel(written, codes):
    line = rf"printf '\370\0\0\0\0017{written}' >&3"
    child, errors = spawn(line, shell=True, stdio=["ignore"] * 3 + ["ipc"]), []
    messages = messages_of(child.on("error", lambda error: errors.append(error.code)))
    node.run()
    assert (messages, errors, child.connected) == ([7], codes, False)


def test_frames_may_be_split_anywhere(loop):
    payloads, frames = [b"", b"a", bytes(300), b""], []
    ours, theirs = socket.socketpair()
    with ours, theirs:
        _native.Channel(ours.fileno(), lambda data: frames.append(data), print, lambda _: None)
        for byte in b"".join(b"\xf8" + len(data).to_bytes(4) + data for data in payloads):
            theirs.send(bytes([byte]))
            loop.step(wait=True)
    node.run()
    assert frames == payloads


def test_children_and_workers_have_the_interpreters_flags(tmp_path):
    script = tmp_path / "flags.py"
    script.write_text("""
import sys
import pynodeloop as node
from pynodeloop import child_process, events, worker_threads

def show():
    print(__debug__, sys.get_int_max_str_digits(), "ignore:x" in sys.warnoptions, flush=True)

async def main():
    await events.once(worker_threads.Worker(show), "exit")
    await events.once(child_process.fork(__file__, ["child"]), "close")
    await events.once(child_process.fork(__file__, ["child"], exec_argv=[]), "close")

show() if sys.argv[1:] else node.run(main())
""")
    flags = ["-O", "-X", "int_max_str_digits=999", "-W", "ignore:x"]
    shown = subprocess.check_output([sys.executable, *flags, script], text=True).splitlines()
    assert shown == ["False 999 True", "False 999 True", "True 4300 False"]
