"""What a load test found. Times are milliseconds."""

import bisect
import itertools
import math
import struct
from fractions import Fraction
from typing import Any, NamedTuple

from .._errors import invalid_value
from ._plan import Plan

PERCENTILES = (50, 66, 75, 80, 90, 95, 98, 99, 99.9, 100)

# The layouts and stand-in statuses of csrc/proto/load_tally.h.
_SAMPLE, _INTERVAL = struct.Struct("3Q"), struct.Struct("4Q")
_FAILED, _TIMED_OUT = 0, 1

_NANOSECONDS = 1e6  # in a millisecond
_JSON_VERSION = 1


class Sample(NamedTuple):
    """One request. Times are milliseconds, from the start of the test."""

    start: float
    """When it began, or at a steady rate when it was due."""
    latency: float
    """How long it took from then."""
    status: int | None
    """The response's status, or None without one."""
    outcome: str
    """`"2xx"`, `"non-2xx"`, `"timeout"` or `"error"`."""


class Interval(NamedTuple):
    """A stretch of the test: the requests that ended in it, and the slowest that began in it."""

    start: float
    """When it began."""
    length: float
    """How long it lasted."""
    ok: int
    """The responses that were 2xx."""
    non_2xx: int
    """The other responses."""
    failed: int
    """The requests without a whole response."""
    slowest: float | None
    """The longest latency, or None if no request has one."""


class Measurements:
    """The figures of a test."""

    def __init__(self, plan: Plan, report: dict[str, Any], *, interrupted: bool) -> None:
        self.plan = plan
        """The options."""
        self.interrupted = interrupted
        """Whether it was ended early."""
        self.statuses: dict[int, int] = dict(report["statuses"])
        """The count of responses by status. Redirects are not followed."""
        self.errors: dict[str, int] = dict(report["errors"])
        """The count of failures by code, such as `"ECONNRESET"` or `"timeout"`."""
        if timeouts := self.statuses.pop(_TIMED_OUT, 0):
            self.errors["timeout"] = timeouts
        self.failed: int = self.statuses.pop(_FAILED, 0) + timeouts
        """The requests that ended without a whole response."""
        self.responses = sum(self.statuses.values())
        """The whole responses."""
        self.non_2xx = sum(count for status, count in self.statuses.items() if status // 100 != 2)
        """The responses that were not 2xx."""
        self.requests = self.responses + self.failed
        """The requests that ended: `responses` and `failed` together."""
        self.unfinished: int = report["unfinished"]
        """The requests still open at the end."""
        self.longest_unfinished: float = report["longest_unfinished"] / _NANOSECONDS
        """How long the oldest request still open at the end had waited."""
        self.connections: int = report["connections"]
        """The connections that were opened."""
        self.bytes_read: int = report["bytes_read"]
        """All the bytes that were received."""
        self.body_bytes: int = report["body_bytes"]
        """The bytes of the responses' bodies."""
        self.elapsed: float = report["elapsed"] / _NANOSECONDS
        """The test's length."""
        self.requests_per_second = self.responses / self.elapsed * 1000
        """The responses in each second of the test."""

        timed = self.responses + timeouts
        self.min, self.mean, self.max, self.stdev = (
            float(value) / _NANOSECONDS if timed else math.nan
            for value in (
                report["fastest"],
                report["mean"],
                report["slowest"],
                math.sqrt(report["squared_deviations"] / max(timed - 1, 1)),
            )
        )
        """The least, the mean and the greatest latency, and its standard deviation; or NaN."""
        self._latencies: list[int] = list(report["latencies"])
        self._ranks: list[int] = list(itertools.accumulate(report["latencies"].values()))
        self.p50, self.p90, self.p99 = map(self.percentile, (50, 90, 99))
        """The latency that this percentage of the requests kept within, or NaN."""
        self._samples: bytes = report["samples"]
        self._intervals: bytes = report["intervals"]
        self._interval_length: float = report["interval_length"] / _NANOSECONDS

    def percentile(self, percent: float) -> float:
        """Return the latency that `percent` of the requests kept within, or NaN if none has one."""
        if not 0 <= percent <= 100:
            raise invalid_value("percent", "from 0 to 100", percent)
        if not self._ranks:
            return math.nan
        # As a float, 99.9% of 1,000 is a little over 999.
        rank = math.ceil(Fraction(str(percent)) * self._ranks[-1] / 100)
        if rank <= 1 or rank == self._ranks[-1]:
            return self.min if rank <= 1 else self.max
        latency = self._latencies[bisect.bisect_left(self._ranks, rank)] / _NANOSECONDS
        return min(max(latency, self.min), self.max)

    def samples(self) -> list[Sample]:
        """Return the requests in order of their start: all, or 100,000 chosen at random."""
        return [
            Sample(
                start / _NANOSECONDS,
                latency / _NANOSECONDS,
                status if status > _TIMED_OUT else None,
                _name_outcome(status),
            )
            for start, latency, status in sorted(_SAMPLE.iter_unpack(self._samples))
        ]

    def timeline(self) -> list[Interval]:
        """Return the test cut into at most 256 intervals, which count every request."""
        length = self._interval_length
        return [
            Interval(
                start := index * length,
                min(length, self.elapsed - start),
                ok,
                non_2xx,
                failed,
                slowest / _NANOSECONDS or None,
            )
            for index, (ok, non_2xx, failed, slowest) in enumerate(
                _INTERVAL.iter_unpack(self._intervals)
            )
            if index * length < self.elapsed
        ]

    def to_json(self) -> dict[str, Any]:
        """Return the plan and the figures as `json` can write them, with None for NaN."""
        latency = {name: getattr(self, name) for name in ("min", "mean", "stdev", "max")}
        latency |= {f"p{percent}": self.percentile(percent) for percent in PERCENTILES}
        figures = (
            "interrupted elapsed requests responses requests_per_second non_2xx failed errors "
            "unfinished longest_unfinished connections bytes_read body_bytes"
        )
        return {
            "version": _JSON_VERSION,
            "plan": dict(vars(self.plan)),
            **{name: getattr(self, name) for name in figures.split()},
            "statuses": {str(status): count for status, count in self.statuses.items()},
            "latency": {name: None if math.isnan(ms) else ms for name, ms in latency.items()},
        }


def _name_outcome(status: int) -> str:
    if status <= _TIMED_OUT:
        return "timeout" if status == _TIMED_OUT else "error"
    return "2xx" if status // 100 == 2 else "non-2xx"
