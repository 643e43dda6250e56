"""Traffic as programs really have it: large heads and bodies, new connections, bulk and names."""

import json
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPResponse
from pathlib import Path

from benchmarks import servers, workloads, wrk
from benchmarks.launch import loop_peers, node, ours, python
from benchmarks.model import KERNEL, KIB, MIB, OPENSSL, BenchmarkError, Case, Peer
from benchmarks.network_cases import issued_certificate


def request(path, *fields, body=None):
    lines = [f"{'GET' if body is None else 'POST'} {path} HTTP/1.1", "Host: localhost", *fields]
    return "\r\n".join([*lines, "", ""]).encode() + (body or b"")


def posting(path, kind, body):
    return request(path, f"Content-Type: {kind}", f"Content-Length: {len(body)}", body=body)


# Each of these makes a request of about `size` bytes, and the body that is due in answer.


def with_cookies(size):
    values = [f"{i:03}%20{'abcdefghij' * 9}" for i in range(max(size // 100, 1))]
    fields = [f"X-Request-Field-{i}: an ordinary value, number {i}" for i in range(28)]
    cookies = "; ".join(f"c{i}={value}" for i, value in enumerate(values))
    return request("/headers", *fields, f"Cookie: {cookies}"), b"000 " + b"abcdefghij" * 9


def with_headers(size):
    text, _ = with_cookies(size)
    values = [line.partition(b": ")[2] for line in text.split(b"\r\n")]
    return text, b"%d" % sum(map(len, values))


def with_form(size):
    fields = "".join(f"&name{i}=value+{i}%2C" for i in range(size // 20))
    body = f"q=caf%C3%A9+au+lait{fields}".encode()
    return posting("/form", "application/x-www-form-urlencoded", body), "café au lait".encode()


def with_json(size):
    users = [
        {"id": i, "name": f"user {i}", "email": f"u{i}@example.com", "score": i + 0.25, "tags": []}
        for i in range(size // 85)
    ]
    body = json.dumps(users, separators=(",", ":")).encode()
    return posting("/json", "application/json", body), body


def in_chunks(size):
    body = b"1000\r\n%s\r\n" % bytes(4096) * (size // 4096) + b"0\r\n\r\n"
    return request("/upload", "Transfer-Encoding: chunked", body=body), b"%d" % size


def asking_for_pieces(size):
    return request(f"/stream?{size // KIB}"), b"x" * size


def plain(path, *fields):
    return lambda size: (request(path, *fields), b"ok")


def cpu_per_request(command, effort, *, make, size=0, connections=wrk.CONNECTIONS):
    sent, due = make(size)
    with servers.serving(command) as server, tempfile.NamedTemporaryFile() as file:
        with server.connect() as connection, closing(HTTPResponse(connection)) as response:
            connection.sendall(sent)
            response.begin()
            if (response.status, response.read()) != (200, due):
                raise BenchmarkError(f"wrong response to {sent[:40]!r}")
        Path(file.name).write_bytes(sent)
        lua = f'local sent = io.open("{file.name}"):read("*a") function request() return sent end'
        yield from server.cpu_under_wrk(effort, lua=lua, connections=connections, at_least=len(due))


def served(name, title, make, remains="", **sizes):
    face, measure = name.partition("_")[0], partial(cpu_per_request, make=make, **sizes)
    asgi_ours, *asgi_peers = (
        Peer(server, python("asgi_server.py", server.lower(), "traffic"))
        for server in ("pynodeloop", "uvicorn", "Granian")
    )
    program, peers = {
        "http": (ours("traffic.py", face), [Peer("Node", node("traffic.js", face)), *asgi_peers]),
        "express": (ours("traffic.py", face), [Peer("Express on Node", node("traffic.js", face))]),
        "asgi": (asgi_ours.program, asgi_peers),
    }[face]
    return Case(name, title, measure, program, peers, remains=remains)


@contextmanager
def certificate():
    with issued_certificate() as (_, path):
        yield path


@contextmanager
def large_download():
    with servers.serving(ours("traffic.py", "http")()) as server:
        yield f"{server.url}large"


def cpu_per_operation(command, effort, *, batch, argument):
    with argument() as text:
        yield from workloads.per_operation([*command, text], effort, batch=batch, clock="cpu")


def timed(name, title, function, batch, remains, *, argument=None, on_loops=True):
    measure = partial(workloads.per_operation, batch=batch, clock="cpu")
    if argument is not None:
        measure = partial(cpu_per_operation, batch=batch, argument=argument)
    peers = [Peer("Node", node("network.js", function))]
    if function == "fetch":
        peers.append(Peer("aiohttp on uvloop", python("aiohttp_client.py", function)))
    elif on_loops:
        peers += loop_peers("asyncio_network.py", function)
    return Case(name, title, measure, ours("network.py", function), peers, remains=remains)


# fmt: off
TRAFFIC_CASES = [
    served("http_headers", "server CPU to read 30 headers, with 4 KiB of cookies", with_headers,
           f"{KERNEL}, and a string for each header", size=4 * KIB),
    served("http_connection", "a request on a new connection", plain("/", "Connection: close"),
           KERNEL),
    served("http_alone", "a request, with one connection", plain("/"), KERNEL, connections=1),
    served("http_crowd", "the same, with 10,000", plain("/"), KERNEL, connections=10_000),
    served("http_waiting", "an async handler that sleeps 1 ms, 256 connections", plain("/wait"),
           "the kernel, and asyncio's Task and `sleep`", connections=256),
    served("http_upload", "an upload of 1 MiB in chunks of 4 KiB", in_chunks, KERNEL, size=MIB,
           connections=4),
    served("express_cookies", "`req.cookies` of 4 KiB, among 30 headers", with_cookies,
           size=4 * KIB),
    served("express_form", "a URL-encoded form of 1 KiB", with_form, size=KIB),
    served("express_json_1k", "1 KiB of JSON, parsed and sent back", with_json, size=KIB),
    served("express_json_1m", "the same, of 1 MiB", with_json,
           "CPython's `json` decoder, and its `repr` of floats", size=MIB, connections=2),
    served("asgi_upload", "the upload, to a raw ASGI app", in_chunks,
           f"{KERNEL}, and joining the chunks", size=MIB, connections=4),
    served("asgi_stream", "a response in 50 pieces of 1 KiB", asking_for_pieces,
           f"{KERNEL}: each piece is written before `send` returns", size=50 * KIB, connections=16),
    timed("tcp_connect", "both ends of a `net.connect`, greeted and closed", "connect", 200,
          "the kernel, and the dialer's Python"),
    timed("tcp_bulk", "both ends of 1 MiB, in writes of 64 KiB", "bulk", 50,
          f"{KERNEL}, and one copy into `bytes`"),
    timed("tls_bulk", "the same, over TLS", "bulk", 30, f"{OPENSSL} and {KERNEL}",
          argument=certificate),
    timed("websocket_broadcast", "both ends of 64 bytes to each of 100 clients", "broadcast",
          10_000, KERNEL, on_loops=False),
    timed("client_fetch_1m", "client CPU for `fetch` of 1 MiB", "fetch", 40,
          f"{KERNEL}, and two copies", argument=large_download),
    timed("dns_lookup", "`dns.lookup` of localhost", "lookup", 500,
          "waking a pool thread, and `getaddrinfo`"),
    timed("url_parse", "a `URL`, its path and one parameter", "parse_url", 5000,
          "ada-url's binding, through cffi", on_loops=False),
]
# fmt: on
