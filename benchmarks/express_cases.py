"""The cases of one Express app, beside the same app on the real Express."""

import http.client
import json
import random
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks import servers, wrk
from benchmarks.launch import PATIENCE, node, ours
from benchmarks.model import BenchmarkError, Case, Peer
from benchmarks.report import Faster

ORDER = json.dumps({"item": "book", "count": 2, "tags": ["new", "gift"]})
RECEIPT = b'{"user":"ada","item":"book","count":2}'
POSTING = f"""
wrk.method, wrk.body = "POST", [=[{ORDER}]=]
wrk.headers["Content-Type"] = "application/json"
"""


def check(server, path, posts, expected, express):
    headers = {"Content-Type": "application/json"} if posts else {}
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, PATIENCE)) as connection:
        connection.request("POST" if posts else "GET", path, ORDER if posts else None, headers)
        response = connection.getresponse()
        lacks_tag = express and not response.headers["ETag"]
        if (response.status, response.read()) != (200, expected) or lacks_tag:
            raise BenchmarkError(f"wrong response for {path}")


def cpu_per_request(
    command,
    effort,
    *,
    path,
    expected=None,
    posts=False,
    file_size=0,
    express=True,
    connections=wrk.CONNECTIONS,
):
    content = random.Random(0).randbytes(file_size)
    expected = expected or content
    options = {"connections": 4 if file_size > 2**20 else connections, "lua": POSTING * posts}
    with tempfile.TemporaryDirectory() as folder, servers.serving([*command, folder]) as server:
        Path(folder, "file.bin").write_bytes(content)
        check(server, path, posts, expected, express)
        url = server.url + path[1:]
        yield from server.cpu_under_wrk(effort, url, at_least=len(expected), **options)


def case(name, title, app, **request):
    peer = Peer("Express on Node", node("express_app.js", app), Faster(2))
    measure = partial(cpu_per_request, **request)
    return Case(f"express_{name}", title, measure, ours("express_app.py", app), [peer])


EXPRESS_CASES = [
    case("hello", "server CPU for an Express hello", "hello", path="/", expected=servers.BODY),
    case("json", "a JSON POST, three middlewares", "json", path="/", expected=RECEIPT, posts=True),
    case("routes_100", "the last of 100 routes", "100", path="/api/r99/7", expected=b"99 7"),
    case("routes_1000", "the last of 1,000", "1000", path="/api/r999/7", expected=b"999 7"),
    case("static_4k", "a static file of 4 KiB", "static", path="/file.bin", file_size=4096),
    case("static_10m", "the same, of 10 MiB", "static", path="/file.bin", file_size=10 * 2**20),
]
