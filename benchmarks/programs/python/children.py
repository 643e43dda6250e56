import functools

import on_loop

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
    child, text = echo(), "x" * int(size)

    def on_message(message):
        nonlocal count
        assert message["id"] == count
        assert len(message["text"]) == len(text)
        count -= 1
        if count:
            child.send({"id": count, "text": text})
        else:
            child.off("message", on_message).channel.unref()
            done()

    child.on("message", on_message).channel.ref()
    child.send({"id": count, "text": text})


if process.send:
    process.on("message", lambda message: process.send(message))
else:
    on_loop.main(globals())
