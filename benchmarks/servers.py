"""Measures of an HTTP server, taken from outside. Each takes a command and an effort.

A server prints the loopback port that it listens on, and answers every request with BODY.
"""

import ctypes
import os
import re
import shlex
import socket
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchmarks import wrk
from benchmarks.launch import PATIENCE, next_line, start
from benchmarks.model import QUICK, BenchmarkError

BODY = b"Hello, world!"
GAIN = 0.95
PAUSE = 0.002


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

    def is_runnable(self):
        """On a busy machine, a thread may have work and yet get no CPU time."""
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            with suppress(OSError):  # it has ended
                if (thread / "stat").read_text().rpartition(")")[2].startswith(" R"):
                    return True
        return False

    def settle(self):
        """Waits until it has done what it was asked, so that none of that escapes the turn."""
        deadline, before = time.monotonic() + 1, -1
        while time.monotonic() < deadline:
            if (now := self.cpu_time()) - before < 0.1 * PAUSE and not self.is_runnable():
                break
            before = now
            time.sleep(PAUSE)

    def cpu_for_each(self, effort, load):
        """Yields its CPU seconds for each of the operations that `load(seconds)` counts."""

        def turn(seconds):
            before = self.cpu_time()
            count = load(seconds)
            self.settle()
            return (self.cpu_time() - before) / count

        # A compiler may need seconds, so its warm-up lasts until a turn has gained nothing.
        if effort.warm_up:
            best = min(turn(effort.warm_up), turn(effort.warm_up))
            while effort.warm_up > effort.load and (cost := turn(effort.warm_up)) < GAIN * best:
                best = cost
        while True:
            yield turn(effort.load)

    def cpu_under_wrk(self, effort, url=None, **options):
        """Yields its CPU seconds for a request. The options are those of `wrk.paused`."""
        with wrk.paused(url or self.url, **options) as load:
            load(0)  # connecting is no part of a request's cost
            self.settle()
            yield from self.cpu_for_each(effort, load)

    def response_size(self):
        with self.connect() as connection:
            return len(ask(connection))


def ask(connection, path="/"):
    """Sends one request, and returns the response once it is known to be right."""
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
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
            port = next_line(process).strip()
            if not port.isdigit():
                raise BenchmarkError(f"{shlex.join(command)} did not print its port")
            yield Server(process.pid, int(port))
        except OSError as error:
            raise BenchmarkError(f"{shlex.join(command)}: {error}") from None
        finally:
            process.kill()


def cpu_per_request(command, effort, *, depth=1, connections=wrk.CONNECTIONS):
    """Seconds of the server's CPU, with `depth` requests pipelined on each connection."""
    with serving(command) as server:
        options = {"depth": depth, "connections": connections, "size": server.response_size()}
        yield from server.cpu_under_wrk(effort, **options)


def memory_after_load(command, effort):
    with serving(command) as server:
        with wrk.paused(server.url, size=server.response_size()) as load:
            load(10 * effort.load)
        return server.resident_bytes()


def memory_per_connection(command, effort, *, connections=10_000):
    """Resident bytes added by a connection that has made one request and stays open."""
    connections = min(connections, 500) if effort is QUICK else connections
    with serving(command) as server, ExitStack() as stack:
        first = stack.enter_context(server.connect())
        ask(first)
        before = server.resident_bytes()
        for _ in range(connections):
            ask(stack.enter_context(server.connect()))
        growth = server.resident_bytes() - before
        ask(first)  # a server that had closed the oldest would look smaller than it is
        return growth / connections


def idle_cpu(command, effort):
    """Seconds of CPU in each second that the server waits, with one connection open."""
    with serving(command) as server, server.connect() as connection:
        ask(connection)
        time.sleep(0.3)
        while True:
            before = server.cpu_time()
            time.sleep(0.5)
            yield (server.cpu_time() - before) / 0.5
