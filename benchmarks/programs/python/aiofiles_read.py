import asyncio
from pathlib import Path

import aiofiles
import timing
import uvloop

DATA = Path("data").read_bytes()


async def read_await(count, done):
    for _ in range(count):
        async with aiofiles.open("data", "rb") as file:
            data = await file.read()
        assert len(data) == len(DATA)
    assert data == DATA
    done()


with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
    timing.main(globals(), lambda workload, *args: runner.run(workload(*args)))
