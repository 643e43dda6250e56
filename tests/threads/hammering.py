"""Programs that use the same objects from several threads. Each is run in a process of its own."""

import asyncio
import contextlib
import gc
import hashlib
import itertools
import os
import random
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pynodeloop as node
from pynodeloop import cluster, crypto, express, http, net, process, readline, stream, zlib
from pynodeloop.events import EventEmitter

THREADS = 4
SECONDS = float(os.environ.get("HAMMERING_SECONDS", 0.4))


def together(*functions):
    """Call each on a thread of its own, all at once, and return their results."""
    start = threading.Barrier(len(functions))

    def call(function):
        start.wait()
        return function()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(call, functions))


def for_a_while():
    end = time.monotonic() + SECONDS
    yield
    while time.monotonic() < end:
        yield


def emitter():
    shared, heard, once = EventEmitter().set_max_listeners(0), [], []
    shared.on("event", heard.append)

    def work():
        for number in range(2000):
            listener = lambda: None  # noqa: E731
            shared.on("event", listener).once("event", lambda: once.append(None))
            shared.emit("event", number)
            assert listener in shared.listeners("event")
            shared.off("event", listener).on(number, listener).remove_all_listeners(number)
            shared.event_names()

    together(*[work] * THREADS)
    assert len(heard) == len(once) == 2000 * THREADS
    assert shared.listeners("event") == [heard.append]


def one_hash():
    shared = crypto.create_hash("sha256")

    def work():
        for size in [3, 20_000] * 200:
            shared.update(b"x" * size).copy().digest()

    together(*[work] * THREADS)
    assert shared.digest() == hashlib.sha256(b"x" * 20_003 * 200 * THREADS).digest()


def hashes_that_become_streams():
    def finish(each):
        with contextlib.suppress(RuntimeError, ValueError):
            each.update(b"x").write(b"y")
        with contextlib.suppress(ValueError):
            return each.digest()

    def work():
        digests = [finish(each) for each in hashes]
        node.get_loop().close()
        return digests

    hashes = [crypto.create_hash("sha1") for _ in range(2000)]
    assert all(any(digests) for digests in zip(*together(*[work] * THREADS), strict=True))


def posting():
    loop, lists = node.new_event_loop(), [[] for _ in range(THREADS)]

    def post(seen):
        for number in range(5000):
            loop.call_soon_threadsafe(seen.append, number)
            loop.call_soon_threadsafe(str, number).cancel()
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()

    runner = threading.Thread(target=loop.run_forever)
    runner.start()
    together(*[lambda seen=seen: post(seen) for seen in lists])
    loop.call_soon_threadsafe(loop.stop)
    runner.join()
    loop.close()
    assert lists == [list(range(5000))] * THREADS


def posting_to_a_closing_loop():
    def post():
        try:
            while True:
                loop.call_soon_threadsafe(int)
        except RuntimeError as error:
            return str(error)

    for _ in for_a_while():
        loop = node.new_event_loop()
        assert together(post, post, loop.close)[:2] == ["Event loop is closed"] * 2


def one_loop_from_many_threads():
    loop, ran = node.new_event_loop(), []

    def work():
        for _ in range(500):
            loop.call_soon(ran.append, None)
            loop.call_later(0, int)
            loop.call_later(60, int).cancel()
            loop.create_future().set_result(None)
            with contextlib.suppress(RuntimeError):  # another thread is running it
                loop.step()

    together(*[work] * THREADS)
    loop.step()
    loop.close()
    assert len(ran) == 500 * THREADS


def routes_added_while_serving():
    app, numbers = express.App(), itertools.count()
    app.get("/first", lambda request, response: response.set(headers).send("first"))
    headers = {"X-Shared": ["a", "b"]}

    async def serve():
        async with app.listen(0, "127.0.0.1") as server, http.Agent() as agent:
            for _ in for_a_while():
                path = f"/added/{next(numbers)}"
                app.get(path, lambda request, response: response.send(request.url))
                for target, expected in (path, path), ("/first", "first"):
                    url = f"http://127.0.0.1:{server.address().port}{target}"
                    assert await (await node.fetch(url, agent=agent)).text() == expected

    together(*[lambda: node.run(serve())] * THREADS)


def headers_changed_while_sent():
    headers, finished = {"X-Shared": ["a"]}, threading.Event()

    def change():
        while not finished.is_set():
            headers["X-Shared"] = values = [str(n) * 9 for n in range(9)]
            headers.update({f"X-{n}": str(n) * 9 for n in range(9)})
            values[:] = values[:1]
            for n in range(9):
                del headers[f"X-{n}"]

    async def serve():
        server = http.create_server(lambda _, response: response.write_head(200, headers).end("$"))
        async with server.listen(0, "127.0.0.1"), net.connect(server.address().port) as client:
            chunks = aiter(client)
            for _ in for_a_while():
                client.write(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
                assert (await anext(chunks)).startswith(b"HTTP/1.1 200 ")

    def run():
        try:
            node.run(serve())
        finally:
            finished.set()

    together(change, run)


def asking_a_cluster():
    def ask():
        return all(group.ask("os:getpid", timeout=30_000) == pids for _ in for_a_while())

    with cluster.start(lambda: net.create_server().listen(0, "127.0.0.1"), 1) as group:
        pids = group.pids
        assert all(together(*[ask] * THREADS))


# These would stop the loop's own work, or reach for a place of their arguments' choosing.
LEFT_ALONE = {"connect", "abort", "close", "destroy", "destroy_soon", "reset_and_destroy", "sendto"}
LEFT_ALONE |= {"send_file", "download", "emit"}


def meddle(objects, finished, seed):
    """Read and call whatever is public. Anything may be raised."""
    choose = random.Random(seed).choice
    arguments = [(), ("data",), ("data", id), ("X-Name", "value"), (id,), (1,)]
    names = {}
    while not finished.is_set():
        target = choose(objects)
        if type(target) not in names:
            public = [name for name in dir(type(target)) if not name.startswith("_")]
            names[type(target)] = sorted(set(public) - LEFT_ALONE) or ["__class__"]
        with contextlib.suppress(Exception):
            repr(target)
            value = getattr(target, choose(names[type(target)]))
            if callable(value):
                value(*choose(arguments))


def objects_of_a_busy_loop():
    objects, finished = [EventEmitter()] * 32, threading.Event()

    def share(*made):
        for each in made:
            objects[next(places) % len(objects)] = each
        return made[0]

    def answer(request, response, next_handler):
        share(request, request.socket, next_handler, request.headers)
        del request.headers
        response.set("X-Name", "value").send("hello")
        share(response)

    async def churn():
        app = express.App().use(answer)
        async with app.listen(0, "127.0.0.1") as server:
            for _ in for_a_while():
                deferred = node.Promise.with_resolvers()
                share(deferred.promise, deferred.resolve, node.set_immediate(int))
                share(node.set_timeout(deferred.resolve, 1), node.get_loop().call_later(0, int))
                source, gzip = stream.Readable.from_([b"line\n"] * 3), zlib.create_gzip()
                share(source.pipe(gzip).resume(), source)
                with socket.create_connection(("127.0.0.1", server.address().port)) as client:
                    client.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 8)
                    await deferred.promise
                lines = readline.create_interface(stream.Readable.from_([b"a\nb\n"]))
                assert [line async for line in lines] == ["a", "b"]
                share(lines, aiter(stream.Readable.from_([b"dropped"])))
            server.close_all_connections()

    def run():
        process.on("uncaughtException", lambda: None)  # from the meddlers' listeners
        try:
            node.run(churn())
        finally:
            finished.set()

    def collect():
        while not finished.wait(0.05):
            gc.collect()

    places = itertools.count()
    together(run, collect, *[lambda n=n: meddle(objects, finished, n) for n in range(2)])
    together(*[lambda n=n: meddle(objects, Timed(), n) for n in range(2)])


class Timed:
    """Stands for an event that is set after a while."""

    def __init__(self):
        self._ticks = for_a_while()

    def is_set(self):
        return next(self._ticks, True) is True


PROGRAMS = [
    emitter,
    one_hash,
    hashes_that_become_streams,
    posting,
    posting_to_a_closing_loop,
    one_loop_from_many_threads,
    routes_added_while_serving,
    headers_changed_while_sent,
    asking_a_cluster,
    objects_of_a_busy_loop,
]

if __name__ == "__main__":
    sys.setswitchinterval(1e-4)
    globals()[sys.argv[1]]()
    print("survived")
