"""Real clients, against every kind of server."""

import asyncio
import http.client
import json
import random
import re
import subprocess

import pytest
from raw_http import MIB


async def run(*command, **options):
    options = {"capture_output": True, "timeout": 20, "check": True} | options
    return await asyncio.to_thread(subprocess.run, command, **options)


def curl(*arguments, **options):
    return run("curl", "--disable", "--silent", "--noproxy", "*", *arguments, **options)


def url(site, target):
    return f"http://127.0.0.1:{site.port}{target}"


async def test_curl_reuses_its_connection(start):
    site = await start()
    result = await curl("-w", " %{num_connects} ", url(site, "/hello"), url(site, "/parts"))
    assert result.stdout == b"hello 1 onetwo 0 "


@pytest.mark.parametrize(
    "how", [["-T", "-"], ["--data-binary", "@-"], ["-0", "--data-binary", "@-"]]
)
async def test_curl_uploads(start, how):
    body = random.Random(1).randbytes(2 * MIB)
    assert (await curl(*how, url(await start(), "/echo"), input=body)).stdout == body


@pytest.mark.parametrize(("version", "code"), [("--http1.1", 18), ("--http1.0", 56)])
async def test_curl_sees_that_a_response_was_cut(start, version, code):
    site = await start()
    site.proceed.set()
    assert (await curl(version, url(site, "/fail?late=1"), check=False)).returncode == code


async def test_wrk(start):
    site = await start()
    report = (await run("wrk", "-t1", "-c8", "-d1s", url(site, "/hello"), text=True)).stdout
    assert "errors" not in report
    assert "Non-2xx" not in report
    assert 0 < int(re.search(r"(\d+) requests in", report)[1]) <= site.begun.qsize()


@pytest.mark.parametrize("flags", [["-k"], []])
async def test_ab(start, flags):
    result = await run("ab", *flags, "-c4", "-n200", url(await start(), "/hello"), text=True)
    report = dict(re.findall(r"^([\w -]+): +(\d+)", result.stdout, re.M))
    assert (report["Complete requests"], report["Failed requests"]) == ("200", "0")
    assert report.get("Keep-Alive requests") == ("200" if flags else None)


async def test_pythons_client(start):
    connection = http.client.HTTPConnection("127.0.0.1", (await start()).port, timeout=20)

    def ask(*arguments):
        connection.request(*arguments)
        return connection.getresponse().read(), connection.sock

    try:
        requests = [("GET", "/parts"), ("HEAD", "/hello"), ("PUT", "/echo", iter([b"a", b"b"]))]
        answers = [await asyncio.to_thread(ask, *each) for each in requests]
        assert answers == [(body, connection.sock) for body in (b"onetwo", b"", b"ab")]
    finally:
        connection.close()


NODE_CLIENT = """
const http = require("node:http"), base = process.argv[1];
const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
const ask = (method, path, ...parts) => new Promise((resolve, reject) => {
  const req = http.request(base + path, { method, agent }, async (res) => {
    resolve([res.statusCode, (await res.toArray()).join(""), req.reusedSocket]);
  }).on("error", reject);
  parts.forEach((part) => req.write(part));
  req.end();
});
(async () => {
  const answers = [await ask("GET", "/parts"), await ask("POST", "/echo", "a", "b"),
                   await ask("GET", "/status?is=204")];
  const fetched = await fetch(base + "/echo", { method: "POST", body: "fetched" });
  console.log(JSON.stringify([...answers, await fetched.text()]));
  process.exit();
})();
"""


async def test_nodes_clients(start, node_program):
    result = await run(node_program, "-e", NODE_CLIENT, url(await start(), ""))
    expected = [[200, "onetwo", False], [200, "ab", True], [204, "", True], "fetched"]
    assert json.loads(result.stdout) == expected
