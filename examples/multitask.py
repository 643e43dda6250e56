"""A request, a file read and four hashes. The request never needs the pool; the read may queue."""

import argparse

from self_signed import PEM

from pynodeloop import crypto, fs, https, now, threadpool

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--scheduling", choices=["fair", "node"], default="node")
parser.add_argument("--threads", type=int, default=4)
parser.add_argument("--hashes", type=int, default=4)
parser.add_argument("--iterations", type=int, default=100_000)
options = parser.parse_args()

threadpool.configure(options.threads, options.scheduling)
server = https.create_server(lambda req, res: res.end("Hello"), key=PEM, cert=PEM)
server.listen(0, "127.0.0.1")
start = now()


def report(what):
    return lambda err=None: print(f"{what}: {err or now() - start}")


def on_response(res):
    res.on("end", report("Request")).on("end", server.close).resume()


https.get(f"https://127.0.0.1:{server.address().port}/", on_response, ca=PEM)
fs.read_file(__file__, "utf8", report("FS"))
for _ in range(options.hashes):
    crypto.pbkdf2("a", "b", options.iterations, 512, "sha512", report("Hash"))
