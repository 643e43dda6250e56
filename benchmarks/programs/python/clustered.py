import os
import sys

from pynodeloop import cluster, http

WORKERS, ROUNDS = int(sys.argv[1]), int(sys.argv[2])
PID = str(os.getpid())


def answer(req, res):
    total = 0
    for number in range(ROUNDS):
        total += number * number
    res.write_head(200, {"Content-Type": "text/plain", "Content-Length": 13, "X-Worker": PID})
    res.end("Hello, world!")


if cluster.is_primary:
    starting = {cluster.fork() for _ in range(WORKERS)}

    @cluster.on("listening")
    def announce(worker, address):
        starting.remove(worker)
        if not starting:
            print(address.port, flush=True)

else:
    http.create_server(answer).listen(0, "127.0.0.1")
