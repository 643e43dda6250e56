"""Clients that never retry, for counting what a reload loses. Their server answers with its pid."""

import http.client
import socket
import threading
import time
from contextlib import suppress

from benchmarks.model import BenchmarkError

PATIENCE = 40  # seconds
LONGEST_VISIT = 300
FAILURES = (OSError, http.client.HTTPException, ValueError)


def connect(port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)


def ask_pid(connection, method="GET", keep_alive=True):
    """After `Connection: close` the next call connects anew; after a silent close it raises."""
    headers = {} if keep_alive else {"Connection": "close"}
    try:
        connection.request(method, "/", b"x" * 100 if method == "POST" else None, headers)
        response = connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise ValueError(f"status {response.status}")
        return int(body)
    except FAILURES:
        keep_alive = False
        raise
    finally:
        if not keep_alive:
            connection.close()


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise BenchmarkError(f"waited in vain for {what}")
        time.sleep(0.005)
    return result


class Visitors:
    """Half of them keep their connections alive, and half of each kind POST."""

    def __init__(self, port, count=32, pause=0.02, grace=PATIENCE):
        self._grace = grace
        self.failures = []
        self.answers = []  # pids
        self.first_answered = {}  # a pid's time
        self._done = threading.Event()
        self._connections = [connect(port) for _ in range(count)]
        self._threads = [
            threading.Thread(target=self._visit, args=(connection, number, pause))
            for number, connection in enumerate(self._connections)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        """A request that is still unanswered after `grace` seconds fails."""
        self._done.set()
        deadline = time.monotonic() + self._grace
        for thread, connection in zip(self._threads, self._connections, strict=True):
            thread.join(max(deadline - time.monotonic(), 0))
            if waiting := connection.sock:
                with suppress(OSError):  # its thread has just closed it
                    waiting.shutdown(socket.SHUT_RDWR)
            thread.join()

    def wait_for_workers(self, count, besides=()):
        """Returns the pids, once that many others have answered."""

        def found():
            pids = set(self.first_answered.copy()) - set(besides)
            return len(pids) >= count and pids

        return wait_for(found, f"{count} workers to answer")

    def wait_for_answers(self, count):
        total = len(self.answers) + count
        wait_for(lambda: len(self.answers) >= total, f"{count} answers")

    def _visit(self, connection, number, pause):
        deadline = time.monotonic() + LONGEST_VISIT
        while not self._done.wait(pause) and time.monotonic() < deadline:
            try:
                pid = ask_pid(connection, "POST" if number & 2 else "GET", not number & 1)
            except FAILURES as error:
                self.failures.append(error)
            else:
                self.first_answered.setdefault(pid, time.monotonic())
                self.answers.append(pid)
        connection.close()
