"""Generated programs log the same things in the same order here and on Node."""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from twin_programs import PLANS, Twins

import pynodeloop as node
from pynodeloop import process

PROGRAMS = int(os.environ.get("PARITY_PROGRAMS", "120"))


class Failure(Exception):
    """Stands for JavaScript's `throw "text"`."""


def show(value):
    match value:
        case Failure() | node.PromiseRejection():
            return show(value.args[0])
        case node.AggregateError():
            return {"errors": show(value.errors)}
        case TypeError():
            return "TypeError"
        case list() | tuple():
            return [show(item) for item in value]
    return value


def twice(callback):
    runs = []

    def run():
        runs.append(None)
        if len(runs) == 2:
            node.clear_interval(interval)
        return callback()

    interval = node.set_interval(run, 1)


def run_here(source):
    entries = []

    def log(*values):
        entries.append(show(values))

    names = {name: getattr(node, name) for name in node.__all__} | {
        "log": log,
        "Failure": Failure,
        "deferred": node.Promise.with_resolvers,
        "twice": twice,
        "thenable": lambda value: SimpleNamespace(then=lambda resolve: resolve(value)),
        "watch": lambda label, promise: promise.then(
            lambda value: log(label, value), lambda reason: log(label, "rejected", reason)
        ),
    }
    exec(source, names)
    process.remove_all_listeners().on("unhandledRejection", lambda error: log("unhandled", error))
    node.set_immediate(names["program"])
    # Not run(), which would cancel and report the functions that await a promise in vain.
    loop = node.get_loop()
    while loop.step(wait=bool(process.active_handles())) and process.active_handles():
        pass
    loop.close()
    return entries


def run_on_node(node_program, sources, output):
    runner = Path(__file__).with_name("runner.js")
    subprocess.run([node_program, runner, output], input=json.dumps(sources), text=True, check=True)
    return json.loads(output.read_text())


@pytest.mark.parametrize("plan", PLANS)
def test_the_order_is_nodes(plan, node_program, tmp_path):
    programs = [Twins(plan, seed) for seed in range(PROGRAMS)]
    logs = run_on_node(node_program, [twins.javascript for twins in programs], tmp_path / "logs")
    assert sum(map(len, logs)) > 10 * PROGRAMS
    for twins, expected in zip(programs, logs, strict=True):
        assert run_here(twins.python) == expected, twins.python
