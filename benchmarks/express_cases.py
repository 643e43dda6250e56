"""The cases of one Express app, beside the same app on the real Express."""

import http.client
import json
import math
import os
import random
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks import servers
from benchmarks.launch import PATIENCE, node, ours, output_of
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


def load(server, script, path, connections, seconds, size):
    """Runs wrk, and returns the number of responses, with the parts of those that it left."""
    options = ["-t1", f"-c{connections}", f"-d{math.ceil(seconds)}s", f"-s{script}"]
    command = ["wrk", *options, f"http://127.0.0.1:{server.port}{path}", "--", "1"]
    summary = json.loads(output_of(command, cpu=max(os.sched_getaffinity(0))).splitlines()[-1])
    if summary["errors"] or not 0 < summary["responses"] * size <= summary["bytes"]:
        raise BenchmarkError(f"wrong responses under load: {summary}")
    return summary["bytes"] / size if size > 2**20 else summary["responses"]


def cpu_per_request(
    command, effort, *, path, expected=None, posts=False, file_size=0, express=True
):
    content = random.Random(0).randbytes(file_size)
    expected = expected or content
    connections = 4 if file_size > 2**20 else servers.WRK_CONNECTIONS
    with tempfile.TemporaryDirectory() as folder, servers.serving([*command, folder]) as server:
        Path(folder, "file.bin").write_bytes(content)
        script = Path(folder, "wrk.lua")
        script.write_text(POSTING * posts + servers.WRK_SCRIPT.read_text())
        check(server, path, posts, expected, express)
        if effort.warm_up:
            load(server, script, path, connections, effort.warm_up, len(expected))
        before = server.cpu_time()
        responses = load(server, script, path, connections, effort.duration, len(expected))
        return (server.cpu_time() - before) / responses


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
