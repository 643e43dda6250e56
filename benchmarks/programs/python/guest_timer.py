import asyncio
import statistics
import sys
import time

import pynodeloop as node

DELAY = 0.0025


async def main(sleep, duration):
    late, end = [], time.monotonic() + duration
    while (start := time.monotonic()) < end or not late:
        await sleep(DELAY)
        late.append(time.monotonic() - start - DELAY)
    print(statistics.median(late))


sleeps = {"guest": lambda seconds: node.sleep(seconds * 1000), "host": asyncio.sleep}
asyncio.run(main(sleeps[sys.argv[1]], float(sys.argv[2])))
