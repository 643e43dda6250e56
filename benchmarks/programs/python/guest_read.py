import asyncio
from pathlib import Path

import timing

from pynodeloop import fs

DATA = Path("data").read_bytes()


async def read_await(count, done):
    for _ in range(count):
        data = await fs.read_file("data")
        assert len(data) == len(DATA)
    assert data == DATA
    done()


with asyncio.Runner() as runner:
    timing.main(globals(), lambda workload, *args: runner.run(workload(*args)))
