"""Asks its own HTTP server for a page, reads a file and computes five hashes, all at once."""

import asyncio

from pynodeloop import Promise, crypto, fs, http, now

server = http.create_server(lambda req, res: res.end("Hello from the loop")).listen(0, "127.0.0.1")
start = now()


def report(message):
    print(f"{now() - start:5} ms  {message}")


async def request():
    reader, writer = await asyncio.open_connection("127.0.0.1", server.address().port)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    _, _, body = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()
    report(f"page: {body.decode()}")


async def read():
    source = await fs.read_file(__file__)
    report(f"file: {len(source)} bytes")


async def compute(number):
    key = await crypto.pbkdf2("a", "b", 100_000, 512, "sha512")
    report(f"hash {number}: {key[:8].hex()}...")


work = Promise.all([request(), read(), *map(compute, range(1, 6))])
work.then(lambda: report("all done")).finally_(server.close)
