"""The spin of blocking.py, moved to a worker: while / spins, /fast stays fast.

usage: pynodeloop workers.py [PORT [MILLISECONDS]]
"""

import pynodeloop as node
from pynodeloop import express, process
from pynodeloop.worker_threads import Worker, parent_port, worker_data

PORT = process.argv[2] if len(process.argv) > 2 else 3000
DURATION = int(process.argv[3]) if len(process.argv) > 3 else 5000

app = express.App()


def do_work():
    print("Spinning", flush=True)
    start = node.now()
    while node.now() - start < worker_data:
        pass
    parent_port.post_message("Hi there")


@app.get("/")
def slow(req, res):
    Worker(do_work, worker_data=DURATION).on("message", res.send)


@app.get("/fast")
def fast(req, res):
    res.send("This was fast!")


server = app.listen(PORT, lambda: print(f"http://localhost:{server.address().port}/", flush=True))
