"""Signals as events of `process`."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from programs import PATIENCE, outcome, started

import pynodeloop as node
from pynodeloop import process


@pytest.fixture
def earlier():
    """The calls of a handler that was there first."""
    calls = []
    original = signal.signal(signal.SIGUSR1, lambda *_: calls.append("earlier"))
    yield calls
    process.remove_all_listeners()
    signal.signal(signal.SIGUSR1, original)


def send_and_run():
    process.kill(process.pid, "SIGUSR1")
    node.run()


def test_a_listener_runs_from_the_loop_with_the_name_and_number(earlier):
    heard = []
    process.on("SIGUSR1", lambda *args: heard.append(args))
    process.kill(process.pid, "SIGUSR1")
    assert heard == []
    node.run()
    assert (heard, earlier) == ([("SIGUSR1", signal.SIGUSR1)], [])


def test_the_earlier_handler_returns_with_the_last_listener(earlier):
    def stay():
        earlier.append("stay")

    process.once("SIGUSR1", lambda: earlier.append("once"))
    process.on("SIGUSR1", stay)
    send_and_run()
    send_and_run()
    process.off("SIGUSR1", stay)
    send_and_run()
    assert earlier == ["once", "stay", "stay", "earlier"]


def test_signals_still_work_after_all_listeners_were_removed(earlier):
    process.on("SIGUSR1", pytest.fail)
    process.remove_all_listeners()
    send_and_run()
    process.on("SIGUSR1", lambda name: earlier.append(name))
    send_and_run()
    assert earlier == ["earlier", "SIGUSR1"]


def test_a_listeners_error_is_uncaught(earlier):
    process.on("SIGUSR1", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        send_and_run()


@pytest.mark.parametrize("adding", [(0, 1), (1, 0)])
@pytest.mark.parametrize("first_removed", [0, 1])
def test_beside_asyncios_handlers(earlier, adding, first_removed):
    async def main():
        loop, heard = asyncio.get_running_loop(), asyncio.Queue()
        adders = [
            lambda: process.on("SIGUSR1", lambda: heard.put_nowait(0)),
            lambda: loop.add_signal_handler(signal.SIGUSR1, heard.put_nowait, 1),
        ]
        removers = [
            lambda: process.remove_all_listeners("SIGUSR1"),
            lambda: loop.remove_signal_handler(signal.SIGUSR1),
        ]
        for index in adding:
            adders[index]()
        signal.raise_signal(signal.SIGUSR1)
        assert {await heard.get(), await heard.get()} == {0, 1}
        removers[first_removed]()
        signal.raise_signal(signal.SIGUSR1)
        assert await heard.get() == 1 - first_removed
        removers[1 - first_removed]()
        assert heard.empty()
        assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL  # as asyncio leaves it

    node.run(asyncio.wait_for(main(), PATIENCE))


@pytest.mark.parametrize("name", ["SIGKILL", "SIGSTOP"])
def test_some_cannot_be_caught(name):
    with pytest.raises(OSError, match=f"{name} cannot be caught") as raised:
        process.on(name, print)
    assert (raised.value.code, process.listener_count(name)) == ("EINVAL", 0)


def test_only_the_main_thread_can_listen():
    with ThreadPoolExecutor() as pool, pytest.raises(RuntimeError, match="only the main thread"):
        pool.submit(process.on, "SIGUSR1", print).result()


def test_a_listener_does_not_keep_the_loop_alive():
    assert outcome("process.on('SIGINT', print)") == (0, b"", b"")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("waiting", ["", "node.run(asyncio.sleep(600))"])
def test_a_signal_wakes_the_loop_and_the_next_one_is_fatal(name, waiting):
    source = f"""
        process.once("{name}", lambda name: print(name, flush=True))
        node.set_timeout(int, 600_000)
        node.set_immediate(lambda: print("ready", flush=True))
        {waiting}
        """
    number = signal.Signals[name]
    with started(source) as child:
        assert child.stdout.readline() == b"ready\n"
        child.send_signal(number)
        assert child.stdout.readline() == f"{name}\n".encode()
        child.send_signal(number)
        assert (child.wait(PATIENCE), child.stderr.read()) == (-number, b"")
