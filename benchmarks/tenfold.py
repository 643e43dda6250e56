"""Our side of a case at two sizes, one ten times the other: what grows faster than the job?"""

import inspect
import re
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import psutil

from benchmarks import launch, workloads
from benchmarks.model import QUICK, Program
from benchmarks.report import quantity
from benchmarks.sampling import figures

COLUMNS = ("case", "size", "cost", "growth", "due", "peak memory", "added for each", "verdict")
SLACK = 1.5  # for caches, which a larger job fits less well
MOST_BYTES = 4 * 2**30
MOST_CONNECTIONS = 20_000  # one address has only so many ports
TURNS = 3
LEGEND = (
    "A cost is for one operation, in CPU time where the program has that clock. It is due to grow "
    f"with the operation's bytes, but not with a batch or connections, and may be {SLACK} times "
    "that. Memory, beyond an empty program's, may grow as the job does. Where ten times the size "
    "would not fit, a tenth is compared with the size."
)


@dataclass(frozen=True)
class Dimension:
    name: str
    size: int
    due: int  # how many times an operation's cost may grow
    at: Callable  # from a size, the measure and the program


def dimension(case):
    """What the case's size is: bytes if it has any, else connections, else its batch."""
    parameters = inspect.signature(case.measure).parameters
    measure = partial(case.measure, clock="cpu") if "clock" in parameters else case.measure

    def keyword(name, due):
        size = parameters[name].default if name in parameters else None
        if isinstance(size, int) and size > 0:
            return Dimension(name, size, due, lambda n: (partial(measure, **{name: n}), case.ours))
        return None

    def argument():
        command = case.ours()
        if (size := max(map(int, filter(str.isdigit, command)), default=0)) < 100:
            return None
        place = command.index(str(size))

        def at(n):
            words = [*command[:place], str(n), *command[place + 1 :]]
            return measure, Program("python", lambda: words)

        return Dimension("argument", size, 10, at)

    if case.figure or len(parameters) == 2:  # the command and the effort
        return None
    bytes_ = keyword("file_size", 10) or keyword("size", 10) or argument()
    return bytes_ or keyword("connections", 1) or keyword("batch", 1)


class PeakMemory(threading.Thread):
    """Watches the children that run this command, and ends one that takes too much."""

    def __init__(self, command):
        super().__init__()
        self.bytes, self._words, self._done = 0, set(command[1:]), threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self.join()

    def run(self):
        while not self._done.wait(0.01):
            self.look()

    def look(self):
        children = Path(f"/proc/self/task/{threading.main_thread().native_id}/children")
        for pid in children.read_text().split():
            with suppress(psutil.Error, OSError):
                child = psutil.Process(int(pid))
                if not self._words <= set(child.cmdline()):
                    continue
                if peak := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
                    self.bytes = max(self.bytes, int(peak[1]) * 1024)
                if self.bytes > MOST_BYTES:
                    child.kill()


def cost_and_peak(measure, program, effort):
    with PeakMemory(program()) as peak, closing(figures(measure, program, effort)) as turns:
        cost = min(islice(turns, min(TURNS, effort.rounds)))
        peak.look()
    return cost, peak.bytes


def empty_peak():
    measure = partial(workloads.per_operation, batch=1)
    return cost_and_peak(measure, launch.ours("scheduling.py", "immediate"), QUICK)[1]


def row(case, effort, empty):
    """None for a case that has no size."""
    if not (grown := dimension(case)):
        return None
    small = grown.size
    low, low_peak = cost_and_peak(*grown.at(small), effort)
    most = MOST_CONNECTIONS if grown.name == "connections" else MOST_BYTES
    if 10 * small > most or 10 * (low_peak - empty) > MOST_BYTES:
        small, high, high_peak = small // 10, low, low_peak
        low, low_peak = cost_and_peak(*grown.at(small), effort)
    else:
        high, high_peak = cost_and_peak(*grown.at(10 * small), effort)
    faults = {
        "time" if case.unit == "s" else "cost": high > SLACK * grown.due * low,
        "memory": high_peak - empty > SLACK * 10 * max(low_peak - empty, 2**20),
    }
    named = " and ".join(name for name, is_faulty in faults.items() if is_faulty)
    return [
        f"`{case.name}`",
        f"{grown.name} {small:,} to {10 * small:,}",
        f"{quantity(low, case.unit)} to {quantity(high, case.unit)}",
        f"{high / low:.2f}x" if low else "",
        f"{grown.due}x",
        f"{quantity(low_peak, 'B')} to {quantity(high_peak, 'B')}",
        quantity(round(max(high_peak - low_peak, 0) / (9 * small), 2), "B"),
        f"**{named} outgrew the job**" if named else "fine",
    ]
