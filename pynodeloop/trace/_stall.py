"""Judging the watchdog's samples: which line stalled the loop, and why."""

import os
import site
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from traceback import FrameSummary, StackSummary
from types import CodeType
from typing import Any, Literal, NamedTuple, TypeVar

from .._origin import PACKAGE, RUNTIME

_K = TypeVar("_K", bound=Hashable)
Cause = Literal["python", "blocking", "collector", "gil"]
_Frame = tuple[CodeType, int]  # with an offset from C, and a line from `_frames` on

_HOLDING_GIL, _WITHOUT_GIL, _WAKING, _COLLECTING = range(4)  # as in C
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
# The frames that call these take the loop's turns, so what lies outside them is not the callback's.
_TURNS = frozenset({"_run_once", "visit", "trace_step"})
_EXPLANATIONS: dict[Cause, str] = {
    "python": "Python code",
    "blocking": "a blocking call",
    "collector": "the garbage collector",
    "gil": "another thread holding the GIL",
}


@dataclass(frozen=True)
class Stall:
    """A time for which the loop could do nothing else. Its place is None if none is yours."""

    duration: float
    """How long it lasted, in milliseconds."""
    cause: Cause
    """`"python"` (computing), `"blocking"` (a call that waits, or works without the GIL),
    `"collector"`, or `"gil"` (another thread held it)."""
    function: str | None
    """Where most of the time went: the innermost of your own code, rather than a library's."""
    file: str | None
    """The file of `function`."""
    line: int | None
    """The line in `file`."""
    approximate: bool
    """Whether the line is a best guess, and the message says "near" rather than "at"."""
    callback: str | None
    """What the loop had called."""
    route: str | None
    """The request being served, also after an `await` and in tasks that its handler made."""
    stack: StackSummary
    """The frames from the callback inwards."""

    def __str__(self) -> str:
        text = f"the loop was stalled for {self.duration:,.0f} ms by {_EXPLANATIONS[self.cause]}"
        if self.function:
            text += f" in {self.function}()"
        if self.file:
            text += f" {'near' if self.approximate else 'at'} {self.file}:{self.line}"
        if self.approximate and self.callback and self.callback != self.function:
            text += f", under {self.callback}()"
        return f"{text}, while serving {self.route}" if self.route else text


class _Sample(NamedTuple):
    """One look at the loop's thread. Times are milliseconds."""

    state: int
    weight: float  # how much of the stall it stands for
    delay: float  # from asking for the GIL to getting it
    cpu: float  # what the loop's thread used since the sample before
    sleeps: int  # how often it went to sleep in that time
    stack: list[_Frame] | None
    route: str | None

    @property
    def is_late(self) -> bool:
        """Python code gives the GIL up after one switch interval; a long call in C does not."""
        has_moved = self.cpu > 0 or self.state != _WITHOUT_GIL
        return has_moved and self.delay > 3000 * sys.getswitchinterval()

    @property
    def cause(self) -> Cause:
        if self.state == _COLLECTING:
            return "collector"
        if self.state == _WAKING:
            return "gil"
        # A thread that waits for the GIL wakes each interval to ask again. A blocked one sleeps on.
        intervals = self.delay / 1000 / sys.getswitchinterval()
        was_kept_waiting = self.sleeps > intervals / 4 and self.cpu < self.weight * 0.7
        if self.state == _WITHOUT_GIL:
            return "gil" if intervals > 0.8 and was_kept_waiting else "blocking"
        if self.is_late and was_kept_waiting and self.sleeps > 2:  # it lost the GIL meanwhile
            return "gil"
        return "blocking" if self.is_late and self.cpu < self.delay / 50 else "python"


class Raw(NamedTuple):
    """A long stretch of work, as the C code tells it."""

    duration: float
    collected_elsewhere: float
    samples: list[tuple[Any, ...]] | None
    callback: CodeType | str | None
    route: str | None


def _line_at(code: CodeType, offset: int) -> int:
    """Some jumps have no line of their own, and count as the line before."""
    lines = [line for start, _, line in code.co_lines() if start <= offset and line]
    return lines[-1] if lines else code.co_firstlineno


def _frames(sample: _Sample) -> tuple[_Frame, ...]:
    """The callback's frames with their lines, innermost first."""
    frames = []
    for code, offset in sample.stack or ():
        if code.co_filename.startswith(RUNTIME) and not _TURNS.isdisjoint(code.co_names):
            break
        frames.append((code, _line_at(code, offset)))
    # A late sample is taken at Python's next pause, which may be the entry of the next function.
    if sample.is_late and len(frames) > 1 and frames[0][1] == frames[0][0].co_firstlineno:
        del frames[0]
    return tuple(frames)


def _distance(frame: _Frame) -> int:
    """How far code is from being the user's own. An application may itself be installed."""
    file = frame[0].co_filename
    if file.startswith(PACKAGE):
        return 3
    return 1 if file.startswith(_INSTALLED) else 2 if file.startswith(_STANDARD) else 0


def _users_frame(sample: _Sample) -> _Frame | None:
    return min(_frames(sample), key=_distance, default=None)


def _heaviest(samples: Iterable[_Sample], key: Callable[[_Sample], _K]) -> tuple[_K, list[_Sample]]:
    groups: dict[_K, list[_Sample]] = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return max(groups.items(), key=lambda group: _weight(group[1]))


def _weight(samples: Iterable[_Sample]) -> float:
    return sum(sample.weight for sample in samples)


def judge(raw: Raw, threshold: float) -> Stall | None:
    """None if the watchdog saw little of it: the whole process stood, and no code is at fault."""
    samples = [_Sample(*sample) for sample in raw.samples or ()]
    seen = _weight(samples)
    if seen < threshold / 4:
        return None
    cause = _heaviest(samples, lambda sample: sample.cause)[0]
    if raw.collected_elsewhere > raw.duration / 2:
        cause = "collector"
    frame, witnesses = _heaviest(samples, _users_frame)
    is_certain = _weight(each for each in witnesses if not each.is_late) > _weight(witnesses) / 2
    # Whichever line another thread interrupts is not at fault.
    is_certain &= cause != "gil" and seen > (raw.duration - threshold / 4) / 2
    witness = max(witnesses, key=lambda sample: sample.weight)
    frames = _frames(witness)
    # The watch may have begun inside the callback, too late to hear of it.
    callback = raw.callback or next((each[0] for each in frames[::-1] if _distance(each) < 2), None)
    if frame is None and isinstance(callback, CodeType):
        frame, is_certain = (callback, callback.co_firstlineno), False
        frames = (frame,)
    name = callback.co_qualname if isinstance(callback, CodeType) else callback
    return Stall(
        duration=raw.duration,
        cause=cause,
        function=frame[0].co_qualname if frame else name,
        file=frame[0].co_filename if frame else None,
        line=frame[1] if frame else None,
        approximate=frame is None or not is_certain,
        callback=name,
        route=witness.route or raw.route,
        stack=StackSummary.from_list(
            FrameSummary(code.co_filename, line, code.co_qualname, lookup_line=False)
            for code, line in reversed(frames)
        ),
    )
