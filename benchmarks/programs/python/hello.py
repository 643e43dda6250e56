import sys

from pynodeloop import http


def answer(req, res):
    res.write_head(200, {"Content-Type": "text/plain", "Content-Length": 13})
    res.end("Hello, world!")


async def answer_async(req, res):
    res.write_head(200, {"Content-Type": "text/plain", "Content-Length": 13})
    res.end("Hello, world!")


handler = {"plain": answer, "async": answer_async}[sys.argv[1]]
if len(sys.argv) > 2:
    from pathlib import Path

    from pynodeloop import https

    server = https.create_server(handler, key=Path(sys.argv[2]), cert=Path(sys.argv[2]))
else:
    server = http.create_server(handler)
server.listen(0, "127.0.0.1", lambda: print(server.address().port, flush=True))
