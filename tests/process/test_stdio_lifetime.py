"""Calls in any order neither crash the standard streams nor lose or reorder their output."""

import hashlib
import os
import subprocess

import pytest
from programs import ENVIRONMENT, outcome

RANDOM_CALLS = """
    import gc, hashlib, random
    from pynodeloop.stream import PassThrough
    choose, expected = random.Random(SEED).choice, hashlib.sha256()

    def write():
        chunk = bytes([choose(b"abcdef")]) * choose([0, 1, 5000, 70_000, 1_100_000])
        if process.stdout.writable:
            expected.update(chunk)
            process.stdout.write(chunk, choose([None, lambda: None]))

    def say():
        expected.update(b"said\\n")
        print("said", flush=choose([True, False]))

    def write_corked():
        process.stdout.cork(), write(), write(), process.stdout.uncork()

    def on_stdin(name, *args):
        return lambda: getattr(process.stdin, name)(*args)

    calls = [write, write, say, write_corked, gc.collect, lambda: process.stdout.end()]
    calls += [lambda: process.stdout.destroy(), process.active_handles]
    calls += [on_stdin(name) for name in ("pause", "resume", "read", "ref", "unref", "unpipe")]
    calls += [on_stdin(name, "readable", lambda: None) for name in ("once", "off")]
    calls += [lambda: process.stdin.pipe(PassThrough()), on_stdin("remove_all_listeners")]

    for _ in range(4):
        loop = node.get_loop()
        process.stdin.set_max_listeners(0)
        for _ in range(30):
            for _ in range(choose(range(4))):
                node.set_immediate(choose(calls))
            loop.step()
        loop.close()
    print(expected.hexdigest(), end="")
    """


@pytest.mark.parametrize("seed", range(3))
def test_random_calls(seed):
    source = RANDOM_CALLS.replace("SEED", str(seed))
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as feeder:
        status, output, errors = outcome(
            source, stdin=feeder.stdout, env=ENVIRONMENT | {"PYTHONMALLOC": "debug"}
        )
    assert (status, errors) == (0, b"")
    assert hashlib.sha256(output[:-64]).hexdigest().encode() == output[-64:]


@pytest.mark.parametrize("reason", ["ValueError()", "OSError()", "'no exception'"])
def test_the_programs_own_reason_to_destroy_stdout_does_not_stop_an_exit(reason):
    source = f"process.stdout.write('said'); process.stdout.destroy({reason}); process.exit(3)"
    assert outcome(source) == (3, b"said", b"")


def test_streams_leave_no_descriptor_and_no_object_behind():
    source = """
        import gc, weakref
        def use():
            process.stdin.resume()
            node.set_immediate(process.stdout.write, b"x" * 2_000_000)
            node.get_loop().step()
            streams = weakref.WeakSet([process.stdin, process.stdout])
            node.get_loop().close()
            node.get_loop()
            gc.collect()
            return len(streams), len(os.listdir("/proc/self/fd")), vars(sys.stdout.buffer.raw)
        print(use() == use(), use()[::2], file=sys.stderr)
        os._exit(0)
        """
    reader, writer = os.pipe()
    with open(reader, "rb") as silent, open(writer, "wb"):
        assert outcome(source, stdin=silent)[2] == b"True (0, {'name': '<stdout>'})\n"
