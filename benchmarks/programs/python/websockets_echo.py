import contextlib

import uvloop
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed


async def echo(ws):
    with contextlib.suppress(ConnectionClosed):
        async for data in ws:
            await ws.send(data)


async def main():
    options = {"compression": None, "ping_interval": None, "max_size": 100 * 2**20}
    async with serve(echo, "127.0.0.1", 0, **options) as server:
        print(server.sockets[0].getsockname()[1], flush=True)
        await server.serve_forever()


uvloop.run(main())
