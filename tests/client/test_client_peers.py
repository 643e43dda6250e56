"""The client against Node's server and nginx, and its memory under a gigabyte each way."""

import hashlib
import random
import shutil
import socket

import pytest
from client_tools import body_of, read_all, response_to
from peer_process import running
from waiting import wait_until

import pynodeloop as node
from pynodeloop import http, https
from pynodeloop.events import once

PAGE = bytes(random.Random(0).choices(b"etaoin ", k=1_000_000))

NODE_SERVER = """
const { createHash } = require("crypto"), { createGzip } = require("zlib");
const server = require("http").createServer(async (req, res) => {
  if (req.url === "/echo") return req.pipe(res);
  if (req.url === "/gzip") return req.pipe(createGzip()).pipe(res.setHeader("Content-Encoding", "gzip"));
  if (req.url === "/cut") return res.write("a", () => res.destroy());
  if (req.url === "/count") {
    let size = 0;
    for await (const chunk of req) size += chunk.length;
    return res.end(String(size));
  }
  if (req.url === "/gigabyte") {
    const block = Buffer.alloc(1 << 20);
    for (let i = 0; i < 1024; i++) res.write(block);
    return res.end();
  }
  res.writeEarlyHints({ link: "</a>; rel=preload" });
  const hash = createHash("sha256");
  for await (const chunk of req) hash.update(chunk);
  res.write("done");
  res.addTrailers({ Sum: hash.digest("hex") });
  res.end();
});
server.listen(0, "127.0.0.1", () => console.log(String(server.address().port)));
"""  # noqa: E501

NGINX_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temporary; proxy_temp_path temporary; fastcgi_temp_path temporary;
    uwsgi_temp_path temporary; scgi_temp_path temporary;
    keepalive_requests 3;
    client_max_body_size 1k;
    gzip on;
    server {{
        listen 127.0.0.1:{plain};
        listen 127.0.0.1:{secure} ssl;
        ssl_certificate identity.pem;
        ssl_certificate_key identity.pem;
        root site;
        location /unsized {{ chunked_transfer_encoding off; alias site/folder/index.html; }}
        location /resumed {{ return 200 $ssl_session_reused; }}
    }}
}}
"""


@pytest.fixture(scope="module")
def node_url(node_program):
    with running(node_program, "-e", NODE_SERVER) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"


@pytest.fixture(scope="module")
def nginx_urls(tmp_path_factory, identity):
    home = tmp_path_factory.mktemp("nginx")
    (home / "site/folder").mkdir(parents=True)
    (home / "site/folder/index.html").write_bytes(PAGE)
    (home / "identity.pem").write_bytes(identity["key"] + identity["cert"])
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        plain, secure = a.getsockname()[1], b.getsockname()[1]
    (home / "nginx.conf").write_text(NGINX_CONFIGURATION.format(plain=plain, secure=secure))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with running(program, "-p", home, "-c", "nginx.conf", "-e", "stderr") as process:
        # It writes this file once it listens.
        wait_until(lambda: (home / "nginx.pid").exists() or process.poll() is not None)
        assert process.poll() is None
        yield {"http": f"http://127.0.0.1:{plain}", "https": f"https://127.0.0.1:{secure}"}


@pytest.fixture(params=["http", "https"])
def nginx_url(request, nginx_urls):
    return nginx_urls[request.param]


async def test_node_echoes_while_the_request_is_still_going(node_url):
    request = http.request(f"{node_url}/echo", method="POST")
    request.write("a")
    response = await response_to(request)
    request.end(PAGE * 8)
    assert await read_all(response) == b"a" + PAGE * 8


async def test_node_with_interim_responses_and_trailers(node_url):
    statuses = []
    request = http.request(node_url, method="PUT", headers={"Expect": "100-continue"})
    await once(
        request.on("information", lambda info: statuses.append(info.status_code)), "continue"
    )
    response = await response_to(request.end(PAGE))
    assert (await read_all(response), statuses) == (b"done", [100, 103])
    assert response.trailers == {"sum": hashlib.sha256(PAGE).hexdigest()}


async def test_node_with_fetch(node_url):
    assert await (await node.fetch(f"{node_url}/gzip", method="PUT", body=PAGE)).bytes() == PAGE
    with pytest.raises(ConnectionResetError):
        await (await node.fetch(f"{node_url}/cut")).text()


async def test_nginx_redirects_and_compresses(nginx_url, ca):
    for path, redirected in [("/folder", True), ("/unsized", False)] * 2:
        response = await node.fetch(nginx_url + path, ca=ca)
        assert (response.ok, response.redirected) == (True, redirected)
        assert await response.bytes() == PAGE
        assert not redirected or response.headers["content-encoding"] == "gzip"


async def test_nginx_with_ranges_conditions_and_head(nginx_url, ca):
    url = f"{nginx_url}/folder/"
    part = await node.fetch(url, ca=ca, headers={"Range": "bytes=5-9"})
    assert (part.status, await part.bytes()) == (206, PAGE[5:10])
    same = await node.fetch(url, ca=ca, headers={"If-None-Match": part.headers["etag"]})
    head = await node.fetch(url, ca=ca, method="HEAD")
    assert (same.status, same.body, head.status, await head.text()) == (304, None, 200, "")


async def test_nginx_refuses_a_large_upload(nginx_url, ca):
    response = await node.fetch(nginx_url, ca=ca, method="POST", body=PAGE * 32)
    assert response.status == 413
    assert "Too Large" in await response.text()


async def test_nginx_ends_connections_and_resumes_sessions(nginx_urls, agent, ca):
    chosen, url = agent(https.Agent, ca=ca), f"{nginx_urls['https']}/resumed"
    answers = [await body_of(https.get(url, agent=chosen)) for _ in range(5)]
    assert answers == [b".", b".", b".", b"r", b"r"]


GIGABYTE = """
import re, sys
from pathlib import Path
import pynodeloop as node
from pynodeloop import http
from pynodeloop.events import once

url, way = sys.argv[1:]

def peak():
    return int(re.search("VmHWM:(.*)kB", Path("/proc/self/status").read_text())[1])

async def count(source):
    await node.sleep(100)  # the server may send all that it likes meanwhile
    return sum([len(chunk) async for chunk in source])

async def transfer():
    blocks = (bytes(2**16) for _ in range(2**14))
    if way == "get":
        return await count(*await once(http.get(url + "/gigabyte"), "response"))
    if way == "fetch":
        return await count((await node.fetch(url + "/gigabyte")).body)
    return await (await node.fetch(url + "/count", method="PUT", body=blocks)).json()

async def main():
    await (await node.fetch(url)).text()
    before = peak()
    print(await transfer(), peak() - before)

node.run(main())
"""


@pytest.mark.limit("HTTP client: a response's body")
@pytest.mark.parametrize("way", ["get", "fetch", "upload"])
@pytest.mark.measures_memory
def test_a_gigabyte_takes_little_memory(node_url, run_script, way):
    result = run_script(GIGABYTE, node_url, way, command=False)
    assert result.stderr == ""
    size, kibibytes = map(int, result.stdout.split())
    assert size == 2**30
    assert kibibytes < 16 * 1024
