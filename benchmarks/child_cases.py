"""The cases of child processes. The CPU time is the parent's alone."""

from functools import partial

from benchmarks import workloads
from benchmarks.launch import node, ours
from benchmarks.model import KERNEL, Case, Peer

JSON = f"{KERNEL}, and `json`"


def case(name, title, program, batch, clock="wall", *, remains=KERNEL):
    measure = partial(workloads.per_operation, batch=batch, clock=clock)
    peer = Peer("Node", node("children.js", *program.split()))
    script = ours("children.py", *program.split())
    return Case(name, title, measure, script, [peer], remains=remains)


CHILD_CASES = [
    case("child_spawn", "`spawn` of `true` with three pipes, until it closes", "spawn", 50),
    case("child_spawn_cpu", "the same, in the parent's CPU", "spawn", 50, "cpu"),
    case(
        "child_message",
        "a small message to a forked child and back",
        "round_trip 16",
        1000,
        remains=JSON,
    ),
    case(
        "child_message_cpu",
        "the same, in the parent's CPU",
        "round_trip 16",
        1000,
        "cpu",
        remains=JSON,
    ),
    case(
        "child_message_8m",
        "the round trip of 8 MiB of text",
        "round_trip 8388608",
        2,
        remains="`json`",
    ),
]
