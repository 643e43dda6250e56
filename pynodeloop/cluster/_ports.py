"""The listening sockets that a primary owns, so that their queues outlive any worker."""

import contextlib
import errno
import itertools
import os
import socket
import stat
from collections.abc import Callable
from typing import NamedTuple

from .. import _native
from ..net._bind import Options
from ..net._listening import Listening, Place, open_sockets


def _is_abandoned(path: str) -> bool:
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return (
            stat.S_ISSOCK(os.lstat(path).st_mode) and probe.connect_ex(path) == errno.ECONNREFUSED
        )
    return False


def open_place(place: Place, options: Options) -> Listening:
    """Listen there. A primary that was killed has left its socket's file, which nobody serves."""
    try:
        return open_sockets(place, options)
    except OSError as error:
        if error.errno != errno.EADDRINUSE or place.path is None or not _is_abandoned(place.path):
            raise
    os.unlink(place.path)
    return open_sockets(place, options)


class Loan(NamedTuple):
    """The sockets of one place, and who is using them."""

    number: int
    listening: Listening
    holders: set[object]


class Ports:
    """Opens each place once, and lends it to every worker that asks."""

    def __init__(self) -> None:
        self._loans: dict[tuple[Place, int], Loan] = {}
        self._numbers = itertools.count()
        self._table: int | None = None
        self._seats: dict[object, int] = {}
        self.open: Callable[[Place, Options], Listening] = open_place

    def seat(self, worker: object) -> tuple[int, int]:
        """Return the table by which the workers keep level, and this one's place in it."""
        if self._table is None:
            self._table = _native.new_table()
        if worker not in self._seats:
            taken = set(self._seats.values())
            self._seats[worker] = next(seat for seat in itertools.count() if seat not in taken)
        return self._table, self._seats[worker]

    def lend(self, worker: object, place: Place, options: Options) -> Loan:
        """A worker's second server on port 0 shares with the second servers of the others."""
        rank = 0
        while (place, rank) in self._loans and worker in self._loans[place, rank].holders:
            rank += 1
        if (place, rank) not in self._loans:
            listening = self.open(place, options)
            self._loans[place, rank] = Loan(next(self._numbers), listening, set())
        loan = self._loans[place, rank]
        loan.holders.add(worker)
        return loan

    def count_lent(self, worker: object) -> int:
        """Return how many places a worker holds."""
        return sum(worker in loan.holders for loan in self._loans.values())

    def take_back(self, worker: object, number: int) -> None:
        """A worker has closed its server. If it was the last, the place is closed."""
        for key, loan in list(self._loans.items()):
            if loan.number == number:
                loan.holders.discard(worker)
                if not loan.holders:
                    self._close(key)

    def forget(self, worker: object) -> None:
        """A worker has gone. Its places stay open for its successor."""
        for loan in self._loans.values():
            loan.holders.discard(worker)
        if self._table is not None and worker in self._seats:
            _native.clear_seat(self._table, self._seats.pop(worker))
            if not self._seats:
                os.close(self._table)
                self._table = None

    def close_unused(self) -> None:
        """Close the places that no worker holds."""
        for key in [key for key, loan in self._loans.items() if not loan.holders]:
            self._close(key)

    def close(self) -> None:
        """Close every place. Those that a worker still holds end with its copy."""
        for key in list(self._loans):
            self._close(key)

    def disown(self) -> None:
        """Close a forked child's copies of the sockets. Their files are still the parent's."""
        while self._loans:
            for listener in self._loans.popitem()[1].listening.sockets:
                listener.close()

    def _close(self, key: tuple[Place, int]) -> None:
        listening = self._loans.pop(key).listening
        for listener in listening.sockets:
            listener.close()
        listening.release()
