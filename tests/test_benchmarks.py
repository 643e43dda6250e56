"""The benchmark harness: that it runs, refuses wrong results, and judges targets rightly."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import launch, report, servers, workloads
from benchmarks.__main__ import sample, select
from benchmarks.model import FLOOR, OURS, QUICK, BenchmarkError, Case, Peer

ROOT = Path(__file__).parent.parent

SERVER = """
require("http").createServer((req, res) => {
  res.setHeader("Content-Type", "text/plain");
  HANDLER;
}).listen(0, "127.0.0.1", function () { console.log(String(this.address().port)); });
"""


def benchmarks(*args):
    command = [sys.executable, "-m", "benchmarks", *args]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_quick_run_prints_a_row_for_each_peer():
    result = benchmarks("--quick", "http_pipelined", "next_tick", "read_4k_callback")
    assert result.returncode == 0, result.stderr
    rows = [line.split("|")[1:-1] for line in result.stdout.splitlines() if line.startswith("|")]
    peers = [row[2].strip() for row in rows[2:]]
    assert peers == ["Node", FLOOR, "Node", "a bare Python call", "Node"]
    assert all(float(row[4].strip(" x")) > 0 for row in rows[2:])


def test_unknown_case_lists_the_known_ones():
    result = benchmarks("nonsense")
    assert result.returncode == 2
    assert "'nonsense'" in result.stderr
    assert "http_hello" in result.stderr


def test_a_name_selects_its_case_and_a_prefix_several():
    assert [case.name for case in select(["timer_clear"])] == ["timer_clear"]
    assert [case.name for case in select(["write"])] == ["write_4k", "write_8m"]


def test_programs_take_turns():
    order = []
    peers = [Peer("Node", lambda: "b")]
    case = Case("case", "", lambda command, effort: order.append(command), lambda: "a", peers)
    sample(case, QUICK, rounds=3)
    assert "".join(order) == "abbaab"


def test_a_server_stays_up_for_every_round_and_is_then_ended():
    ended = []

    def measure(command, effort):
        try:
            yield from range(100)
        finally:
            ended.append(command)

    case = Case("case", "", measure, lambda: "a", [Peer("Node", lambda: "b")])
    assert sample(case, QUICK, rounds=3) == {OURS: [0, 1, 2], "Node": [0, 1, 2]}
    assert sorted(ended) == ["a", "b"]


@pytest.mark.parametrize(
    ("handler", "complaint"),
    [
        ('res.statusCode = 500; res.end("Hello, world!")', "wrong response head"),
        ('res.end("Hello, World!")', "wrong response body"),
        ('res.end(req.headers.host === "localhost" ? "Hello, world!" : "")', "under load"),
    ],
)
def test_wrong_responses_give_no_figure(handler, complaint):
    command = [launch.NODE, "-e", SERVER.replace("HANDLER", handler)]
    with pytest.raises(BenchmarkError, match=complaint):
        next(servers.cpu_per_request(command, QUICK))


@pytest.mark.parametrize("start", [launch.ours, launch.node])
def test_a_wrong_key_gives_no_figure(start, capfd):
    script = "hashes.py" if start is launch.ours else "hashes.js"
    with pytest.raises(BenchmarkError, match="status 1"):
        workloads.per_operation(start(script, "pbkdf2", "32", "sha256", "0000")(), QUICK, batch=1)
    assert "AssertionError" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("target", "ours", "peer", "floor", "verdict"),
    [
        (report.Faster(2), 10, 20, None, "yes"),
        (report.Faster(2), 11, 20, None, "**no**"),
        (report.Faster(2), 10.2, 20, 9, "**no**"),  # the floor leaves room for 2x
        (report.Faster(2), 12, 20, 11, "at the floor"),
        (report.Faster(2), 13, 20, 11, "**no**"),
        (report.SmallerShare(2), 60, 70, 50, "yes: 10 s to 20 s"),
        (report.SmallerShare(2), 61, 70, 50, "**no**: 11 s to 20 s"),
        (report.WithinFactor(1.15), 11, 10, None, "yes"),
        (report.WithinFactor(1.15), 12, 10, None, "**no**"),
        (report.WithinMargin(100), 130, 30, None, "yes"),
        (report.WithinMargin(100), 131, 30, None, "**no**"),
        (report.AtMost(0), 0, 5, None, "yes"),
        (report.AtMost(0), 1, 5, None, "**no**"),
    ],
)
def test_verdicts(target, ours, peer, floor, verdict):
    assert target.verdict(ours, peer, floor) == verdict


def test_a_row_holds_medians_spreads_and_their_ratio():
    case = Case("name", "title", None, None, [Peer("Node", None, report.Faster(2))])
    samples = {OURS: [440e-9, 360e-9, 400e-9], "Node": [1.2e-6, 1.8e-6, 1.2e-6]}
    assert list(report.rows(case, samples)) == [
        ["`name`: title", "400 ns ± 10%", "Node", "1.2 µs ± 25%", "3.00x", "2x", "yes"]
    ]


@pytest.mark.parametrize(("counts", "shown"), [([0, 0, 0], "0"), ([0, 3, 0], "0, up to 3")])
def test_a_count_of_none_is_reported(counts, shown):
    case = Case("name", "title", None, None, [Peer("PM2", None, report.AtMost(0))], "count")
    [row] = report.rows(case, {OURS: counts, "PM2": [107]})
    assert row[1:5] == [shown, "PM2", "107", ""]
