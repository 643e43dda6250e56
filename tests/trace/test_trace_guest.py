import asyncio
import time

import pynodeloop as node
from pynodeloop import http, trace


def test_a_guests_handlers_are_traced_and_the_hosts_own_time_is_no_stall():
    def plain():
        time.sleep(0.2)

    async def handler(req, res):
        await asyncio.sleep(0.001)  # the host takes the next step
        time.sleep(0.2)
        await node.sleep(1)
        time.sleep(0.2)
        res.end()

    async def cell():
        async with await http.create_server(handler).listen(0, "127.0.0.1") as server:
            url = f"http://127.0.0.1:{server.address().port}/page"
            fetch, before = node.fetch, trace.metrics()
            with trace.record() as recording, trace.watch(150, lambda: None) as watch:
                node.set_immediate(plain)
                await (await fetch(url)).text()
                await node.sleep(1)
                time.sleep(0.2)
                await asyncio.sleep(0.2)
                await node.sleep(1)
            return recording, watch.stalls, trace.metrics(before)

    recording, stalls, figures = asyncio.run(cell())
    stalls = [stall for stall in stalls if stall.cause == "blocking" and stall.file == __file__]
    first = plain.__code__.co_firstlineno
    assert [(stall.line - first, stall.route) for stall in stalls] == [
        (1, None),
        (5, "GET /page"),
        (7, "GET /page"),
    ]
    assert [stall.stack[0].name for stall in stalls] == [stall.callback for stall in stalls]
    steps = [event.line - first for event in recording.events if event.name == handler.__qualname__]
    assert steps == [3, 4, 6]
    assert sum(event.duration for event in recording.events if event.kind == "wait") >= 400
    assert figures.elapsed * (1 - figures.utilization) >= 400
