"""pipeline() with iterables and functions. tests/node_parity covers plain streams."""

import asyncio
import itertools

import pytest

import pynodeloop as node
from pynodeloop.stream import PassThrough, Readable, Transform, Writable, pipeline


def sink(received, kind=Writable):
    return kind(write=lambda chunk: received.append(chunk))


async def letters():
    yield "a"
    yield "b"


async def upper(chunks):
    async for chunk in chunks:
        yield chunk.upper()


async def join(chunks):
    return b"".join([chunk async for chunk in chunks])


def reports_of(*stages, **options):
    reports = []
    pipeline(*stages, callback=lambda *report: reports.append(report), **options)
    node.run()
    return reports


@pytest.mark.parametrize(
    "make_source",
    [lambda: ["a", "b"], lambda: "ab", lambda: iter("ab"), letters, lambda: letters],
)
def test_each_kind_of_stage(make_source):
    assert reports_of(make_source(), upper, upper, PassThrough(), join) == [(None, b"AB")]


def test_a_last_function_is_a_stage_or_the_callback():
    calls = []

    async def callback(error):
        calls.append(error)

    destination = sink([])
    assert pipeline("a", destination, lambda error: calls.append(error)) is destination
    pipeline("a", sink([]), callback)
    pipeline(["a", sink([])], lambda error: calls.append(error))
    pipeline("a", PassThrough(), join, callback)
    node.run()
    assert calls == [None] * 4
    assert node.run(pipeline("a", PassThrough(), join)) == b"a"
    assert node.run(pipeline("a", upper)) is None


@pytest.mark.parametrize("failing", range(5))
@pytest.mark.parametrize("ends_in_function", [False, True])
def test_an_error_anywhere_closes_every_stage_and_is_reported_once(failing, ends_in_function):
    error, closed, counts = KeyError(), set(), [itertools.count() for _ in range(5)]

    def check(stage, chunk):
        if stage == failing and next(counts[stage]) == 20:
            raise error
        return chunk

    def produce():
        try:
            while True:
                yield check(0, bytes(20_000))
        finally:
            closed.add(0)

    async def relay(chunks):
        try:
            async for chunk in chunks:
                yield check(2, chunk)
        finally:
            closed.add(await node.sleep(1, 2))

    async def consume(chunks):
        try:
            async for chunk in chunks:
                await node.sleep(1, check(4, chunk))
        finally:
            closed.add(4)

    def through(stage):
        transform = Transform(transform=lambda chunk: check(stage, chunk))
        return transform.on("close", lambda: closed.add(stage))

    last = Writable(write=lambda chunk: node.sleep(1, check(4, chunk)))
    last.on("close", lambda: closed.add(4))
    stages = [produce(), through(1), relay, through(3), consume if ends_in_function else last]
    assert reports_of(*stages) == [(error, None)]
    assert closed == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("middle", [[], [upper], [PassThrough], [upper, PassThrough, PassThrough]])
def test_a_function_may_stop_reading_early(middle):
    async def head(chunks):
        async for chunk in chunks:
            yield chunk
            return

    source, received = Readable.from_(itertools.repeat("A")), []
    middle = [stage() if stage is PassThrough else stage for stage in middle]
    assert reports_of(source, *middle, head, sink(received)) == [(None, None)]
    assert (received, source.closed) == ([b"A"], True)


def test_a_source_that_closes_under_a_function_is_an_error():
    middle = PassThrough()
    node.set_immediate(middle.destroy)
    [(error, _)] = reports_of(PassThrough(), middle, upper, sink([]))
    assert error.code == "ERR_STREAM_PREMATURE_CLOSE"


@pytest.mark.parametrize("middle", [[], [upper]])
def test_the_source_is_abandoned_and_not_waited_for(middle):
    class Request(PassThrough):
        def _abandon(self):
            self.resume()

    request = Request()
    request.write("a")
    [(error, _)] = reports_of(request, *middle, Writable(write=lambda: 1 / 0))
    assert isinstance(error, ZeroDivisionError)
    assert (request.readable_flowing, request.destroyed, request.event_names()) == (True, False, [])


def test_the_destination_is_destroyed_with_the_error():
    destination = sink([])
    [(error, _)] = reports_of((str(1 / n) for n in (1, 0)), destination)
    assert isinstance(error, ZeroDivisionError)
    assert destination.errored is error


class Console(Writable):
    _outlives_pipes = True


@pytest.mark.parametrize(("kind", "options"), [(Writable, {"end": False}), (Console, {})])
def test_a_destination_that_stays_open_is_left_as_it_was(kind, options):
    received = []
    destination = sink(received, kind)
    assert reports_of("a", destination, **options) == [(None, None)]
    [(error, _)] = reports_of(["b", None], destination, **options)
    assert isinstance(error, TypeError)
    assert (received, destination.writable, destination.event_names()) == ([b"a", b"b"], True, [])


@pytest.mark.parametrize("stop", ["end", "destroy"])
@pytest.mark.parametrize(
    ("beforehand", "code"),
    [(True, "ERR_STREAM_UNABLE_TO_PIPE"), (False, "ERR_STREAM_PREMATURE_CLOSE")],
)
def test_a_destination_that_stops_early_is_an_error(stop, beforehand, code):
    source, destination = PassThrough(), PassThrough()
    node.set_immediate(getattr(destination, stop))
    if beforehand:
        node.run()
    [(error, _)] = reports_of(source, destination)
    assert (error.code, source.closed) == (code, True)


@pytest.mark.parametrize("beforehand", [False, True])
def test_a_signal_closes_every_stage(beforehand):
    async def stall(chunks):
        await asyncio.Event().wait()

    controller, source = node.AbortController(), PassThrough()
    controller.abort() if beforehand else node.set_immediate(controller.abort)
    [(error, _)] = reports_of(source, upper, stall, signal=controller.signal)
    assert (type(error), source.closed) == (node.AbortError, True)


@pytest.mark.parametrize("stage", [join, lambda chunks: 1])
def test_a_middle_function_must_yield(stage):
    destination = sink([])
    [(error, _)] = reports_of("a", stage, destination)
    assert (type(error), destination.closed) == (TypeError, True)


def test_bad_stages_are_named():
    with pytest.raises(TypeError, match="a source and a destination"):
        pipeline(PassThrough())
    with pytest.raises(TypeError, match="stage 2 of the pipeline must be a Writable"):
        pipeline("a", Readable())
    with pytest.raises(TypeError, match="stage 1 of the pipeline must be a Readable"):
        pipeline(Writable(), Writable())


def test_an_error_that_the_callback_cannot_take_is_raised():
    pipeline([None], sink([]), lambda: None)
    with pytest.raises(TypeError, match="None"):
        node.run()
