"""Measures of an HTTP server, taken from outside. Each takes a command and an effort.

A server prints the loopback port that it listens on, and answers every request with BODY.
"""

import ctypes
import os
import re
import resource
import select
import shlex
import socket
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks import wrk
from benchmarks.launch import PATIENCE, start
from benchmarks.model import BenchmarkError

BODY = b"Hello, world!"
GAIN = 0.95
REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


class Server:
    def __init__(self, pid, port):
        self.pid = pid
        self.port = port
        self.url = f"http://127.0.0.1:{port}/"

    def cpu_time(self):
        """User and system seconds of all threads. /proc counts them only in ticks of 10 ms."""
        clock = ctypes.c_int()
        if error := ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)):
            raise BenchmarkError(f"the server has no CPU clock: {os.strerror(error)}")
        return time.clock_gettime(clock.value)

    def resident_bytes(self):
        summary = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(re.search(r"^Rss:\s+(\d+) kB", summary, re.M)[1]) * 1024

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def load(self, seconds, depth=1):
        """Runs wrk, checks what it received, and returns the number of responses."""
        with self.connect() as connection:
            size = len(ask(connection))
        summary = wrk.load(self.url, seconds, depth=depth)
        # wrk may stop halfway through a response on each connection.
        if abs(summary.bytes - summary.responses * size) > wrk.CONNECTIONS * size:
            raise BenchmarkError(f"wrong responses under load ({size} bytes each): {summary}")
        return summary.responses

    def cpu_for_each(self, effort, load):
        """Yields its CPU seconds for each of the operations that `load(seconds)` counts."""

        def turn():
            before = self.cpu_time()
            count = load(effort.load)
            return (self.cpu_time() - before) / count

        # A compiler may need seconds, so the warm-up lasts until two turns have gained nothing.
        costs = []
        while effort.warm_up and (len(costs) < 3 or min(costs[-2:]) < GAIN * min(costs[:-2])):
            costs.append(turn())
        while True:
            yield turn()


def ask(connection):
    """Sends one request, and returns the response once it is known to be right."""
    connection.sendall(REQUEST)
    response = b""
    while b"\r\n\r\n" not in response and (data := connection.recv(4096)):
        response += data
    head, _, body = response.partition(b"\r\n\r\n")
    wanted = {b"http/1.1 200 ok", b"content-type: text/plain", b"content-length: %d" % len(BODY)}
    if not wanted <= set(head.lower().split(b"\r\n")):
        raise BenchmarkError(f"wrong response head: {head!r}")
    while len(body) < len(BODY) and (data := connection.recv(4096)):
        body += data
    if body != BODY:
        raise BenchmarkError(f"wrong response body: {body!r}")
    return head + b"\r\n\r\n" + body


@contextmanager
def serving(command, *, pinned=True):
    """Runs the server on the first core, if `pinned`; wrk gets the last."""
    with start(command, cpu=min(os.sched_getaffinity(0)) if pinned else None) as process:
        try:
            ready, _, _ = select.select([process.stdout], [], [], PATIENCE)
            port = process.stdout.readline().strip() if ready else ""
            if not port.isdigit():
                raise BenchmarkError(f"{shlex.join(command)} did not print its port")
            yield Server(process.pid, int(port))
        except OSError as error:
            raise BenchmarkError(f"{shlex.join(command)}: {error}") from None
        finally:
            process.kill()


def cpu_per_request(command, effort, *, depth=1):
    """Seconds of the server's CPU, with `depth` requests pipelined on each connection."""
    with serving(command) as server:
        yield from server.cpu_for_each(effort, lambda seconds: server.load(seconds, depth))


def memory_after_load(command, effort):
    with serving(command) as server:
        server.load(effort.load)
        return server.resident_bytes()


def memory_per_connection(command, effort):
    """Resident bytes added by a connection that has made one request and stays open."""
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))  # the server inherits it
    with serving(command) as server, ExitStack() as stack:
        first = stack.enter_context(server.connect())
        ask(first)
        before = server.resident_bytes()
        for _ in range(effort.connections):
            ask(stack.enter_context(server.connect()))
        growth = server.resident_bytes() - before
        ask(first)  # a server that had closed the oldest would look smaller than it is
        return growth / effort.connections


def idle_cpu(command, effort):
    """Seconds of CPU in each second that the server waits, with one connection open."""
    with serving(command) as server, server.connect() as connection:
        ask(connection)
        time.sleep(max(effort.warm_up, 0.1))
        before = server.cpu_time()
        time.sleep(effort.duration)
        return (server.cpu_time() - before) / effort.duration
