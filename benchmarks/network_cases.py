"""TCP and TLS servers."""

import re
import ssl
import tempfile
import time
from contextlib import contextmanager
from os import sched_getaffinity
from pathlib import Path

from benchmarks.launch import libuv, node, ours, output_of, python
from benchmarks.model import FLOOR, BenchmarkError, Case, Peer
from benchmarks.report import FLOOR_MARGIN, Faster, WithinFactor
from benchmarks.servers import WRK_CONNECTIONS, ask, serving

ECHO_SCRIPT = Path(__file__).with_name("echo.lua")


def wrk(url, seconds, *options):
    """Returns the number of responses."""
    command = ["wrk", "-t1", f"-c{WRK_CONNECTIONS}", f"-d{max(round(seconds), 1)}s", *options, url]
    output = output_of(command, cpu=max(sched_getaffinity(0)))
    count = int(re.search(r"(\d+) requests in", output)[1])
    if not count or "Socket errors" in output or "Non-2xx" in output:
        raise BenchmarkError(f"wrong responses under load: {output}")
    return count


def cpu_for_each(server, effort, load):
    if effort.warm_up:
        load(effort.warm_up)
    before = server.cpu_time()
    count = load(effort.duration)
    return (server.cpu_time() - before) / count


def cpu_per_echo(command, effort):
    with serving(command) as server:
        url = f"http://127.0.0.1:{server.port}/"
        return cpu_for_each(server, effort, lambda seconds: wrk(url, seconds, f"-s{ECHO_SCRIPT}"))


@contextmanager
def serving_tls(command):
    """Gives the server, which has a P-256 key, and a function that asks it on a new connection."""
    import trustme  # only these cases need it

    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    with tempfile.NamedTemporaryFile(suffix=".pem") as pem:
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem.name)
        with serving([*command, pem.name]) as server:

            def ask_anew():
                with context.wrap_socket(server.connect(), server_hostname="localhost") as secure:
                    ask(secure)

            yield server, ask_anew


def cpu_per_secure_request(command, effort):
    with serving_tls(command) as (server, ask_anew):
        ask_anew()
        url = f"https://127.0.0.1:{server.port}/"
        return cpu_for_each(server, effort, lambda seconds: wrk(url, seconds))


def cpu_per_handshake(command, effort):
    """Not by wrk, which would resume its sessions."""
    with serving_tls(command) as (server, ask_anew):

        def load(seconds):
            count, end = 0, time.monotonic() + seconds
            while not count or time.monotonic() < end:
                ask_anew()
                count += 1
            return count

        return cpu_for_each(server, effort, load)


def secure(name, title, measure, target):
    peer = Peer("Node", node("hello.js", "plain"), target)
    return Case(name, title, measure, ours("hello.py", "plain"), [peer])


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
            Peer(FLOOR, libuv("echo.c"), WithinFactor(FLOOR_MARGIN)),
            Peer("Node", node("echo.js")),
            Peer("uvloop", python("uvloop_echo.py")),
        ],
    ),
]
