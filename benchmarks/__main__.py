"""Runs each case here and on its peers in alternation, and prints one Markdown table."""

import argparse
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing

from benchmarks import launch, report
from benchmarks.cases import CASES
from benchmarks.model import FULL, LONG, OURS, QUICK, BenchmarkError


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {case.name:24}{case.title}" for case in CASES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a case, or the start of several")
    parser.add_argument("--rounds", type=int, help=f"turns for each program ({FULL.rounds})")
    for flag, effort, purpose in [
        ("--quick", QUICK, "only show that the cases run"),
        ("--long", LONG, "warm up and measure for seconds, in five rounds"),
    ]:
        parser.add_argument(flag, dest="effort", action="store_const", const=effort, help=purpose)
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    for name in arguments.names:
        if not select([name]):
            parser.error(f"no case {name!r}; there are: {', '.join(c.name for c in CASES)}")
    return arguments


def select(names):
    """A case's full name selects it alone; any other name selects the cases that start with it."""
    prefixes = tuple(set(names) - {case.name for case in CASES})
    return [c for c in CASES if not names or c.name in names or c.name.startswith(prefixes)]


def figures(case, program, effort):
    while True:
        result = case.measure(program(), effort)
        yield from result if isinstance(result, Iterator) else [result]


def sample(case, effort, rounds):
    """Each program's figures. Every round starts with a different one, so drift favours none."""
    programs = {OURS: case.ours} | {peer.name: peer.program for peer in case.peers}
    samples, order = {name: [] for name in programs}, deque(programs)
    with ExitStack() as stack:
        sources = {
            name: stack.enter_context(closing(figures(case, program, effort)))
            for name, program in programs.items()
        }
        for _ in range(rounds):
            for name in order:
                samples[name].append(next(sources[name]))
            order.rotate(-1)
    return samples


def main():
    arguments = parse_arguments()
    effort = arguments.effort or FULL
    setting = launch.describe_setting()
    failures = []
    print(report.HEAD)
    for case in select(arguments.names):
        rounds = arguments.rounds or (1 if case.is_slow else effort.rounds)
        try:
            print(report.table(report.rows(case, sample(case, effort, rounds))), flush=True)
        except BenchmarkError as error:  # the other cases' figures are still worth having
            failures.append(f"{case.name} failed: {error}")
    print(f"\n{report.LEGEND}\nRounds: {arguments.rounds or effort.rounds}. {setting}")
    if effort is QUICK:
        print("These figures come from --quick, without a warm-up: do not compare them.")
    return "\n".join(failures) or None


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(str(error))
