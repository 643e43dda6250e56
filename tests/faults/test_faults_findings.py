"""What the sweeps found, where a sample of them could miss it."""

import asyncio
import errno
import gc
import os
import socket

import pytest
from fault_trial import Shortage

import pynodeloop as node
from pynodeloop import readline, stream


def test_a_loop_that_cannot_be_made_keeps_no_descriptor():
    node.Loop().close()  # libuv keeps a pipe from its first loop on
    gc.collect()
    before, failures = os.listdir("/proc/self/fd"), []
    for room in range(8):
        with Shortage().begin(room), pytest.raises(OSError, match="Too many open") as failure:
            node.Loop()
        failures.append(failure)  # its traceback holds what there is of the loop
        assert os.listdir("/proc/self/fd") == before


@pytest.mark.parametrize("method", ["_add_reader", "_add_writer"])
def test_a_transport_that_cannot_be_watched_is_lost_with_the_cause(loop, monkeypatch, method):
    refusal, lost = OSError(errno.ENOSPC, "no more watches"), loop.create_future()

    def refuse(*_):
        raise refusal

    class Sender(asyncio.Protocol):
        connection_lost = staticmethod(lost.set_result)

        def connection_made(self, transport):
            transport.write(bytes(2**23))

    monkeypatch.setattr(type(loop), method, refuse)
    loop.set_exception_handler(lambda *_: None)
    ours, theirs = socket.socketpair()
    with theirs:
        loop.run_until_complete(loop.create_connection(Sender, sock=ours))
        assert loop.run_until_complete(lost) is refusal


def test_lines_that_cannot_be_held_are_an_error_and_no_early_end(monkeypatch):
    def refuse(_self, _chunk):
        raise MemoryError

    async def read():
        return [line async for line in readline.create_interface(stream.PassThrough().end("a\n"))]

    monkeypatch.setattr(readline.Interface, "_feed", refuse)
    with pytest.raises(MemoryError):
        node.run(read())


@pytest.mark.parametrize("room", [1, 2, 3])
def test_the_first_loop_of_a_process_does_not_abort_for_descriptors(run_script, room):
    result = run_script(
        f"""
        import os, resource
        import pynodeloop as node

        os.close(lowest := os.dup(0))
        resource.setrlimit(resource.RLIMIT_NOFILE, (lowest + {room}, lowest + {room}))
        try:
            node.Loop()
        except OSError as error:
            print(error.code)
        """,
        command=False,
    )
    assert (result.returncode, result.stdout) == (0, "EMFILE\n")
