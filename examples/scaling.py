"""A route that hashes, in ever larger clusters: throughput levels off at the number of cores.

usage: pynodeloop scaling.py [CORES [ITERATIONS]]
"""

import os

from pynodeloop import bench, cluster, crypto, express, process, threadpool

WANTED = int(process.argv[2]) if len(process.argv) > 2 else 2
ITERATIONS = int(process.argv[3]) if len(process.argv) > 3 else 100_000

cores = sorted(os.sched_getaffinity(0))[:WANTED]
os.sched_setaffinity(0, cores)  # the workers inherit it


def serve():
    threadpool.configure(size=1)
    app = express.App()

    @app.get("/")
    async def answer(req, res):
        await crypto.pbkdf2("a", "b", ITERATIONS, 512, "sha512")
        res.send("Hi there")

    app.listen(0)


for workers in sorted({1, len(cores), 2 * len(cores), 3 * len(cores)}):
    with cluster.start(serve, workers) as group:
        result = bench.run(group.url, concurrency=4, requests=10)
    if result.interrupted:
        break
    print(
        f"workers: {workers}, answered: {result.responses}, "
        f"a second: {result.requests_per_second:.1f}, mean: {result.mean:.0f} ms"
    )
