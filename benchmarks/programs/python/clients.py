import on_loop

import pynodeloop as node
from pynodeloop import http


def request(count, done, connections, url):
    paths, unanswered = iter(range(count)), count

    def ask():
        if (path := next(paths, None)) is not None:
            http.get(f"{url}{path}", answered)

    def answered(res):
        chunks = []

        def ended():
            nonlocal unanswered
            assert (res.status_code, b"".join(chunks)) == (200, b"Hello, world!")
            unanswered -= 1
            ask() if unanswered else done()

        res.on("data", chunks.append).on("end", ended)

    for _ in range(int(connections)):
        ask()


def fetch(count, done, connections, url):
    paths = iter(range(count))

    async def work():
        for path in paths:
            response = await node.fetch(f"{url}{path}")
            assert (response.status, await response.text()) == (200, "Hello, world!")

    node.Promise.all([work() for _ in range(int(connections))]).then(done)


on_loop.main(globals())
