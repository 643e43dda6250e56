"""Readable, Writable and Transform, where they are Python's own or differ from Node's."""

import asyncio
import gc
import itertools
import random
import sys
import threading
import tracemalloc
import weakref

import pytest

import pynodeloop as node
from pynodeloop import process
from pynodeloop.stream import (
    Duplex,
    PassThrough,
    Readable,
    Transform,
    Writable,
    finished,
    pipeline,
)


def source(**options):
    return Readable(read=lambda: None, **options)


def sink(received, **options):
    return Writable(write=lambda chunk: received.append(chunk), **options)


def outcome(stream):
    """Runs the loop, and returns the errors that the stream emitted."""
    errors = []
    stream.on("error", errors.append)
    node.run()
    return errors


def read_all(stream):
    chunks = []
    stream.on("data", chunks.append)
    node.run()
    return chunks


@pytest.mark.parametrize("encoding", ["utf8", "utf16le", "gb18030"])
@pytest.mark.parametrize("seed", range(5))
def test_characters_split_between_chunks_come_out_whole(encoding, seed):
    text = "añ€😀中" * 20
    data = text.encode({"utf16le": "utf-16le"}.get(encoding, encoding))
    cuts = [0, *sorted(random.Random(seed).sample(range(len(data)), 80)), len(data)]
    stream = source()
    stream.push(data[: cuts[1]])
    for start, end in itertools.pairwise(cuts[1:]):
        stream.set_encoding(encoding).push(data[start:end])
    stream.push(None)
    assert "".join(read_all(stream)) == text


def test_a_cut_off_character_is_replaced():
    stream = Readable.from_([b"a\xe2\x82"], object_mode=False, encoding="utf8")
    assert read_all(stream) == ["a", "\ufffd"]


def test_bytes_that_the_decoder_refuses_fail_the_stream():
    stream = source(encoding="utf-16")
    assert stream.push(b"ab") is False
    assert [isinstance(error, UnicodeError) for error in outcome(stream)] == [True]


def test_small_reads_and_unshift_keep_the_order():
    stream = source()
    stream.push("abcdef")
    stream.push("gh")
    assert stream.read(2) == b"ab"
    stream.unshift("XY")
    assert [stream.read(3), stream.read(9), stream.read(5)] == [b"XYc", None, b"defgh"]
    node.run()


def test_a_buffer_is_copied_when_it_is_written():
    received, data = [], bytearray(b"abc")
    stream = sink(received)
    stream.cork()
    stream.write(data)
    data[0] = 0
    stream.end()
    node.run()
    assert received == [b"abc"]


async def upper_later(chunk):
    await asyncio.sleep(0)
    return chunk.upper()


async def upper_with_done(chunk, encoding, done):
    await node.sleep(1)
    done(None, chunk.upper())


@pytest.mark.parametrize(
    "function",
    [
        lambda chunk, encoding, done: done(None, chunk.upper()),
        lambda chunk: chunk.decode().upper(),
        lambda chunk: node.sleep(1, chunk.upper()),
        lambda chunk: asyncio.ensure_future(upper_later(chunk)),
        upper_later,
        upper_with_done,
    ],
)
def test_each_way_to_be_done(function):
    received = []
    upper = Transform(transform=function, flush=lambda: "!")
    pipeline(["a", "b"], upper, sink(received))
    node.run()
    assert received == [b"A", b"B", b"!"]


def test_a_subclass_defines_the_operations():
    calls = []

    class Doubler(PassThrough):
        def _construct(self):
            calls.append("construct")

        def _transform(self, chunk):
            self.push(chunk)
            return chunk

        def _final(self):
            calls.append("final")

        def _flush(self):
            calls.append("flush")

        def _destroy(self, error):
            calls.append(error)

    assert read_all(Doubler().end("a")) == [b"a", b"a"]
    assert calls == ["construct", "final", "flush", None]


def test_writev_gets_a_tuple_of_chunks():
    batches = []
    stream = Writable(writev=lambda chunks: batches.append(chunks))
    stream.cork()
    stream.write("a")
    stream.end("b")
    node.run()
    assert batches == [(b"a", b"b")]


def raises():
    raise KeyError("mine")


async def raises_later():
    await node.sleep(1)
    raises()


@pytest.mark.parametrize("function", [raises, raises_later])
@pytest.mark.parametrize(
    ("kind", "operation"),
    [(Duplex, name) for name in ("construct", "read", "write", "final", "destroy")]
    + [(Transform, name) for name in ("transform", "final", "flush")],
)
def test_an_operations_exception_is_the_streams_error(kind, operation, function):
    working = {"transform": lambda: None}
    if kind is Duplex:
        working = {"read": lambda: stream.push(None), "write": lambda: None}
    stream = kind(**working | {operation: function})
    assert [type(error) for error in outcome(stream.resume().end("a"))] == [KeyError]
    assert stream.closed


@pytest.mark.parametrize("then", [raises, raises_later])
def test_an_exception_after_done_is_the_streams_error(then):
    stream = Writable(write=lambda chunk, encoding, done: done() or then())
    stream.write("a")
    assert [type(error) for error in outcome(stream)] == [KeyError]


def test_done_twice_is_an_error():
    stream = Writable(write=lambda chunk, encoding, done: done() or done())
    stream.write("a")
    assert [error.code for error in outcome(stream)] == ["ERR_MULTIPLE_CALLBACK"]


def test_a_missing_operation_is_named():
    assert "_write()" in str(*outcome(Writable().end("a")))


def test_an_error_that_nobody_hears_is_raised():
    Readable.from_("abc").pipe(Writable(write=raises))
    with pytest.raises(KeyError):
        node.run()


def test_a_write_to_a_closed_stream_is_not_silent():
    ended, destroyed, told = sink([]).end(), sink([]).destroy(), []
    node.run()
    with pytest.raises(RuntimeError, match="write after end"):
        ended.write("a")
    with pytest.raises(BrokenPipeError, match="write after destroy"):
        destroyed.write("a")
    assert ended.write("a", lambda error: told.append(error.code)) is False
    destroyed.end(lambda error: told.append(error.code))
    node.run()
    assert told == ["ERR_STREAM_WRITE_AFTER_END", "ERR_STREAM_DESTROYED"]


def test_nothing_is_written_after_a_write_has_failed():
    received = []
    stream = Writable(write=lambda chunk: received.append(chunk) or raises())
    stream.cork()
    stream.write("a")
    assert len(outcome(stream.end("b"))) == 1
    assert received == [b"a"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Readable(write=print), "no option 'write'"),
        (lambda: Transform(read=print), "no option 'read'"),
        (lambda: Writable(write=3), "write must be callable"),
        (lambda: Readable(high_water_mark=-1), "high_water_mark"),
        (lambda: Readable(encoding="nope"), "encoding"),
        (lambda: Readable(signal=1), "signal"),
        (lambda: Readable(print), "keywords"),
        (lambda: sink([]).write(None), "None"),
        (lambda: sink([]).write(1), "chunk"),
        (lambda: source().pipe(source()), "Writable"),
        (lambda: source().read(1 << 40), "1 GiB"),
        (lambda: Readable.from_(1), "iterable"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_drain_waits_for_room_and_fails_with_the_stream():
    async def main():
        stream = Writable(write=lambda: node.sleep(1), high_water_mark=1)
        assert stream.write("a") is False
        await stream.drain()
        assert stream.writable_length == 0
        stream.write("a")
        node.next_tick(stream.destroy)
        with pytest.raises(BrokenPipeError):
            await stream.drain()

    node.run(main())


@pytest.mark.parametrize("stop", ["destroy", "end"])
@pytest.mark.parametrize("shared", [False, True])
def test_only_an_unshared_source_closes_with_its_destination(stop, shared):
    stream = source()
    if shared:
        stream.pipe(sink([]))
    getattr(stream.pipe(sink([])), stop)()
    node.run()
    assert stream.closed is not shared


def test_a_closed_destination_takes_no_chunk():
    destination, stream = sink([]).destroy(), source().pause().on("data", id)
    node.run()
    stream.push("a")
    stream.pipe(destination)
    node.run()
    assert stream.read() == b"a"


def count_python_calls(chunk_count):
    events = []
    stream = Readable.from_(itertools.repeat(b"a", chunk_count))
    stream.pipe(PassThrough()).pipe(PassThrough()).on("data", (received := []).append)
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        node.run()
    finally:
        sys.setprofile(None)
    assert len(received) == chunk_count
    return events.count("call")


def test_no_python_runs_for_a_chunk_between_native_ends():
    assert count_python_calls(20_000) < count_python_calls(1) + 200


async def pass_on(chunks):
    async for chunk in chunks:
        yield chunk


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize("middle", [PassThrough, lambda: pass_on])
def test_memory_is_flat_on_a_long_pipeline(middle, slow):
    total = 0

    def write(chunk, encoding, done):
        nonlocal total
        total += len(chunk)
        node.set_immediate(done) if slow and total % 10_000 == 0 else done()

    chunks = (bytes(100) for _ in range(50_000))
    pipeline(chunks, middle(), Writable(write=write))
    tracemalloc.start()
    try:
        node.run()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert total == 5_000_000
    assert peak < 600_000


def test_streams_joined_by_pipes_are_collected():
    first = source()
    first.push("a")
    last = first.pipe(PassThrough()).pipe(Writable(write=lambda chunk, encoding, done: None))
    last.write("b", lambda first=first: None)
    node.run()
    references = [weakref.ref(first), weakref.ref(last)]
    del first, last
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_init_may_be_called_twice_or_never():
    class Forgetful(Writable):
        def __init__(self):
            self.received = []

        def _write(self, chunk):
            self.received.append(chunk)

    assert Forgetful().end("a").received == [b"a"]
    calls = []
    stream = sink([], construct=lambda: calls.append("construct"))
    node.run()
    stream.__init__(high_water_mark=1)
    stream.cork()
    stream.write("")
    with pytest.raises(ValueError, match="object mode"):
        stream.__init__(object_mode=True)
    node.run()
    assert calls == ["construct"]


CALLS = {
    "read": lambda stream: stream.read(),
    "read some": lambda stream: stream.read(2),
    "push": lambda stream: stream.push("abc"),
    "push the end": lambda stream: stream.push(None),
    "unshift": lambda stream: stream.unshift("u"),
    "write": lambda stream: stream.write("w", lambda: None),
    "end": lambda stream: stream.end("e", lambda: None),
    "cork": lambda stream: stream.cork(),
    "uncork": lambda stream: stream.uncork(),
    "drain": lambda stream: stream.drain(),
    "pause": lambda stream: stream.pause(),
    "resume": lambda stream: stream.resume(),
    "decode": lambda stream: stream.set_encoding("hex"),
    "pipe": lambda stream: stream.pipe(PassThrough(high_water_mark=1)),
    "unpipe": lambda stream: stream.unpipe(),
    "destroy": lambda stream: stream.destroy(),
    "fail": lambda stream: stream.destroy(KeyError()),
    "init": lambda stream: stream.__init__(high_water_mark=2),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_another_thread_and_a_closed_loop_are_refused(call, loop):
    stream, errors = PassThrough(), []

    def attempt():
        try:
            call(stream)
        except RuntimeError as error:
            errors.append(error)

    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()
    loop.close()
    attempt()
    assert len(errors) == 2


EVENTS = "data readable end pause resume drain prefinish finish error close pipe unpipe".split()  # noqa: SIM905


def meddle_with_a_chain(seed):
    """Every listener and operation may raise, or make any call on any stream."""
    chance = random.Random(seed)
    budget = iter(range(25))
    closes = []

    def meddle():
        if chance.random() < 0.5 and next(budget, None) is not None:
            if chance.random() < 0.15:
                raises()
            chance.choice([*CALLS.values(), lambda _: gc.collect(0)])(chance.choice(streams))

    def transform(chunk, encoding, done):
        meddle()
        chance.choice([done, lambda *args: node.next_tick(done, *args)])(None, chunk)

    streams = [
        Duplex(read=meddle, write=meddle, final=meddle, construct=meddle, destroy=meddle),
        Transform(transform=transform, flush=meddle, high_water_mark=2),
        Duplex(read=meddle, writev=meddle, high_water_mark=2),
    ]
    for stream in streams:
        stream.set_max_listeners(0).on("close", lambda stream=stream: closes.append(stream))
        for event in chance.sample(EVENTS, 6):
            stream.on(event, meddle)
    for before, after in itertools.pairwise(streams):
        node.next_tick(before.pipe, after)
    for _ in range(10):
        node.set_immediate(meddle)
    node.run()
    for stream in streams:
        node.next_tick(stream.destroy)
    node.run()
    assert sorted(map(id, closes)) == sorted(map(id, streams))
    assert all(stream.readable_length >= 0 and stream.writable_length >= 0 for stream in streams)
    return [weakref.ref(stream) for stream in streams]


@pytest.mark.usefixtures("short_collections")
def test_whatever_listeners_do_each_stream_closes_once_and_is_freed():
    surprises = set()
    process.on("uncaughtException", lambda error: surprises.add(type(error)))
    references = [reference for seed in range(500) for reference in meddle_with_a_chain(seed)]
    gc.collect()
    assert surprises <= {KeyError, TypeError, RuntimeError, BrokenPipeError}
    assert [reference for reference in references if reference()] == []


def test_a_chain_too_deep_for_the_stack_is_an_error():
    streams = [PassThrough().on("error", id) for _ in range(30_000)]
    for before, after in itertools.pairwise(streams):
        before.pipe(after)
    node.run()
    streams[0].write("a")
    node.run()
    assert any(isinstance(stream.errored, RecursionError) for stream in streams)


def test_with_ends_a_writable_and_abandons_a_readable():
    received = []
    with sink(received) as destination, source() as stream:
        destination.write("a")
    node.run()
    assert (received, destination.writable_finished, stream.closed) == ([b"a"], True, True)


def test_with_destroys_a_writable_on_an_exception():
    with pytest.raises(KeyError) as caught, sink([]) as stream:
        raises()
    node.run()
    assert (stream.errored, stream.writable_finished) == (caught.value, False)


def test_with_lets_a_piped_transform_run_out():
    received = []
    with Transform(transform=upper_later) as stream:
        stream.pipe(sink(received))
        stream.write("a")
        stream.write("b")
    node.run()
    assert received == [b"A", b"B"]


@pytest.mark.parametrize("kind", [Readable, Writable, Duplex, Transform])
def test_async_with_waits_for_the_close(kind):
    class Slow(kind):
        def _read(self):
            pass

        def _write(self):
            return node.sleep(1)

        def _transform(self):
            return node.sleep(1, bytes(100_000))

        def _destroy(self):
            return node.sleep(1)

    async def main():
        async with Slow() as stream:
            if kind is not Readable:
                stream.write("a")
                stream.write("b")
        assert stream.closed
        assert kind is Readable or stream.writable_finished

    node.run(main())


def test_async_with_raises_a_failed_write():
    async def main():
        async with Writable(write=raises_later) as stream:
            stream.write("a")

    with pytest.raises(KeyError):
        node.run(main())


def test_a_signal_destroys_the_stream():
    controller, closed = node.AbortController(), []
    stream = source(signal=controller.signal)
    controller.abort()
    source(signal=controller.signal, destroy=lambda error: closed.append(error)).on("error", id)
    assert [type(error) for error in outcome(stream) + closed] == [node.AbortError] * 2


def test_an_aborted_finished_leaves_the_stream_alone():
    async def main():
        stream = source()
        with pytest.raises(node.AbortError):
            await finished(stream, signal=node.AbortSignal.abort())
        assert (stream.destroyed, stream.event_names()) == (False, [])

    node.run(main())


def test_finished_removes_its_listeners_on_request():
    stream, calls = source(), []
    finished(stream, calls.append)()
    finished(stream, lambda error: calls.append(error.code), cleanup=True)
    stream.destroy()
    node.run()
    assert (calls, stream.event_names()) == (["ERR_STREAM_PREMATURE_CLOSE"], [])


def test_chunks_go_on_after_a_listener_raised():
    seen, errors = [], []
    process.on("uncaughtException", lambda error: errors.append(type(error)))
    source = Readable.from_([1, 0, 2])
    source.on("data", lambda number: seen.append(2 // number)).on("end", lambda: seen.append("end"))
    node.run()
    assert (seen, errors) == ([2, 1, "end"], [ZeroDivisionError])
