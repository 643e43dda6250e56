import sys

from pynodeloop import http


def answer(req, res):
    res.write_head(200, {"Content-Type": "text/plain", "Content-Length": 13})
    res.end("Hello, world!")


async def answer_async(req, res):
    res.write_head(200, {"Content-Type": "text/plain", "Content-Length": 13})
    res.end("Hello, world!")


server = http.create_server({"plain": answer, "async": answer_async}[sys.argv[1]])
server.listen(0, "127.0.0.1", lambda: print(server.address().port, flush=True))
