"""Requests for a trace to see."""

import pynodeloop as node
from pynodeloop import http


def serve_and_fetch(handler, *routes):
    """Serves one request after another. A route is as a trace names it: `GET /path`."""

    async def main():
        async with await http.create_server(handler).listen(0, "127.0.0.1") as server:
            for method, path in map(str.split, routes):
                url = f"http://127.0.0.1:{server.address().port}{path}"
                await (await node.fetch(url, method=method)).text()

    node.run(main())
