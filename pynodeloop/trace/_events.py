"""A recording's events, as the C code packs them."""

import os
from collections import Counter
from collections.abc import Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple

from .. import _charts, _native

Kind = Literal["phase", "wait", "callback", "job", "request"]
KINDS: tuple[Kind, ...] = ("phase", "wait", "callback", "job", "request")  # as in C
LOOP = "loop"
_ROW_SIZE = 5


class Event(NamedTuple):
    """Something that took time. Times are milliseconds since the recording began."""

    kind: Kind
    """`"phase"`, `"wait"` (the loop is idle), `"callback"`, `"job"` or `"request"`."""
    name: str
    """Which one. A task's step is named by its coroutine."""
    thread: str
    """`"loop"`, or a job's `"pool-1"`, `"file-1"` or `"dns-1"`."""
    start: float
    """When it began."""
    end: float
    """When it ended."""
    duration: float
    """How long it took."""
    queued: float | None
    """When a job began to wait for a thread."""
    turn: int
    """The loop's turn."""
    file: str | None
    """Where a callback is defined, or where a coroutine resumed."""
    line: int | None
    """The line in `file`."""
    scheduled_by: str | None
    """`"timer"`, `"immediate"`, `"tick"`, `"microtask"`, `"asyncio"`, `"request"`, `"I/O"`,
    `"close"`, `"script"`, or the kind of job whose result it is."""
    scheduled_in: str | None
    """The function that scheduled a callback during the recording."""
    scheduled_at: str | None
    """The `"file:line"` that did so."""
    route: str | None
    """The request, as `"GET /path"`, for it and for all that it scheduled."""
    status: int | None
    """The request's status, if one was sent."""


class Subject(NamedTuple):
    """What many events have in common."""

    kind: Kind
    name: str
    thread: str = LOOP
    file: str | None = None
    line: int | None = None
    scheduled_by: str | None = None
    scheduled_in: str | None = None
    scheduled_at: str | None = None
    route: str | None = None
    status: int | None = None

    @property
    def place(self) -> str:
        """The name, with the file and line where there are any."""
        return (
            f"{self.name} ({os.path.basename(self.file)}:{self.line})" if self.file else self.name
        )


def _subject(fields: tuple[Any, ...]) -> Subject:
    number_of_kind, name, route, label, number, origin, line = fields
    kind = KINDS[number_of_kind]
    function = origin and origin.co_qualname
    place = origin and f"{origin.co_filename}:{line}"
    if isinstance(name, CodeType):
        return Subject(
            kind, name.co_qualname, LOOP, name.co_filename, number, label, function, place, route
        )
    if kind == "callback":
        return Subject(kind, name, LOOP, None, None, label, function, place, route)
    if kind == "request":
        return Subject(kind, name, route=route, status=number or None)
    return Subject(kind, label, number if kind == "job" else LOOP)


class Events:
    """The events in columns, in the order that they ended. Times are nanoseconds."""

    def __init__(self, recorder: _native.Recorder) -> None:
        subjects, self._rows, self.dropped, self.end = recorder.read()
        self.subjects = [_subject(subject) for subject in subjects]
        numbers = memoryview(self._rows).cast("q")
        columns = (numbers[index::_ROW_SIZE] for index in range(_ROW_SIZE))
        self.indices, self.queued, self.starts, self.ends, self.turns = columns
        # What came before the oldest event that was kept is known only in part.
        self.start = self.ends[0] if self.dropped else 0

    def __len__(self) -> int:
        return len(self.indices)

    def rows(self) -> Iterator[tuple[int, int, int, int, int]]:
        """Each event's index in `subjects`, its three times and its turn."""
        return zip(self.indices, self.queued, self.starts, self.ends, self.turns, strict=True)

    def counts(self) -> Counter[Kind]:
        """How many events there are of each kind."""
        counts: Counter[Kind] = Counter()
        for index, count in Counter(self.indices).items():
            counts[self.subjects[index].kind] += count
        return counts

    def listed(self) -> list[Event]:
        """The events in the order that they began; of two that began together, the longer first."""
        events = []
        for index, queued, start, end, turn in self.rows():
            subject = self.subjects[index]
            times = start / 1e6, end / 1e6, (end - start) / 1e6
            since = queued / 1e6 if subject.kind == "job" else None
            events.append(Event._make((*subject[:3], *times, since, turn, *subject[3:])))
        return sorted(events, key=lambda event: (event.start, -event.end))

    def frame(self) -> Any:
        """The same as a pandas DataFrame."""
        pandas, numpy = _charts.require("pandas"), _charts.require("numpy")
        rows = numpy.frombuffer(self._rows, numpy.int64).reshape(-1, _ROW_SIZE)
        indices, queued, start, end, turn = rows[numpy.lexsort((-rows[:, 3], rows[:, 2]))].T
        subjects = pandas.DataFrame(self.subjects, columns=Subject._fields)
        subjects = subjects.astype({"line": "Int64", "status": "Int64"})
        is_job = (subjects["kind"] == "job").to_numpy(bool)[indices]
        frame = subjects.take(indices).reset_index(drop=True)
        frame = frame.assign(
            start=start / 1e6,
            end=end / 1e6,
            duration=(end - start) / 1e6,
            queued=numpy.where(is_job, queued / 1e6, numpy.nan),
            turn=turn,
        )
        return frame[list(Event._fields)]
