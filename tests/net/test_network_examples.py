import asyncio
import contextlib
import email
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiosmtpd.smtp import SMTP
from peer_process import running

import pynodeloop as node

EXAMPLES = Path(__file__).parents[2] / "examples"


def command(name, *arguments):
    return [sys.executable, "-m", "pynodeloop", EXAMPLES / f"{name}.py", *map(str, arguments)]


@pytest.mark.parametrize("threads", [1, 4])
def test_six_requests_overlap_whatever_the_pools_size(threads):
    output = subprocess.check_output(command("os_async", "--threads", threads, "--delay", 1000))
    steps = [line.partition(b":")[0] for line in output.splitlines()]
    assert steps == [b"Asked"] * 6 + [b"Request"] * 6


def test_the_echo_server_answers_a_plain_socket():
    with running(*command("tcp_echo", 0)) as server:
        port = int(server.stdout.readline().split()[-1])
        with socket.create_connection(("localhost", port)) as client:
            client.sendall(b"again\n")
            client.shutdown(socket.SHUT_WR)
            assert client.recv(100, socket.MSG_WAITALL) == b"again\n"


def test_mail_reaches_a_local_server():
    received = []

    async def keep(server, session, envelope):
        received.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content)["Subject"]))
        return "250 OK"

    async def main():
        def serve():
            return SMTP(SimpleNamespace(handle_DATA=keep), hostname="localhost")

        server = await asyncio.get_running_loop().create_server(serve, "127.0.0.1", 0)
        with contextlib.closing(server):
            port = server.sockets[0].getsockname()[1]
            return await asyncio.to_thread(subprocess.check_output, command("mail", port))

    assert node.run(main()).splitlines()[-1] == b"Sent"
    assert received == [(["reader@example.com"], "Hello from the loop")]
