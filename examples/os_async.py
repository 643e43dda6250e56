"""Six HTTPS requests at once. The kernel does the waiting, so the pool's size plays no part."""

import argparse

from self_signed import PEM

from pynodeloop import Promise, https, now, set_timeout, threadpool

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--threads", type=int, default=4)
parser.add_argument("--delay", type=int, default=300, help="of the server, in milliseconds")
options = parser.parse_args()

threadpool.configure(options.threads, "node")
start = now()


def answer_slowly(req, res):
    print(f"Asked: {now() - start}")
    set_timeout(res.end, options.delay, "Hello")


def do_request(resolve):
    def on_response(res):
        res.on("end", lambda: resolve(print(f"Request: {now() - start}"))).resume()

    https.get(f"https://127.0.0.1:{server.address().port}/", on_response, ca=PEM)


server = https.create_server(answer_slowly, key=PEM, cert=PEM).listen(0, "127.0.0.1")
Promise.all(Promise(do_request) for _ in range(6)).finally_(server.close)
