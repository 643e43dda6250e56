"""Chrome's trace format, which Perfetto opens."""

import json
import os
from collections.abc import Iterator
from typing import Any

from ._events import LOOP, Events, Subject
from ._lanes import thread_order

_FORMAT_VERSION = 1
_encode = json.JSONEncoder(separators=(",", ":")).encode


def _opening(subject: Subject, process: int, track: int) -> str:
    """The members that a subject's events share, as the start of a JSON object."""
    members = {"name": subject.name, "cat": subject.kind, "pid": process, "tid": track}
    return f",\n{_encode(members)[:-1]},"


def _details(subject: Subject) -> str:
    details = zip(Subject._fields[3:], subject[3:], strict=True)
    return "".join(f',"{key}":{_encode(value)}' for key, value in details if value is not None)


def _metadata(name: str, process: int, track: int, /, **details: Any) -> str:
    return _encode({"ph": "M", "name": name, "pid": process, "tid": track, "args": details})


def pieces(events: Events) -> Iterator[str]:
    """The file's text. Requests and queued jobs overlap, so they are asynchronous slices."""
    process = os.getpid()
    threads = sorted({LOOP, *(subject.thread for subject in events.subjects)}, key=thread_order)
    tracks = {thread: track for track, thread in enumerate(threads, 1)}
    about = {"format": "pynodeloop", "version": _FORMAT_VERSION, "dropped": events.dropped}
    yield f'{{"displayTimeUnit":"ms","otherData":{_encode(about)},"traceEvents":[\n'
    yield _metadata("process_name", process, 0, name="pynodeloop")
    for thread, track in tracks.items():
        yield ",\n" + _metadata("thread_name", process, track, name=thread)
        yield ",\n" + _metadata("thread_sort_index", process, track, sort_index=track)
    parts = [
        (subject.kind, _opening(subject, process, tracks[subject.thread]), _details(subject))
        for subject in events.subjects
    ]
    queue = _opening(Subject("wait", "waiting for a thread"), process, 1)
    # Whole nanoseconds with an exponent are the format's microseconds, and are quick to write.
    for number, (index, queued, start, end, turn) in enumerate(events.rows()):
        kind, opening, details = parts[index]
        if kind == "request":
            yield (
                f'{opening}"ph":"b","id":{number},"ts":{start}e-3,"args":{{{details[1:]}}}}}'
                f'{opening}"ph":"e","id":{number},"ts":{end}e-3}}'
            )
            continue
        yield (
            f'{opening}"ph":"X","ts":{start}e-3,"dur":{end - start}e-3,'
            f'"args":{{"turn":{turn}{details}}}}}'
        )
        if kind == "job":
            yield (
                f'{queue}"ph":"b","id":{number},"ts":{queued}e-3}}'
                f'{queue}"ph":"e","id":{number},"ts":{start}e-3}}'
            )
    yield "\n]}\n"
