"""How the programs of a case take turns."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from statistics import median

from benchmarks.model import OURS, NotInstalled, runtime_of

FEWEST_ROUNDS = 3
FAR_BEHIND = 1.3


@dataclass
class Outcome:
    """By program: its figure in each round, or why it has none."""

    samples: dict = field(default_factory=dict)
    failures: dict = field(default_factory=dict)
    absent: list = field(default_factory=list)
    seconds: float = 0

    def of(self, figure):
        if figure is None:
            return self
        picked = {name: [each[figure] for each in many] for name, many in self.samples.items()}
        return replace(self, samples=picked)

    @contextmanager
    def watching(self, name):
        """A program that fails at any point, even as it ends, loses all its figures."""
        try:
            yield
        except NotInstalled:
            self.absent.append(name)
            del self.samples[name]
        except Exception as error:  # the other figures are still worth having
            self.failures[name] = f"{type(error).__name__}: {error}"
            self.samples.pop(name, None)


def figures(measure, program, effort):
    if effort.warm_up and runtime_of(program) in ("node", "bun"):
        effort = replace(effort, warm_up=effort.compiler_warm_up)
    while True:
        result = measure(program(), effort)
        yield from result if isinstance(result, Iterator) else [result]


def outclassed(case, samples):
    """The rivals that can decide nothing, because one of their kind is far ahead."""
    rivals = [peer for peer in case.rivals if peer.name in samples]
    return {
        peer.name
        for peer in rivals
        for other in rivals
        if other.runtime == peer.runtime or (peer.runtime == "bun" and not peer.target)
        if peer.target in (None, other.target)
        if min(samples[peer.name]) > FAR_BEHIND * median(samples[other.name])
    }


def sample(case, effort, rounds=None):
    """Every round starts with a different program, so that drift favours none.

    Unless `rounds` is given, a case that is over its budget has fewer, and so has a slow rival.
    """
    programs = {OURS: case.ours} | {peer.name: peer.program for peer in case.peers}
    sources = {name: figures(case.measure, program, effort) for name, program in programs.items()}
    outcome, order = Outcome({name: [] for name in programs}), deque(programs)
    began = time.monotonic()
    if fixed := case.rounds or (case.unit == "B"):  # memory hardly varies
        rounds = rounds or min(fixed, effort.rounds)

    def close(name):
        with outcome.watching(name):
            sources[name].close()

    with ExitStack() as stack:
        for name in programs:
            stack.callback(close, name)
        for number in range(1, 1 + (rounds or effort.rounds)):
            for name in filter(outcome.samples.__contains__, order):
                with outcome.watching(name):
                    outcome.samples[name].append(next(sources[name]))
            order.rotate(-1)
            if number == 1:  # which held the warm-ups
                deadline = time.monotonic() + effort.budget
            if OURS not in outcome.samples:
                break
            if not rounds and number >= FEWEST_ROUNDS and number % 2:  # so that one is the median
                if time.monotonic() > deadline:
                    break
                behind = () if case.figure else outclassed(case, outcome.samples)
                order = deque(name for name in order if name not in behind)
    outcome.seconds = time.monotonic() - began
    return outcome


def sample_all(cases, effort, rounds=None):
    """Yields each case with its outcome. Those that are figures of one measure share a run."""
    shared = {}
    for case in cases:
        key = case.measure, case.ours, *(peer.program for peer in case.peers)
        if case.figure and key in shared:
            yield case, replace(shared[key], seconds=0).of(case.figure)
        else:
            shared[key] = sample(case, effort, rounds)
            yield case, shared[key].of(case.figure)
