"""The fake clock."""

import math
import time
from collections.abc import Awaitable
from datetime import datetime

from .._compat import running_asyncio_loop
from .._errors import invalid_type, invalid_value
from .._loop import Loop
from .._native import Promise, set_immediate

_MILLISECOND = 1_000_000
_SECOND = 1000 * _MILLISECOND
_NAP = _MILLISECOND // 2

# These may wait for ever, and on loopback their events come at once. Whatever else keeps the loop
# alive is work that will end by itself, in real time.
_PASSIVE = ("Server", "TCP", "FSWatcher")
# Even loopback can lag, so the longer a jump, which may be to a deadline, the longer the wait.
_JUMP_PER_WAIT = 10_000
_LONGEST_WAIT = 20 * _MILLISECOND


def _check_number(value: object, argument: str) -> float:
    if not isinstance(value, int | float):
        raise invalid_type(argument, "a number of milliseconds", value)
    if not 0 <= value < math.inf:
        raise invalid_value(argument, "finite, and 0 or more", value)
    return value


class FakeClock:
    """Replaces a loop's clock, for the rest of its life: its timers, asyncio's, and `now()`.

    It stands still while code runs, and jumps to the next timer when the loop would wait.
    """

    patience: float = 0
    """Real milliseconds of quiet before a jump, for peers that the loop knows nothing of."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        # A whole second keeps the sums of asyncio's floats as exact as they can be.
        self._start = (time.monotonic_ns() // _SECOND + 1) * _SECOND
        self._awaited, self._awaited_since = 0, 0
        loop._fake_wait = self._wait
        loop._fake_time = self._start
        self.set_time(time.time_ns() // _MILLISECOND)

    @property
    def elapsed(self) -> float:
        """The milliseconds that it has moved."""
        return round((self._loop._fake_time - self._start) / _MILLISECOND, 3)

    def set_time(self, when: float | datetime) -> None:
        """Set what `now()` returns, as milliseconds since 1970. Timers are not affected."""
        milliseconds = when.timestamp() * 1000 if isinstance(when, datetime) else when
        nanoseconds = round(_check_number(milliseconds, "when")) * _MILLISECOND
        # The extra microsecond absorbs the rounding of asyncio's seconds.
        self._loop._fake_epoch = nanoseconds + 1000 - self._loop._fake_time

    def tick(self, milliseconds: float) -> Awaitable[None]:
        """Let that time pass, and run all that comes due. In a coroutine, await the result."""
        loop = self._loop
        delay = _check_number(milliseconds, "milliseconds") / 1000
        passed, resolve, _ = Promise.with_resolvers()
        # The immediate comes after the other timers of the last instant.
        loop.call_later(delay, set_immediate, resolve)
        if running_asyncio_loop() is None:
            loop.run_until_complete(passed)
        return passed

    def _wait(self, due: int) -> None:
        """The loop calls this in place of waiting, and polls again afterwards."""
        loop, now = self._loop, time.monotonic_ns()
        if due != self._awaited:
            self._awaited, self._awaited_since = due, now
        left = self._awaited_since + self._real_time_for(due - loop._fake_time) - now
        if left > 0:
            time.sleep(min(left, _NAP) / _SECOND)
        else:
            loop._fake_time = max(loop._fake_time, due)

    def _real_time_for(self, jump: int) -> float:
        loop = self._loop
        kinds = {kind for kind, _, referenced in loop._holders(False) if referenced}
        awaits_a_thread = not loop._has_work() and not loop._asyncio_is_busy()
        if awaits_a_thread or kinds.difference(_PASSIVE) or loop._asyncio_awaits_an_end():
            return jump
        has_sockets = "TCP" in kinds or loop._watch_count > 1
        lag = min(jump // _JUMP_PER_WAIT, _LONGEST_WAIT) if has_sockets else 0
        return min(jump, max(lag, self.patience * _MILLISECOND))
