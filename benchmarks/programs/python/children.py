import functools

import on_loop
from round_trips import exchange

from pynodeloop import child_process, process


def spawn(count, done):
    def on_close(code):
        assert code == 0
        spawn(count - 1, done) if count > 1 else done()

    child_process.spawn("true").on("close", on_close)


@functools.cache
def echo():
    """One child serves every batch, so that its start falls in the warm-up."""
    return child_process.fork(__file__).unref()


def round_trip(count, done, size):
    child = echo()
    child.channel.ref()
    exchange(child, child.send, count, lambda: (child.channel.unref(), done()), size)


if process.send:
    process.on("message", lambda message: process.send(message))
else:
    on_loop.main(globals())
