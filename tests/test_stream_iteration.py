"""`async for` over a stream, and streams made of iterables."""

import asyncio
import gc
import signal
import weakref

import pytest

import pynodeloop as node
from pynodeloop.events import once
from pynodeloop.stream import Duplex, PassThrough, Readable, finished


def plain(items, log):
    try:
        for item in items:
            yield item() if callable(item) else item
    finally:
        log.append("closed")


async def asynchronous(items, log):
    try:
        for item in items:
            await asyncio.sleep(0)
            yield item() if callable(item) else item
    finally:
        await node.sleep(1)
        log.append("closed")


either_generator = pytest.mark.parametrize("generator", [plain, asynchronous])


async def gather(stream):
    return [chunk async for chunk in stream]


@either_generator
def test_every_item_comes_through(generator):
    items = [0, "", b"", False, [], *range(100)]
    assert node.run(gather(Readable.from_(generator(items, [])))) == items


@pytest.mark.parametrize("whole", ["text", b"bytes", bytearray(b"array")])
def test_text_or_bytes_are_one_chunk(whole):
    assert node.run(gather(Readable.from_(whole))) == [whole]


@either_generator
@pytest.mark.parametrize(("item", "error"), [(None, TypeError), (lambda: 1 / 0, ZeroDivisionError)])
def test_a_bad_item_is_raised_by_the_loop_that_reads(generator, item, error):
    log = []
    with pytest.raises(error):
        node.run(gather(Readable.from_(generator([1, item], log))))
    assert log == ["closed"]


@either_generator
@pytest.mark.parametrize("raising", [False, True])
def test_leaving_early_closes_the_stream_and_its_generator(generator, raising):
    async def take_one(stream):
        async for _ in stream:
            if raising:
                raise KeyError
            break

    async def main():
        log = []
        stream = Readable.from_(generator(range(100), log))
        closed = once(stream, "close").then(lambda: list(log))
        await node.spawn(take_one(stream)).catch(lambda: None)
        assert stream.destroyed
        assert await closed == ["closed"]

    node.run(main())


@either_generator
def test_a_generator_may_destroy_its_own_stream(generator):
    log = []
    stream = Readable.from_(generator([1, lambda: stream.destroy(), 3], log))
    stream.on("data", log.append).on("close", lambda: log.append("close"))
    node.run()
    assert log == [1, "closed", "close"]


def test_destroy_interrupts_a_generator_that_waits():
    log = []

    async def endless():
        try:
            node.set_immediate(stream.destroy)
            yield await asyncio.Event().wait()
        finally:
            log.append(await node.sleep(1, "closed"))

    stream = Readable.from_(endless()).resume().on("close", lambda: log.append("close"))
    node.run()
    assert log == ["closed", "close"]


def test_an_async_generator_runs_in_one_task():
    async def tasks():
        for _ in range(5):
            yield asyncio.current_task()

    assert len(set(node.run(gather(Readable.from_(tasks()))))) == 1


def test_a_half_read_generator_holds_nothing_up(caplog):
    log = []
    stream = Readable.from_(asynchronous(range(100), log))
    stream.read()
    node.run()
    assert stream.readable_length == 1
    reference = weakref.ref(stream)
    del stream
    gc.collect()
    node.run()
    assert (reference(), log, caplog.text) == (None, ["closed"], "")


def test_ctrl_c_stops_an_endless_native_flow(run_script):
    result = run_script("""
        import itertools, signal
        from pynodeloop.stream import Readable
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        stream = Readable.from_(itertools.count()).resume()
        stream.on("resume", lambda: signal.setitimer(signal.ITIMER_REAL, 0.01))
    """)
    assert result.returncode in (-signal.SIGINT, 128 + signal.SIGINT)


def test_leaving_early_asks_the_stream_to_abandon():
    class Request(PassThrough):
        def _abandon(self):
            self.resume()

    async def main():
        stream = Request()
        stream.write("a")
        async for _ in stream:
            break
        assert (stream.destroyed, stream.event_names()) == (False, [])
        await finished(stream.end("b"))

    node.run(main())


def test_an_iterator_can_leave_the_stream_open():
    async def main():
        stream = Readable.from_(range(4))
        assert await anext(stream.iterator(destroy_on_return=False)) == 0
        return await gather(stream)

    assert node.run(main()) == [1, 2, 3]


def test_a_finaliser_may_close_an_iterator_that_is_starting_to_wait(finalise_at):
    async def main():
        for allocation in range(1, 10):
            chunks = aiter(PassThrough())
            node.set_immediate(gc.collect, 0)
            step = anext(chunks)
            with pytest.raises(StopAsyncIteration):  # noqa: PT012
                finalise_at(allocation, chunks.aclose)
                await step

    node.run(main())


def test_a_duplex_that_was_read_to_its_end_can_still_be_written():
    async def main():
        stream = Duplex(read=lambda: stream.push(None), write=lambda: None)
        assert await gather(stream) == []
        await finished(stream.end("answer"))

    node.run(main())


def test_a_premature_close_is_raised():
    stream = PassThrough()
    node.set_immediate(stream.destroy)
    with pytest.raises(ConnectionError, match="before its end"):
        node.run(gather(stream))


def test_a_wait_that_times_out_loses_no_chunk():
    async def main():
        stream = PassThrough()
        chunks = aiter(stream)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(chunks), 0.001)
        stream.write("a")
        assert await anext(chunks) == b"a"
        await chunks.aclose()
        assert (await anext(chunks, "over"), stream.destroyed) == ("over", True)

    node.run(main())


@pytest.mark.parametrize("stop", [StopIteration, StopAsyncIteration])
def test_a_listeners_stop_does_not_pass_for_a_chunk_or_the_end(stop):
    def listener(chunk):
        raise stop

    async def main():
        stream = Readable.from_("ab")
        chunks = aiter(stream)
        stream.once("data", listener)
        with pytest.raises(RuntimeError) as caught:
            await anext(chunks, None)
        assert type(caught.value.__cause__) is stop

    node.run(main())


def test_a_stream_that_fails_with_stop_async_iteration_does_not_seem_to_have_ended():
    async def read(size):
        raise StopAsyncIteration

    async def main():
        with pytest.raises(RuntimeError, match="StopAsyncIteration"):
            [chunk async for chunk in Readable(read=read)]

    node.run(main())
