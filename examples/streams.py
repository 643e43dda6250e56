"""Serves one large file in two ways. Ask for each with slow clients, and watch the memory.

    /read_file   reads all of it first: a copy for each client, and a late first byte
    /pipe        sends it as fast as the client takes it: flat memory, and the first byte at once
    /memory      the server's resident bytes

usage: pynodeloop streams.py FILE [PORT]
"""

from pynodeloop import fs, http, process

if len(process.argv) < 3:
    raise SystemExit(__doc__)
path = process.argv[2]


async def answer(req, res):
    if req.url == "/read_file":
        res.end(await fs.read_file(path))
    elif req.url == "/pipe":
        fs.create_read_stream(path).pipe(res)
    elif req.url == "/memory":
        res.end(str(process.memory_usage().rss))
    else:
        res.status_code = 404
        res.end("Try /read_file, /pipe or /memory")


def announce():
    print(f"Try curl --limit-rate 1M http://localhost:{server.address().port}/pipe", flush=True)


server = http.create_server(answer)
server.listen(process.argv[3] if len(process.argv) > 3 else 3000, announce)
