"""A timeline for a terminal, in ASCII so that any log can hold it."""

from collections import Counter

from ._events import LOOP, Events
from ._lanes import MEANINGS, Lane, State, lanes_of, milliseconds, shares, summary

_MARKS: dict[State, str] = {"working": "#", "idle": ".", "queued": "~", "open": "="}
_BRIEFLY = "+"
_NAME_WIDTH = 11
_NOTE_WIDTH = 21
_LEAST_COLUMNS = 20
_SLOWEST_SHOWN = 3


def _row(lane: Lane, events: Events, count: int) -> str:
    marks = []
    busy, resting = (shares(bars, events.start, events.end, count) for bars in lane[2:4])
    for share, rest in zip(busy, resting, strict=True):
        if share:
            marks.append(
                _BRIEFLY if lane.state == "working" and share < 0.5 else _MARKS[lane.state]
            )
        else:
            marks.append(_MARKS["idle"] if rest else " ")
    return "".join(marks)


def _note(lane: Lane, events: Events) -> str:
    if lane.name == LOOP:
        return f"{shares(lane.bars, events.start, events.end, 1)[0]:.0%} busy"
    names = Counter(name for _, _, name in lane.bars).most_common()
    note = ", ".join(
        f"{count} x {name}" if name else f"{count} in all" for name, count in names[:9]
    )
    return note if len(note) <= _NOTE_WIDTH else note[: _NOTE_WIDTH - 3] + "..."


def slowest(events: Events, count: int) -> list[tuple[str, str]]:
    """The callbacks whose longest call was longest: that time, and which each is."""
    longest = [0] * len(events.subjects)
    for index, start, end in zip(events.indices, events.starts, events.ends, strict=True):
        if end - start > longest[index]:
            longest[index] = end - start
    places: Counter[str] = Counter()
    for subject, time in zip(events.subjects, longest, strict=True):
        if subject.kind == "callback":
            place = subject.place + (f" for {subject.route}" if subject.route else "")
            places[place] = max(places[place], time)
    return [(milliseconds(time), place) for place, time in places.most_common(count)]


def timeline(events: Events, width: int) -> str:
    """A row for each lane, a scale, a key, and the slowest callbacks."""
    count = max(width - _NAME_WIDTH - _NOTE_WIDTH - 3, _LEAST_COLUMNS)
    lanes = lanes_of(events)
    lines = [summary(events)]
    for lane in lanes:
        lines.append(
            f"{lane.name:{_NAME_WIDTH}}|{_row(lane, events, count)}| {_note(lane, events)}"
        )
    start = milliseconds(events.start)
    lines.append(f"{'':{_NAME_WIDTH}}{start}{milliseconds(events.end):>{count + 2 - len(start)}}")
    shown = {"idle", *(lane.state for lane in lanes)}
    key = [f"{mark} {MEANINGS[state]}" for state, mark in _MARKS.items() if state in shown]
    key.insert(1, f"{_BRIEFLY} working briefly")
    lines += ["   ".join(part) for part in (key[:3], key[3:]) if part]
    if callbacks := slowest(events, _SLOWEST_SHOWN):
        lines += ["Slowest callbacks:", *(f"{time:>10}  {place}" for time, place in callbacks)]
    return "\n".join(lines)
