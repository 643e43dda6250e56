"""A request, a file read and four hashes. The request never needs the pool; the read may queue."""

import argparse
import asyncio

from pynodeloop import crypto, fs, http, now, spawn, threadpool

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--scheduling", choices=["fair", "node"], default="node")
parser.add_argument("--threads", type=int, default=4)
parser.add_argument("--hashes", type=int, default=4)
parser.add_argument("--iterations", type=int, default=100_000)
options = parser.parse_args()

threadpool.configure(options.threads, options.scheduling)
server = http.create_server(lambda req, res: res.end("Hello")).listen(0, "127.0.0.1")
start = now()


def report(what):
    return lambda err=None: print(f"{what}: {err or now() - start}")


async def do_request():
    reader, writer = await asyncio.open_connection("127.0.0.1", server.address().port)
    writer.write(b"GET / HTTP/1.0\r\n\r\n")
    await reader.read()
    writer.close()


spawn(do_request()).then(report("Request")).finally_(server.close)
fs.read_file(__file__, "utf8", report("FS"))
for _ in range(options.hashes):
    crypto.pbkdf2("a", "b", options.iterations, 512, "sha512", report("Hash"))
