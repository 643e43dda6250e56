"""TLS against curl and Node."""

import asyncio
import random
import subprocess

import pytest
from client_tools import read_all
from peer_process import running
from tls_tools import echo

import pynodeloop as node
from pynodeloop import https, tls

CURL = ["curl", "--disable", "--silent", "--show-error", "--noproxy", "*"]


async def output_of(*command):
    return await asyncio.to_thread(subprocess.check_output, command, timeout=30)


@pytest.mark.parametrize("flags", [[], ["--tls-max", "1.2"], ["--http1.0"]])
def test_curl_gets_a_streamed_body_over_https(credentials, ca, tmp_path, flags):
    body = random.Random(3).randbytes(3_000_000)
    (tmp_path / "ca.pem").write_bytes(ca)

    def answer(req, res):
        res.write(req.socket.get_protocol()[:3])
        res.end(body)

    async def main():
        async with https.create_server(answer, **credentials()).listen(0) as server:
            url = f"https://localhost:{server.address().port}/"
            return await output_of(*CURL, "--cacert", tmp_path / "ca.pem", *flags, url, url)

    assert node.run(main()) == (b"TLS" + body) * 2


def test_node_is_a_client_and_a_server(credentials, ca, node_program):
    keys = credentials()
    key, cert = keys["key"].decode(), keys["cert"].decode()
    client = """
        const [port, ca] = process.argv.slice(1);
        require("tls").connect({ port, ca }).end("from node").pipe(process.stdout);
    """
    server = """
        const [key, cert] = process.argv.slice(1);
        const server = require("tls").createServer({ key, cert }, (socket) => {
            socket.pipe(socket);
            server.close();
        });
        server.listen(0, "127.0.0.1", () => console.log(server.address().port));
    """

    async def main():
        async with tls.create_server(echo, **keys).listen(0) as ours:
            port = str(ours.address().port)
            assert await output_of(node_program, "-e", client, "--", port, ca) == b"from node"
        with running(node_program, "-e", server, "--", key, cert) as theirs:
            secure = tls.connect(int(theirs.stdout.readline()), "127.0.0.1", ca=ca)
            assert await read_all(secure.end("to node")) == b"to node"

    node.run(main())
