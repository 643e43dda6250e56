"""Shows how loops on several threads scale, against as many processes, which share nothing.

Run it on a free-threaded Python: python -m benchmarks.threads
"""

import argparse
import asyncio
import multiprocessing
import os
import sys
import threading
import time

import pynodeloop as node
from pynodeloop import asgi, express, http, net

BATCH = 100
REQUESTS = b"GET /users/7 HTTP/1.1\r\nHost: test\r\nAccept: */*\r\n\r\n" * BATCH


async def immediates():
    def step():
        pass

    while True:
        for _ in range(BATCH):
            node.set_immediate(step)
        await asyncio.sleep(0)
        yield


async def promises():
    while True:
        for number in range(BATCH):
            await node.Promise.resolve(number).then(lambda value: value)
        yield


async def tasks():
    async def step():
        await asyncio.sleep(0)

    while True:
        await asyncio.gather(*[step() for _ in range(BATCH)])
        yield


async def load(server):
    """The client is on the server's loop, so that one thread is all that a share of work needs."""
    async with server, net.connect(server.address().port, "127.0.0.1") as socket:
        answers = 0
        socket.write(REQUESTS)
        async for chunk in socket:
            answers += chunk.count(b"$")
            if answers == BATCH:
                answers = 0
                yield
                socket.write(REQUESTS)


def answer(request, response):
    response.end(request.headers["host"] + "$")


def http_server():
    return load(http.create_server(answer).listen(0, "127.0.0.1"))


express_app = express.App()
express_app.get("/users/:id", lambda request, response: response.send(request.params["id"] + "$"))


def shared_express_app():
    return load(express_app.listen(0, "127.0.0.1"))


async def asgi_app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": [(b"a", b"b")]})
    await send({"type": "http.response.body", "body": b"$"})


def asgi_server():
    return load(asgi.Server(asgi_app, port=0, lifespan="off", access_log=False))


WORKLOADS = {
    each.__name__: each
    for each in (immediates, promises, tasks, http_server, shared_express_app, asgi_server)
}


def work(name, seconds, start, rates):
    async def main():
        batches = WORKLOADS[name]()
        await anext(batches)
        start.wait(60)
        count, began = 0, time.perf_counter()
        while (took := time.perf_counter() - began) < seconds:
            await anext(batches)
            count += BATCH
        rates.put(count / took)
        await batches.aclose()

    node.run(main())


def measure(host, count, name, seconds):
    context = multiprocessing.get_context("spawn")
    start, rates = context.Barrier(count), context.Queue()
    kind = threading.Thread if host == "threads" else context.Process
    workers = [kind(target=work, args=(name, seconds, start, rates)) for _ in range(count)]
    for worker in workers:
        worker.start()
    total = sum(rates.get(timeout=seconds + 60) for _ in workers)
    for worker in workers:
        worker.join()
    return total


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.threads", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=1, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=3, help="of which the best counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"no workload {unknown.pop()!r}")
    count = arguments.threads
    print(f"The GIL is {'on' if getattr(sys, '_is_gil_enabled', lambda: True)() else 'off'}.\n")
    print(f"| workload | 1 thread, a second | {count} threads | {count} processes |")
    print("|---|---|---|---|")
    plans = ("threads", 1), ("threads", count), ("processes", count)
    for name in arguments.names or WORKLOADS:
        rounds = [
            [measure(*plan, name, arguments.seconds) for plan in plans]
            for _ in range(arguments.rounds)
        ]
        one, threads, processes = map(max, zip(*rounds, strict=True))
        print(
            f"| {name} | {one:,.0f} | {threads / one:.2f}x | {processes / one:.2f}x |", flush=True
        )


if __name__ == "__main__":
    main()
