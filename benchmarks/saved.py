"""A run's results as JSON: every round's figure, so that the table can be made again."""

import json
from dataclasses import asdict

from benchmarks.model import BenchmarkError
from benchmarks.sampling import Outcome


def save(path, setting, is_quick, results):
    cases = {case.name: asdict(outcome) for case, outcome in results}
    path.write_text(json.dumps({"setting": setting, "is_quick": is_quick, "cases": cases}) + "\n")


def load(paths):
    """Returns the setting and each case's outcome. A later file's case replaces an earlier's."""
    runs = [json.loads(path.read_text()) for path in paths]
    for path, run in zip(paths, runs, strict=True):
        if run["is_quick"]:
            raise BenchmarkError(f"{path} comes from --quick, whose figures mean nothing")
        if run["setting"] != runs[0]["setting"]:
            raise BenchmarkError(f"{path} and {paths[0]} differ in machine or versions")
    outcomes = {name: Outcome(**each) for run in runs for name, each in run["cases"].items()}
    return runs[0]["setting"], outcomes
