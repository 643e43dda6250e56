import asyncio
import os

import aiofiles
import aiofiles.os
import timing
import uvloop

SIZE = os.path.getsize("data")
AT_ONCE = 64


async def fs_stat(count):
    for _ in range(count):
        assert (await aiofiles.os.stat("data")).st_size == SIZE


async def fs_read_file(count):
    for _ in range(count):
        async with aiofiles.open("data", "rb") as file:
            assert len(await file.read()) == SIZE


async def fs_handle_read(count):
    buffer = bytearray(SIZE)
    pread = aiofiles.os.wrap(os.preadv)  # its files would need a second trip, to seek
    async with aiofiles.open("data", "rb", buffering=0) as file:
        for _ in range(count):
            assert await pread(file.fileno(), [buffer], 0) == SIZE


async def at_once(worker, count, done):
    await asyncio.gather(*(worker(count // AT_ONCE) for _ in range(AT_ONCE)))
    done()


with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
    timing.main(globals(), lambda *args: runner.run(at_once(*args)))
