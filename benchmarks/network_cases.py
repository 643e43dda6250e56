"""TCP and TLS servers."""

import ssl
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks import wrk
from benchmarks.launch import bun, libuv, loop_peers, node, ours
from benchmarks.model import FLOOR, KERNEL, KIB, OPENSSL, Baseline, Case, Peer
from benchmarks.report import AT_THE_FLOOR, Faster
from benchmarks.servers import ask, serving

ECHO_SCRIPT = Path(__file__).with_name("echo.lua")


def cpu_per_echo(command, effort, *, connections=wrk.CONNECTIONS):
    with serving(command) as server:
        yield from server.cpu_under_wrk(
            effort, lua=ECHO_SCRIPT.read_text(), connections=connections, size=KIB
        )


@contextmanager
def issued_certificate():
    """Gives the authority, and the path of a file with a P-256 key and its certificate."""
    import trustme  # only these cases need it

    authority = trustme.CA()
    with tempfile.NamedTemporaryFile(suffix=".pem") as pem:
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem.name)
        yield authority, pem.name


@contextmanager
def serving_tls(command):
    """Gives the server, and a function that asks it on a new connection."""
    with issued_certificate() as (authority, path), serving([*command, path]) as server:
        context = ssl.create_default_context()
        authority.configure_trust(context)
        # Offered several groups, two servers may each choose another, at many times the cost.
        context.set_ecdh_curve("X25519")

        def ask_anew():
            with context.wrap_socket(server.connect(), server_hostname="localhost") as secure:
                return ask(secure)

        yield server, ask_anew


def cpu_per_secure_request(command, effort, *, connections=wrk.CONNECTIONS):
    with serving_tls(command) as (server, ask_anew):
        url, size = f"https://127.0.0.1:{server.port}/", len(ask_anew())
        yield from server.cpu_under_wrk(effort, url, connections=connections, size=size)


def cpu_per_handshake(command, effort):
    """Not by wrk, which would resume its sessions."""
    with serving_tls(command) as (server, ask_anew):

        def load(seconds):
            count, end = 0, time.monotonic() + seconds
            while not count or time.monotonic() < end:
                ask_anew()
                count += 1
            return count

        yield from server.cpu_for_each(effort, load)


def secure(name, title, measure, target):
    peers = [Peer("Node", node("hello.js", "plain"), target), Peer("Bun", bun("hello.js", "plain"))]
    return Case(
        name, title, measure, ours("hello.py", "plain"), peers, remains=f"{OPENSSL} and {KERNEL}"
    )


NETWORK_CASES = [
    secure(
        "https_hello", "server CPU for a request, kept alive", cpu_per_secure_request, Faster(2)
    ),
    secure("https_handshake", "the same, on a new TLS connection", cpu_per_handshake, Faster(1)),
    Case(
        "tcp_echo",
        "server CPU for an echo of 1 KiB, 64 connections",
        cpu_per_echo,
        ours("echo.py"),
        [
            Baseline(FLOOR, libuv("echo.c"), AT_THE_FLOOR),
            Peer("Node", node("echo.js")),
            *loop_peers("asyncio_echo.py"),
        ],
        remains=f"{KERNEL}; the rest is `pipe`",
    ),
]
