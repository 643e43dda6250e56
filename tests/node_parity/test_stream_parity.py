"""Our streams and Node's play the same generated scenarios, and must tell the same story."""

import json
import subprocess
from pathlib import Path

import pytest
from stream_player import play
from stream_scenarios import FAMILIES, generate

SEEDS = range(300)
FLOW_EVENTS = ("pause", "resume")
REPORTS = ("finished callback", "pipeline callback")


@pytest.fixture(scope="module")
def played_by_node(node_program):
    scenarios = [generate(family, seed) for family in FAMILIES for seed in SEEDS]
    command = [node_program, Path(__file__).with_name("stream_player.js")]
    output = subprocess.check_output(command, input=json.dumps(scenarios), text=True, timeout=60)
    result = json.loads(output)
    logs = iter(result["logs"])
    return result["is_old"], {family: [next(logs) for _ in SEEDS] for family in FAMILIES}


def for_old_node(log):
    """It pauses and resumes destroyed streams, and reports on streams at other moments."""
    events = [entry for entry in log if entry[2] not in FLOW_EVENTS + REPORTS]
    return events, [entry[1:] for entry in log if entry[2] in REPORTS]


def waits_for_flow_events(scenario):
    return any(isinstance(when, list) and when[1] in FLOW_EVENTS for when, *_ in scenario["steps"])


@pytest.mark.parametrize("family", FAMILIES)
def test_events_come_in_nodes_order(family, played_by_node):
    is_old, logs = played_by_node
    compared = 0
    for seed, expected in zip(SEEDS, logs[family], strict=True):
        scenario = generate(family, seed)
        if expected is None or (is_old and waits_for_flow_events(scenario)):
            continue
        log = play(scenario)
        if is_old:
            log, expected = for_old_node(log), for_old_node(expected)
        assert log == expected, f"seed {seed}: {scenario}"
        compared += 1
    assert compared > len(SEEDS) * (0.5 if is_old else 0.8)
