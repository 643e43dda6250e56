"""Worker and parent_port, as a process and as a thread."""

import dataclasses
import os
import sys
import threading
import time

import pytest
from waiting import wait_until_gone

import pynodeloop as node
from pynodeloop import process, worker_threads
from pynodeloop.events import once
from pynodeloop.worker_threads import DataCloneError, Worker, WorkerError, _payload, parent_port


def echo():
    port = worker_threads.parent_port
    port.on("message", lambda value: port.close() if value is None else port.post_message(value))


def say(value):
    parent_port.post_message(value)


def say_hello():
    say("hello")


def messages(events):
    return [event[1] for event in events if event[0] == "message"]


def test_the_main_program_is_no_worker():
    facts = [getattr(worker_threads, name) for name in ("parent_port", "worker_data", "thread_id")]
    assert worker_threads.is_main_thread
    assert facts == [None, None, 0]


def test_a_worker_is_a_process_exactly_where_there_is_a_gil(story):
    [pid] = messages(story(Worker(lambda: parent_port.post_message(os.getpid()))))
    assert (pid != os.getpid()) == getattr(sys, "_is_gil_enabled", lambda: True)()


def test_a_function_gets_a_copy_of_its_data_and_of_what_it_captures(host, story):
    captured, data = [1], {"items": [2]}

    async def work():
        captured.append(0)
        worker_threads.worker_data["items"].append(0)
        await node.sleep(1)
        facts = worker_threads.is_main_thread, worker_threads.thread_id
        parent_port.post_message((captured, worker_threads.worker_data, *facts))

    worker = Worker(work, worker_data=data)
    expected = [1, 0], {"items": [2, 0]}, False, worker.thread_id
    assert story(worker) == [("online",), ("message", expected), ("exit", 0)]
    assert (captured, data, worker.thread_id) == ([1], {"items": [2]}, -1)


def test_a_modules_functions_see_the_port_that_it_imported_by_name(host, story):
    assert messages(story(Worker(say_hello))) == ["hello"]
    assert parent_port is None


def test_a_script_has_arguments_neighbours_and_top_level_await(host, story, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / f"neighbour_of_{host}.py").write_text("value = 7")
    script = tmp_path / "job.py"
    script.write_bytes(
        b"\xef\xbb\xbfimport pynodeloop as node, neighbour_of_%s as neighbour\r\n"
        b"from pynodeloop.worker_threads import parent_port, worker_data\r\n"
        b"await node.sleep(1)\r\n"
        b"parent_port.post_message([__name__, neighbour.value, worker_data, node.process.argv[1:]])"
        % host.encode()
    )
    before = list(process.argv)
    events = story(Worker(script, worker_data=8, argv=["a", 1]))
    assert messages(events) == [["__main__", 7, 8, [str(script), "a", "1"]]]
    assert process.argv == before


def test_a_missing_script_and_a_syntax_error_are_error_events(host, story, tmp_path):
    (_, (_, missing), end) = story(Worker(tmp_path / "absent.py"))
    assert (type(missing), missing.filename) == (FileNotFoundError, str(tmp_path / "absent.py"))
    assert end == ("exit", 1)
    (_, (_, mistake), _) = story(Worker("\n1 +", eval=True))
    assert (type(mistake), mistake.lineno) == (SyntaxError, 2)


def test_large_values_keep_their_types_and_what_they_share(host, story):
    class Text(str):
        pass

    def echo_once():
        parent_port.once("message", parent_port.post_message)

    text, data = "ab" * 2_000_000, os.urandom(100_000)
    sent = [text, {"again": text, data: data}, text[1:], Text(text), text + "é"]
    worker = Worker(echo_once)
    worker.post_message(sent)
    [copy] = messages(story(worker))
    assert copy == sent
    assert list(map(type, copy)) == list(map(type, sent))
    assert copy[0] is copy[1]["again"]


def test_messages_keep_their_order_types_and_size(host, story, monkeypatch):
    monkeypatch.setattr(_payload, "_LARGEST_PART", 1_000_000)

    @dataclasses.dataclass
    class Point:
        x: int

    method = Point.__eq__
    sent = [
        *range(2000),
        os.urandom(3_500_000),
        ["é" * 900_000, bytearray(b"ab" * 300_000)],
        list(range(500_000)),
        {1: {2.5}},
        Point(1),
        "é",
        b"",
    ]
    worker = Worker(echo)
    for value in *sent, None:
        worker.post_message(value)
    assert messages(story(worker)) == sent
    assert Point.__eq__ is method


def test_messages_wait_for_a_listener(host):
    async def main():
        worker = Worker(lambda: [parent_port.post_message(n) for n in range(2)])
        await once(worker, "exit")
        return await once(worker, "message"), await once(worker, "message")

    assert node.run(main()) == ([0], [1])


def test_a_worker_that_never_yields_is_heard_and_can_be_terminated(host):
    def work():
        parent_port.post_message(bytes(5_000_000))
        for number in range(2000):
            parent_port.post_message(number)
        while True:
            pass

    async def main():
        worker = Worker(work)
        await node.Promise(lambda done: worker.on("message", lambda m: m == 1999 and done()))
        return await worker.terminate(), await worker.terminate()

    assert node.run(main()) == (1, 1)


@pytest.mark.parametrize("when", ["at once", "idle", "asleep", "swallowing"])
def test_terminate(host, story, when):
    def swallow():
        try:
            parent_port.post_message(0)
            while True:
                pass
        except BaseException:
            while True:
                pass

    work = {"asleep": lambda: (parent_port.post_message(0), time.sleep(2)), "swallowing": swallow}
    worker = Worker(work.get(when, echo))
    if when == "at once":
        worker.terminate()
    worker.on("message", lambda: worker.terminate()).post_message(0)
    events = story(worker)
    assert events[-1] == ("exit", 1)
    assert "error" not in [event[0] for event in events]
    worker.post_message("too late")
    if when != "asleep":
        assert worker._host.id not in [thread.native_id for thread in threading.enumerate()]
    wait_until_gone(worker._host.id)  # a thread that sleeps ends only when it wakes


def test_an_uncaught_error_arrives_with_its_traceback_and_not_at_our_listeners(host, story):
    def fail_later():
        raise KeyError("lost")

    ours = []
    process.on("uncaughtException", ours.append)
    (_, (_, error), end) = story(Worker(lambda: node.set_timeout(fail_later, 1)))
    assert (type(error), error.args, end, ours) == (KeyError, ("lost",), ("exit", 1), [])
    assert isinstance(error.__cause__, WorkerError)
    assert 'in fail_later\n    raise KeyError("lost")' in str(error.__cause__)


def test_an_error_that_nobody_hears_is_uncaught_in_the_parent(host):
    Worker(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        node.run()
    node.run()


def test_process_events_and_exit_are_the_workers_own(host, story):
    def work():
        process.on("uncaughtException", lambda error: parent_port.post_message(str(error)))
        process.on("exit", parent_port.post_message)
        node.set_immediate(lambda: 1 / 0)
        node.set_immediate(process.exit, 7)
        node.set_interval(id, 1000, None)

    assert story(Worker(work))[1:] == [("message", "division by zero"), ("message", 7), ("exit", 7)]
    assert story(Worker(lambda: setattr(process, "exit_code", 3)))[-1] == ("exit", 3)
    assert story(Worker(lambda: sys.exit(4)))[-1] == ("exit", 4)
    assert (process.exit_code, process.listener_count("exit")) == (None, 0)


def test_an_unreferenced_worker_lets_the_loop_end(host):
    worker = Worker(echo).unref()
    node.run()
    assert worker.thread_id > 0
    assert node.run(worker.terminate()) == 1


def test_a_workers_worker_ends_with_it(host):
    def inner():
        parent_port.post_message(worker_threads.thread_id)
        while True:
            pass

    async def main():
        outer = Worker(lambda: Worker(inner).on("message", parent_port.post_message))
        async with outer:
            [task] = await once(outer, "message")
        return task

    wait_until_gone(node.run(main()))


def test_prints_go_to_whatever_has_replaced_stdout(host, capsys):
    Worker(lambda: (print("é out"), print("err", file=sys.stderr)))
    node.run()
    assert tuple(capsys.readouterr()) == ("é out\n", "err\n")


def test_what_cannot_travel_is_refused_at_the_call(host):
    lock = threading.Lock()

    def guarded():
        with lock:
            pass

    with pytest.raises(DataCloneError, match=r"function cannot be copied: guarded\(\) uses 'lock'"):
        Worker(guarded)
    with pytest.raises(DataCloneError, match="worker_data cannot be copied: the key 'guard'"):
        Worker(echo, worker_data={"guard": lock})
    with pytest.raises(TypeError, match="target must be a function or the path"):
        Worker(3)
    with Worker(echo) as worker, pytest.raises(DataCloneError, match="the message"):
        worker.post_message(lock)
    node.run()
