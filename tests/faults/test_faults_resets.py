"""A connection is reset at each point of its conversation, as both of its ends see it."""

import contextlib
import itertools
import os
import select
import socket
import struct
import threading

import pytest
from fault_programs import CONNECTED, HOST
from fault_trial import Trial, describe

STRIDE = int(os.environ.get("PYNODELOOP_FAULT_STRIDE") or 101)


class Relay(contextlib.ExitStack):
    """Passes `allowance` bytes between a client and a server, and then resets both."""

    allowance = None

    def route(self, port):
        self.sizes = []
        self._port, self._peers = port, {}
        self._listener = self.enter_context(socket.create_server((HOST, 0)))
        self._stop, stop = map(self.enter_context, socket.socketpair())
        thread = threading.Thread(target=self._run)
        thread.start()
        self.callback(thread.join)
        self.callback(stop.close)
        return self._listener.getsockname()[1]

    def _run(self):
        ended = set()
        while True:
            watched = [self._stop, self._listener, *(set(self._peers) - ended)]
            ready = select.select(watched, [], [])[0][0]
            if ready is self._stop:
                return self._reset_all()
            if ready is self._listener:
                self._accept()
            elif not self._pass_on(ready):
                ended.add(ready)
                if self._peers.get(ready) in ended:
                    self._peers.pop(self._peers[ready]).close()
                    self._peers.pop(ready).close()

    def _accept(self):
        near, far = self._listener.accept()[0], socket.create_connection((HOST, self._port))
        self._peers |= {near: far, far: near}
        for end in near, far:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def _pass_on(self, source):
        try:
            data = source.recv(65536)
            if (allowance := self.allowance) is not None:
                self.allowance = allowance - len(data)
                if self.allowance <= 0:
                    self.allowance = None
                    self._peers[source].sendall(data[:allowance])
                    self._reset_all()
                    return False
            self.sizes.append(len(data))
            self._peers[source].sendall(data)
            if not data:
                self._peers[source].shutdown(socket.SHUT_WR)
        except OSError:
            self._peers[source].close()
            del self._peers[self._peers.pop(source)]
            source.close()
            return False
        return bool(data)

    def _reset_all(self):
        while self._peers:
            with self._peers.popitem()[0] as end:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@pytest.mark.parametrize("name", CONNECTED)
def test_the_client_is_told_and_the_server_goes_on(name):
    with Relay() as relay, Trial(name, relay.route) as trial:
        descriptors = trial.settled_descriptors()
        ends = list(itertools.accumulate(relay.sizes))
        points = {0, *range(1, ends[-1], STRIDE), *ends, *(end - 1 for end in ends)}
        failures = 0
        for point in sorted(points):
            relay.allowance = point
            outcome = trial.attempt()
            relay.allowance = None
            assert outcome is None or isinstance(outcome, ConnectionError), (
                f"at byte {point}: {describe(outcome)}"
            )
            assert not trial.reports.seen, f"at byte {point}: {describe(trial.reports.seen[0])}"
            failures += outcome is not None
            trial.must_return_to(descriptors)
        trial.must_work()
        assert failures > len(points) / 2
