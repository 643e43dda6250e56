"""The cases on HTTP clients. Each client makes GET requests of our hello server."""

from dataclasses import replace

from benchmarks import servers, workloads
from benchmarks.launch import node, ours, python
from benchmarks.model import Case, Peer
from benchmarks.report import Faster


def cpu_per_request(command, effort, *, batch=500):
    """Seconds of the client's CPU. It checks the status and the body of every response."""
    with servers.serving(ours("hello.py", "plain")()) as server:
        longer = replace(effort, warm_up=3 * effort.warm_up)  # for Node's compiler
        yield from workloads.per_operation([*command, server.url], longer, batch=batch, clock="cpu")


def case(name, title, function, connections):
    arguments = function, str(connections)
    peers = [
        Peer("Node", node("clients.js", *arguments), Faster(2)),
        Peer("aiohttp on uvloop", python("aiohttp_client.py", "get", str(connections)), Faster(2)),
    ]
    return Case(name, title, cpu_per_request, ours("clients.py", *arguments), peers)


CLIENT_CASES = [
    case("client_request", "client CPU for `http.get`, 50 kept connections", "request", 50),
    case("client_request_serial", "the same, on one connection", "request", 1),
    case("client_fetch", "client CPU for `fetch` and `text()`, 50 kept connections", "fetch", 50),
    case("client_fetch_serial", "the same, on one connection", "fetch", 1),
]
