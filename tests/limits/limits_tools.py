"""Checks of both sides of a limit."""

import contextlib
import fcntl
import inspect
import struct
import termios
import time

from holdings import find_socket
from on_the_loop import turns, until


async def check_deadline(clock, milliseconds, has_passed):
    """On the fake clock. `has_passed` may be async."""
    for step, expected in [(milliseconds - 1, False), (2, True)]:
        await turns()
        await clock.tick(step)
        await turns()
        verdict = has_passed()
        assert bool(await verdict if inspect.isawaitable(verdict) else verdict) == expected


@contextlib.contextmanager
def taking_at_least(milliseconds):
    """The inside of a deadline in real time. A loaded machine can only make it later."""
    start = time.monotonic()
    yield
    assert time.monotonic() - start >= milliseconds / 1000


def _queued(descriptor, request):
    return struct.unpack("i", fcntl.ioctl(descriptor, request, bytes(4)))[0]


def unread_of(client):
    """How much of what it has sent the other end, in this process, has yet to read."""
    unsent = _queued(client.socket, 0x894B)  # SIOCOUTQNSD
    with find_socket(lambda each: each.getpeername() == client.socket.getsockname()) as other:
        return unsent + _queued(other, termios.FIONREAD)


async def check_pause(client, inside, last, more=b"x"):
    """Reading goes on after `inside`, and stops after `last`."""
    for data in (inside, last):
        await client.send(data)
        await turns()
        await until(lambda: unread_of(client) == 0)
    await turns()
    await client.send(more)
    await until(lambda: unread_of(client) > 0)
    await turns()
    assert unread_of(client) == len(more)
