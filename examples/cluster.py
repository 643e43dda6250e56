"""The blocking example in several processes: while one spins for /, another answers /fast.

With a single worker, /fast waits again.

usage: pynodeloop cluster.py [WORKERS [PORT [MILLISECONDS]]]
"""

import pynodeloop as node
from pynodeloop import cluster, express, process

WORKERS = int(process.argv[2]) if len(process.argv) > 2 else 4
PORT = process.argv[3] if len(process.argv) > 3 else 3000
DURATION = int(process.argv[4]) if len(process.argv) > 4 else 5000


def do_work(duration):
    start = node.now()
    while node.now() - start < duration:
        pass


if cluster.is_primary:
    # Each of these runs this script again, and there is_primary is false.
    for _ in range(WORKERS):
        cluster.fork()

    @cluster.on("listening")
    def announce(worker, address):
        print(f"Worker {worker.id} is at http://localhost:{address.port}/", flush=True)

else:
    app = express.App()

    @app.get("/")
    def slow(req, res):
        print("Spinning", flush=True)
        do_work(DURATION)
        print("Done spinning", flush=True)
        res.send("Hi there")

    @app.get("/fast")
    def fast(req, res):
        print("Answering /fast", flush=True)
        res.send("This was fast!")

    app.listen(PORT)
