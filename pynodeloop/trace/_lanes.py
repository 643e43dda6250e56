"""The lanes of a timeline, which a chart and a terminal draw alike."""

from collections import defaultdict
from typing import Literal, NamedTuple

from ._events import LOOP, Events

State = Literal["working", "idle", "queued", "open"]
Bar = tuple[int, int, str]  # start and end in nanoseconds, and a name

MEANINGS: dict[State, str] = {
    "working": "working",
    "idle": "waiting for events",
    "queued": "job waiting for a thread",
    "open": "request being served",
}
_LANE_ORDER = (LOOP, "pool", "file", "dns")
_MOST_ROWS = 4
_SHORTEST_WAIT_SHOWN = 0.02  # of the whole


class Lane(NamedTuple):
    """One row. `rests` are the loop's waits, and `callbacks` say what its work was."""

    name: str
    state: State
    bars: list[Bar]
    rests: list[Bar]
    callbacks: list[Bar]


def thread_order(thread: str) -> tuple[int, int]:
    """The loop first, and then the pool's threads."""
    lane, _, number = thread.partition("-")
    return _LANE_ORDER.index(lane), int(number or 0)


def _stack(name: str, state: State, bars: list[Bar]) -> list[Lane]:
    """Give bars that overlap rows of their own, or one row to all if that would take too many."""
    rows: list[list[Bar]] = []
    for bar in sorted(bars):
        row = next((row for row in rows if row[-1][1] <= bar[0]), None)
        if row is not None:
            row.append(bar)
        elif len(rows) < _MOST_ROWS:
            rows.append([bar])
        else:
            return [Lane(name, state, [(start, end, "") for start, end, _ in bars], [], [])]
    return [Lane(name, state, row, [], []) for row in rows]


def lanes_of(events: Events) -> list[Lane]:
    """The loop, each thread that ran a job, the jobs that had to wait, and the requests."""
    by_kind: dict[str, list[Bar]] = defaultdict(list)
    threads: dict[str, list[Bar]] = defaultdict(list)
    waits: list[Bar] = []
    targets = [
        (threads[subject.thread] if subject.kind == "job" else by_kind[subject.kind], subject.name)
        for subject in events.subjects
    ]
    is_job = [subject.kind == "job" for subject in events.subjects]
    shortest = (events.end - events.start) * _SHORTEST_WAIT_SHOWN
    for index, queued, start, end, _ in events.rows():
        bars, name = targets[index]
        bars.append((start, end, name))
        if is_job[index] and start - queued > shortest:
            waits.append((queued, start, name))
    # Callbacks count too, since a script can start a coroutine before it runs the loop.
    work = _joined(by_kind["phase"] + by_kind["callback"])
    return [
        Lane(LOOP, "working", work, by_kind["wait"], by_kind["callback"]),
        *(
            Lane(name, "working", threads[name], [], [])
            for name in sorted(threads, key=thread_order)
        ),
        *_stack("pool queue", "queued", waits),
        *_stack("requests", "open", by_kind["request"]),
    ]


def _joined(bars: list[Bar]) -> list[Bar]:
    joined: list[Bar] = []
    for start, end, _ in sorted(bars):
        if not joined or start > joined[-1][1]:
            joined.append((start, end, ""))
        elif end > joined[-1][1]:
            joined[-1] = joined[-1][0], end, ""
    return joined


def shares(bars: list[Bar], start: int, end: int, count: int) -> list[float]:
    """Divide the time into `count` columns, and give the part of each that the bars cover."""
    covered = [0.0] * count
    scale = count / max(end - start + 1, 1)
    for left, right, _ in _joined(bars):
        first, last = max(left - start, 0) * scale, (min(right, end) - start) * scale
        while first < last:
            column = int(first)
            covered[column] += min(last, column + 1) - first
            first = column + 1
    return covered


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def milliseconds(nanoseconds: float) -> str:
    """A time, with as many digits as a reader needs."""
    value = nanoseconds / 1e6
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def summary(events: Events) -> str:
    """What the recording holds, and what it had to drop."""
    counts = events.counts()
    text = (
        f"{_plural(counts['callback'], 'callback')}, {_plural(counts['job'], 'pool job')} and "
        f"{_plural(counts['request'], 'request')} in {milliseconds(events.end - events.start)}"
    )
    if events.dropped:
        text += f"; the buffer was full, and dropped {_plural(events.dropped, 'earlier event')}"
    return text
