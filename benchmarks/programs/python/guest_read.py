import asyncio

import files
import timing

with asyncio.Runner() as runner:
    timing.main(vars(files), lambda workload, *args: runner.run(workload(*args)))
