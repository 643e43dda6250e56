"""How busy the loop and the pool are."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from .. import _native, threadpool
from .._errors import invalid_type

_Buckets = list[tuple[int, int]]  # how many times fell in each, and their nanoseconds in all

_native.trace_monitor()  # measuring begins


class _Reading(NamedTuple):
    """A thread's counters. Times are nanoseconds."""

    idle: int
    busy_now: int
    turns: int
    handles: int
    requests: int
    responses: int
    failures: int
    busy: _Buckets
    pool_wait: _Buckets


def _unpack(buckets: bytes) -> _Buckets:
    numbers = memoryview(buckets).cast("Q")
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _read(monitor: _native.Monitor) -> _Reading:
    counters = monitor.read()
    return _Reading(*counters[:7], _unpack(counters[7]), _unpack(counters[8]))


_NOTHING = _Reading(0, 0, 0, 0, 0, 0, 0, [], [])


@dataclass(frozen=True)
class Metrics:
    """The loop over some time, in milliseconds. `handles`, and what is active or queued, are now.

    The delay is how long an event that came at a random moment would have waited for the loop.
    """

    elapsed: float
    """How long the loop ran."""
    utilization: float
    """The share of the time in which the loop worked, from 0 to 1."""
    delay_p50: float
    """The median delay."""
    delay_p90: float
    """The delay's 90th percentile."""
    delay_p99: float
    """The delay's 99th percentile."""
    delay_max: float
    """The longest delay."""
    turns: int
    """The turns that it took."""
    handles: int
    """The handles, timers and jobs that keep the loop alive now."""
    pool_size: int
    """The size of the process's pool."""
    pool_active: int
    """The pool's jobs that are running now."""
    pool_queued: int
    """The pool's jobs that wait for a thread now."""
    pool_jobs: int
    """The jobs that the pool did for this loop."""
    pool_wait_p50: float
    """A job's median wait for a thread."""
    pool_wait_p99: float
    """The 99th percentile of a job's wait."""
    pool_wait_max: float
    """The longest wait of a job."""
    requests: int
    """The requests received."""
    requests_active: int
    """The requests being served now."""
    requests_failed: int
    """The requests answered with 5xx."""
    _reading: _Reading = field(repr=False, compare=False)

    def as_dict(self) -> dict[str, float]:
        """The figures by name, ready for JSON."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


def _times(now: _Buckets, before: _Buckets) -> list[tuple[float, int]]:
    """(milliseconds, count) for each bucket that has grown, longest first."""
    grown = [
        (count - old_count, total - old_total)
        for (count, total), (old_count, old_total) in zip(
            now, before or [(0, 0)] * len(now), strict=True
        )
    ]
    return [(total / count / 1e6, count) for count, total in reversed(grown) if count > 0]


def _percentile(times: list[tuple[float, int]], share: float) -> float:
    beyond = (1 - share) * sum(count for _, count in times)
    for time, count in times:
        beyond -= count
        if beyond < 0:
            return time
    return 0.0


def _delay(stretches: list[tuple[float, int]], elapsed: float, share: float) -> float:
    """An event waits longer than d if it comes in the first (length - d) of a stretch of work."""
    delay = total = number = 0.0
    for length, count in stretches:
        if length <= delay:
            break
        total += length * count
        number += count
        delay = max((total - (1 - share) * elapsed) / number, 0.0)
    return delay


def _summarise(now: _Reading, before: _Reading) -> Metrics:
    stretches = _times(now.busy, before.busy)
    work = sum(length * count for length, count in stretches)
    work = max(work + (now.busy_now - before.busy_now) / 1e6, 0.0)
    elapsed = work + max(now.idle - before.idle, 0) / 1e6
    stretches = sorted([*stretches, (now.busy_now / 1e6, 1)], reverse=True)
    waits = _times(now.pool_wait, before.pool_wait)
    pool = threadpool.stats()
    return Metrics(
        elapsed=elapsed,
        utilization=work / elapsed if elapsed else 0.0,
        delay_p50=_delay(stretches, elapsed, 0.5),
        delay_p90=_delay(stretches, elapsed, 0.9),
        delay_p99=_delay(stretches, elapsed, 0.99),
        delay_max=stretches[0][0],
        turns=now.turns - before.turns,
        handles=now.handles,
        pool_size=pool.size,
        pool_active=pool.active,
        pool_queued=pool.queued,
        pool_jobs=sum(count for _, count in waits),
        pool_wait_p50=_percentile(waits, 0.5),
        pool_wait_p99=_percentile(waits, 0.99),
        pool_wait_max=_percentile(waits, 1),
        requests=now.requests - before.requests,
        requests_active=max(now.requests - now.responses, 0),
        requests_failed=now.failures - before.failures,
        _reading=now,
    )


def metrics(since: Metrics | None = None) -> Metrics:
    """Measure this thread's loop since an earlier result, or since this module was imported."""
    if since is not None and not isinstance(since, Metrics):
        raise invalid_type("since", "an earlier result of metrics()", since)
    now = _read(_native.trace_monitor())
    if (loop := _native.existing_loop()) is not None:
        now = now._replace(handles=loop._alive)
    return _summarise(now, since._reading if since else _NOTHING)


class Collector:
    """This thread's metrics for Prometheus: `REGISTRY.register(Collector())`.

    Any thread may collect, even during a stall. Quantiles cover the last minute or two.
    """

    _WINDOW = 60_000

    def __init__(self) -> None:
        self._monitor = _native.trace_monitor()
        self._marks = _NOTHING, _NOTHING

    def collect(self) -> Iterator[Any]:
        """Give the metric families, in Prometheus's units."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        now, (older, newer) = _read(self._monitor), self._marks
        if _summarise(now, newer).elapsed > self._WINDOW:
            self._marks = (older := newer), now
        total, recent = _summarise(now, _NOTHING), _summarise(now, older)
        busy = total.elapsed * total.utilization / 1000
        for name, meaning, value in (
            ("loop_busy_seconds", "Time that the loop has worked.", busy),
            ("loop_idle_seconds", "Time that the loop has waited for events.", now.idle / 1e9),
            ("loop_turns", "Turns that the loop has taken.", total.turns),
            ("pool_jobs", "Jobs that have come back from the pool.", total.pool_jobs),
            ("requests", "HTTP requests received.", total.requests),
            ("requests_failed", "HTTP requests answered with 5xx.", total.requests_failed),
        ):
            yield CounterMetricFamily(f"pynodeloop_{name}", meaning, value)
        for name, meaning, value in (
            ("loop_utilization", "The share of recent time spent working.", recent.utilization),
            ("handles", "What keeps the loop alive: handles, timers and jobs.", total.handles),
            ("pool_size", "Threads that may compute at once.", total.pool_size),
            ("pool_active", "Jobs that are running.", total.pool_active),
            ("pool_queued", "Jobs that wait for a thread.", total.pool_queued),
            ("requests_active", "HTTP requests being served.", total.requests_active),
        ):
            yield GaugeMetricFamily(f"pynodeloop_{name}", meaning, value)
        figures = recent.as_dict()
        for name, prefix, meaning in (
            ("loop_delay_seconds", "delay", "How long an event would have waited for the loop."),
            ("pool_wait_seconds", "pool_wait", "How long jobs waited for a thread."),
        ):
            family = GaugeMetricFamily(f"pynodeloop_{name}", meaning, labels=["quantile"])
            for quantile, suffix in (("0.5", "p50"), ("0.9", "p90"), ("0.99", "p99"), ("1", "max")):
                if f"{prefix}_{suffix}" in figures:
                    family.add_metric([quantile], figures[f"{prefix}_{suffix}"] / 1000)
            yield family
