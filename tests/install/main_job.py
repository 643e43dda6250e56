"""What an installed copy has to do. Prints the outcome of a request to a server with this key."""

import sys
from pathlib import Path

import pynodeloop as node
from pynodeloop import fs, https


async def ask(pem):
    def answer(req, res):
        fs.create_read_stream(__file__).pipe(res)

    async with https.create_server(answer, key=pem, cert=pem) as server:
        await server.listen(0)
        try:
            response = await node.fetch(f"https://localhost:{server.address().port}/")
            return await response.text() == Path(__file__).read_text()
        except OSError as error:
            return error.code


print(node.run(ask(Path(sys.argv[1]))))
