"""Runs each case here and on its peers in alternation, and prints one Markdown table."""

import argparse
import sys

from benchmarks import launch, report
from benchmarks.cases import CASES
from benchmarks.model import FULL, OURS, QUICK, BenchmarkError


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {case.name:24}{case.title}" for case in CASES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a case, or the start of several")
    parser.add_argument("--rounds", type=int, help=f"turns for each program ({FULL.rounds})")
    parser.add_argument("--quick", action="store_true", help="only show that the cases run")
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


def sample(case, effort, rounds):
    """Each program's figures. Every round starts with a different one, so drift favours none."""
    programs = [(OURS, case.ours), *((peer.name, peer.program) for peer in case.peers)]
    samples = {name: [] for name, _ in programs}
    for _ in range(rounds):
        for name, program in programs:
            samples[name].append(case.measure(program(), effort))
        programs.append(programs.pop(0))
    return samples


def main():
    arguments = parse_arguments()
    effort = QUICK if arguments.quick else FULL
    rounds = arguments.rounds or effort.rounds
    setting = launch.describe_setting()
    rows, failures = [], []
    for case in select(arguments.names):
        print(f"{case.name} ...", file=sys.stderr)
        try:
            rows += report.rows(case, sample(case, effort, rounds))
        except BenchmarkError as error:  # the other cases' figures are still worth having
            failures.append(f"{case.name} failed: {error}")
    print(report.table(rows))
    print(f"\n{report.LEGEND}\nRounds: {rounds}. {setting}")
    if arguments.quick:
        print("These figures come from --quick, without a warm-up: do not compare them.")
    return "\n".join(failures) or None


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(str(error))
