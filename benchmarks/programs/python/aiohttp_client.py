import asyncio

import aiohttp
import timing
import uvloop


async def get(count, done, connections, url):
    paths = iter(range(count))

    async def work():
        for path in paths:
            async with session.get(f"{url}{path}") as response:
                assert (response.status, await response.read()) == (200, b"Hello, world!")

    await asyncio.gather(*(work() for _ in range(int(connections))))
    done()


async def fetch(count, done, url):
    for _ in range(count):
        async with session.get(url) as response:
            assert len(await response.read()) == 2**20
    done()


async def open_session():
    return aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())


with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
    session = runner.run(open_session())
    timing.main(globals(), lambda workload, *args: runner.run(workload(*args)))
    runner.run(session.close())
