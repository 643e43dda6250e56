"""The pool, streams, crypto, tracing, the load generator, the test plugin and the REPL."""

import asyncio
import gzip
import os
import time

import pytest
from client_tools import Mock, reply
from limits_tools import taking_at_least
from on_the_loop import turns, until
from programs import COMMAND, Terminal
from raw_http import request
from raw_websocket import raw_client

import pynodeloop as node
from pynodeloop import _cpus, bench, crypto, fs, http, readline, testing, threadpool, trace, zlib
from pynodeloop.bench._plan import prepare
from pynodeloop.child_process import spawn
from pynodeloop.events import once
from pynodeloop.stream import Readable, Writable
from pynodeloop.worker_threads import WorkerPool

on_loop = pytest.mark.node
TRIES = 10


@pytest.mark.limit("worker_threads: a pool's workers")
@on_loop
async def test_a_pools_default_size(default):
    assert default == ()  # the page gives no number: it is one for each CPU
    async with WorkerPool() as pool:
        assert 1 <= pool.size == _cpus.usable_cpus() <= len(os.sched_getaffinity(0))


@pytest.mark.limit("threadpool: that setting")
def test_the_largest_pool(default):
    threadpool.configure(default)
    with pytest.raises(ValueError, match=str(default)):
        threadpool.configure(default + 1)
    assert threadpool.stats().size == default


@pytest.mark.limit("threadpool: threads for files")
@on_loop
async def test_threads_for_files(tmp_path, default):
    os.mkfifo(fifo := tmp_path / "fifo")  # opening it waits for a writer
    stalled = [fs.open(fifo) for _ in range(default - 1)]
    try:
        await fs.mkdir(tmp_path / "inside")
        stalled.append(fs.open(fifo))
        past = fs.mkdir(tmp_path / "past")
        assert await node.Promise.race([past, node.sleep(100, "waiting")]) == "waiting"
    finally:
        with open(fifo, "r+b", buffering=0):
            for handle in await node.Promise.all(stalled):
                await handle.close()
    await past


@pytest.mark.limit("threadpool: finished jobs in stats().recent")
@on_loop
async def test_recent_jobs(default):
    await crypto.pbkdf2("a", "b", 1, 8, "sha256")
    oldest = threadpool.stats().recent[-1]
    for count, is_kept in [(default - 1, True), (1, False)]:
        await node.Promise.all([threadpool.submit(int) for _ in range(count)])
        recent = threadpool.stats().recent
        assert (len(recent), oldest in recent) == (default, is_kept)


@pytest.mark.limit("stream: what a stream buffers")
@pytest.mark.parametrize("object_mode", [False, True])
@on_loop
async def test_what_a_stream_buffers(default, object_mode):
    inside = [0] * (default[1] - 1) if object_mode else [bytes(default[0] - 1)]
    sink = Writable(write=lambda chunk, encoding, done: None, object_mode=object_mode)
    source = Readable(read=lambda: None, object_mode=object_mode)
    for add in (sink.write, source.push):
        assert [add(chunk) for chunk in [*inside, b"x"]] == [True] * len(inside) + [False]


@pytest.mark.limit("stream: the size of one read")
@on_loop
async def test_one_read(default):
    source = Readable(read=lambda: None)
    assert source.read(default) is None
    with pytest.raises(ValueError, match="size"):
        source.read(default + 1)


@pytest.mark.limit("readline: lines that nothing has taken")
@on_loop
async def test_lines_that_nothing_has_taken(default):
    source = Readable(read=lambda: None)
    async with readline.create_interface(source):
        for count, is_paused in [(default - 1, False), (1, True)]:
            source.push(b"\n" * count)
            await turns()
            assert source.is_paused() == is_paused


@pytest.mark.limit("zlib: the output for a whole buffer")
@on_loop
async def test_a_whole_buffer_has_no_limit_unless_it_is_given_one(default):
    packed = gzip.compress(bytes(2**20)) * 64
    assert (default, len(await zlib.gunzip(packed))) == (None, 2**26)


@pytest.mark.limit("crypto: scrypt's memory")
@on_loop
async def test_scrypts_memory(default):
    """It takes 128 * r * (N + p + 2) bytes."""
    options = {"N": 4, "r": default // 128 // 8, "p": 2}
    assert len(await crypto.scrypt("a", "b", 8, **options)) == 8
    with pytest.raises(ValueError, match=f"maxmem .* not {default}"):
        crypto.scrypt("a", "b", 8, **options | {"r": options["r"] + 1})


@pytest.mark.limit("crypto: any size or count")
def test_a_size_or_a_count(run_script, default):
    source = f"""
        from pynodeloop import crypto, process
        crypto.pbkdf2("a", "b", {default}, 8, "sha256")
        process.exit()
    """
    assert run_script(source).returncode == 0
    for call in [
        lambda past: crypto.pbkdf2("a", "b", past, 8, "sha256"),
        lambda past: crypto.pbkdf2("a", "b", 1, past, "sha256"),
        lambda past: crypto.scrypt("a", "b", past),
        crypto.random_bytes,
    ]:
        with pytest.raises(ValueError, match=str(default)):
            call(default + 1)


@pytest.mark.limit("trace: that setting", mib=8192)
def test_the_largest_recording(default):
    """Its pages are only promised until events fill them."""
    with trace.record(capacity=default) as recording:
        node.run(node.sleep(1))
    assert len(recording) > 0
    with pytest.raises(ValueError, match="capacity"):
        trace.record(capacity=default + 1)


def stalls_of(threshold, callback, *args):
    with trace.watch(threshold, lambda: None) as watch:
        node.set_immediate(callback, *args)
        node.run()
    return watch.stalls


def stall_of(threshold, callback, *args):
    """On a loaded machine the watchdog may see too little of a short one to report it."""
    for _ in range(TRIES):
        if stalls := stalls_of(threshold, callback, *args):
            [stall] = stalls
            return stall
    raise AssertionError("no stall was reported")


@pytest.mark.limit("trace: how long one callback holds a watched loop")
def test_the_threshold():
    assert stall_of(50, time.sleep, 0.055).duration >= 50
    assert all(stall.duration >= 100 for stall in stalls_of(100, time.sleep, 0.09))  # if it is late


@pytest.mark.limit("trace: a watch's stalls")
def test_the_stalls_that_are_kept(default):
    reported = []
    with trace.watch(2, reported.append) as watch:
        while len(reported) <= default:
            node.set_immediate(time.sleep, 0.004)
            node.run()
            assert watch.stalls == reported[-default:]


@pytest.mark.limit("trace: a stall's stack")
def test_a_stalls_stack(default):
    def descend(depth):
        return descend(depth - 1) if depth > 1 else time.sleep(0.15)

    for depth in (default - 1, default, default + 1):
        names = [frame.name for frame in stall_of(50, descend, depth).stack]
        assert names.count(descend.__qualname__) == min(depth, default)


@pytest.mark.limit("trace: a route's path")
@on_loop
async def test_a_routes_path(default):
    server = http.create_server(lambda req, res: res.end(time.sleep(0.06)))

    async def routes_of(port, path):
        for _ in range(TRIES):
            with trace.watch(50, lambda: None) as watch, raw_client(port) as client:
                await client.ask(request(path))
            if routes := [stall.route for stall in watch.stalls if stall.route]:
                return routes
        return []

    async with server.listen(0, "127.0.0.1"):
        for size in (default, default + 1):
            assert await routes_of(server.address().port, "/" * size) == ["GET " + "/" * default]


@pytest.mark.limit("bench: connections at a steady rate")
@on_loop
async def test_connections_at_a_rate():
    async with Mock([slow := asyncio.Event(), reply()]) as server:
        options = {"rate": 1000, "requests": 3, "concurrency": 2, "keep_alive": True}
        running = asyncio.ensure_future(bench.run(server.url, **options))
        await until(lambda: len(server.requests) == 2)
        await node.sleep(100)
        slow.set()
        result = await running
    assert (server.connections, result.responses) == (2, 3)
    assert result.min >= 90


@pytest.mark.limit("bench: connections")
@on_loop
async def test_connections_and_open_files(default):
    async with Mock(reply()) as server:
        for count, status in [(64 - default, 0), (64 - default + 1, 2)]:
            command = [*COMMAND, "bench", "-c", count, "-n", count, server.url + "/"]
            child = spawn("sh", ["-c", 'ulimit -n 64; exec "$@"', "sh", *command], stdio="ignore")
            assert (await once(child, "exit"))[0] == status
            assert server.connections == 64 - default


@pytest.mark.limit("bench: the rate; the body", mib=1024)
def test_the_rate_and_the_body(default):
    rate, size = default
    plan, order = prepare("127.0.0.1", rate=rate, requests=1, body=bytes(size))
    assert (plan.rate, len(order["request"]) > size) == (rate, True)
    for options in ({"rate": rate + 1}, {"body": bytes(size + 1)}):
        with pytest.raises(ValueError, match="at most"):
            bench.run("127.0.0.1:1", requests=1, **options)


@pytest.mark.limit("bench: a response's head")
@on_loop
async def test_a_responses_head(default):
    padding = "a" * (default - len(reply(b"", "A: ")))
    async with Mock(reply(b"", f"A: {padding}"), reply(b"", f"A: {padding}a")) as server:
        result = await bench.run(server.url, requests=2)
    assert (result.responses, sum(result.errors.values())) == (1, 1)


@pytest.mark.limit("testing: the wait for what is closing after a test")
def test_what_is_closing_after_a_test(default):
    with testing.Harness() as harness:
        spawn("sleep", [0.1], stdio="ignore")
        assert harness.finish() == []
    with testing.Harness() as harness, taking_at_least(default):
        child = spawn("sleep", [60], stdio="ignore")
        assert len(harness.finish()) == 1
        child.kill()


@pytest.mark.limit("the REPL: lines of history")
def test_the_history(tmp_path, default):
    (history := tmp_path / "history").write_text("".join(f"{n}\n" for n in range(1, default)))
    with Terminal(COMMAND, PYNODELOOP_REPL_HISTORY=str(history)) as repl:
        repl.expect(">>> ")
        for last in (default, default + 1):
            repl.type(f"{last}\n")
            repl.expect(">>> ")
            assert history.read_text().split() == [str(last - n) for n in range(default)][::-1]
