"""Runs each case here and on its peers in alternation, and prints one Markdown table."""

import argparse
import resource
import sys
import time
from pathlib import Path

from benchmarks import launch, saved, table, tenfold
from benchmarks.cases import CASES
from benchmarks.model import FULL, LONG, OURS, QUICK, BenchmarkError
from benchmarks.sampling import sample_all


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="cases:\n" + "\n".join(f"  {case.name:28} {case.title}" for case in CASES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a case, or the start of several")
    parser.add_argument("--rounds", type=int, help=f"turns for each program (up to {FULL.rounds})")
    parser.add_argument("--peers", action="store_true", help="show every peer, and the floors")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results")
    parser.add_argument("--tenfold", action="store_true", help="show how our own costs grow")
    for flag, effort, purpose in [
        ("--quick", QUICK, "only show that the cases run"),
        ("--long", LONG, "warm up for longer, and take more and longer turns"),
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


def compare(cases, effort, arguments):
    """Returns our own failures. A peer's is only named."""
    setting, results, began = launch.describe_setting(), [], time.monotonic()
    print(table.head())
    for case, outcome in sample_all(cases, effort, arguments.rounds):
        print(*map(table.line, table.rows(case, outcome, arguments.peers)), sep="\n", flush=True)
        results.append((case, outcome))
        if arguments.json:  # now, so that an interrupted run loses nothing
            saved.save(arguments.json, setting, effort is QUICK, results)
    print(f"\n{table.LEGEND}\n{table.tally(results)}\n{setting}")
    print(f"It took {time.monotonic() - began:.0f} s.")
    for case, outcome in results:
        for name, reason in outcome.failures.items():
            print(f"{case.name}: {name} failed: {reason}", file=sys.stderr)
    return [case.name for case, outcome in results if OURS in outcome.failures]


def grow(cases, effort):
    """Returns the cases that failed."""
    failed, sizeless, empty = [], [], tenfold.empty_peak()
    print(table.head(tenfold.COLUMNS))
    for case in cases:
        try:
            if row := tenfold.row(case, effort, empty):
                print(table.line(row), flush=True)
            else:
                sizeless.append(case.name)
        except Exception as error:  # the other figures are still worth having
            failed.append(f"{case.name} ({error!r})")
    print(f"\n{tenfold.LEGEND}\nWith no size: {', '.join(sizeless) or 'none'}.")
    return failed


def main():
    arguments = parse_arguments()
    effort = arguments.effort or FULL
    _, limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))  # every program inherits it
    cases = select(arguments.names)
    failed = grow(cases, effort) if arguments.tenfold else compare(cases, effort, arguments)
    if effort is QUICK:
        print("These figures come from --quick, without a warm-up: do not compare them.")
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(str(error))
