"""Asks its own HTTP server for a page, reads a file and computes five hashes, all at once.

It ends with a timeline of what the loop and the pool did.
"""

from pynodeloop import Promise, crypto, fetch, fs, http, now, trace

recording = trace.record()
server = http.create_server(lambda req, res: res.end("Hello from the loop")).listen(0, "127.0.0.1")
start = now()


def report(message):
    print(f"{now() - start:5} ms  {message}")


async def request():
    response = await fetch(f"http://127.0.0.1:{server.address().port}/")
    report(f"page: {await response.text()}")


async def read():
    source = await fs.read_file(__file__)
    report(f"file: {len(source)} bytes")


async def compute(number):
    key = await crypto.pbkdf2("a", "b", 100_000, 512, "sha512")
    report(f"hash {number}: {key[:8].hex()}...")


def finish():
    report("all done")
    print(f"\n{recording.stop()}")


work = Promise.all([request(), read(), *map(compute, range(1, 6))])
work.then(finish).finally_(server.close)
