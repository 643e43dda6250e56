import sys

from pynodeloop import http


def answer(req, res):
    res.set_header("Content-Type", "text/plain")
    res.end("Hello, world!")


async def answer_async(req, res):
    res.set_header("Content-Type", "text/plain")
    res.end("Hello, world!")


server = http.create_server({"plain": answer, "async": answer_async}[sys.argv[1]])
server.listen(0, "127.0.0.1", lambda: print(server.address().port, flush=True))
