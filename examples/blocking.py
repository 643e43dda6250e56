"""One busy handler holds up every request: ask for / and then, while it spins, for /fast.

usage: pynodeloop blocking.py [PORT [MILLISECONDS]]
"""

import pynodeloop as node
from pynodeloop import express, process

PORT = process.argv[2] if len(process.argv) > 2 else 3000
DURATION = int(process.argv[3]) if len(process.argv) > 3 else 5000

app = express.App()


def do_work(duration):
    start = node.now()
    while node.now() - start < duration:
        pass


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


server = app.listen(PORT, lambda: print(f"http://localhost:{server.address().port}/", flush=True))
