"""The benchmark harness: that it runs, refuses wrong results, and judges targets rightly."""

import json
import socket
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks import launch, saved, servers, table, tenfold, visitors, workloads
from benchmarks.__main__ import select
from benchmarks.cases import CASES
from benchmarks.model import FLOOR, OURS, QUICK, Baseline, BenchmarkError, Case, Peer, Program
from benchmarks.publish import PAGE, publish
from benchmarks.report import AtMost, Faster, SmallerShare, WithinFactor, WithinMargin
from benchmarks.sampling import Outcome, sample, sample_all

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


def named(name, runtime="python"):
    return Program(runtime, lambda: name)


def peer(name, target=None):
    runtime = {"Node": "node", "Bun": "bun"}.get(name, "python")
    return (Baseline if name == FLOOR else Peer)(name, named(name, runtime), target)


def case_of(measure, *peers, **options):
    return Case("name", "title", measure, named(OURS), list(peers), **options)


def row(case, ours, **others):
    samples = {OURS: ours} | {FLOOR if k == "floor" else k: v for k, v in others.items()}
    [cells] = table.rows(case, Outcome(samples))
    return dict(zip(table.COLUMNS, cells, strict=True))


def test_quick_run_prints_a_row_for_each_case_and_saves_every_round(tmp_path):
    names = ["http_pipelined", "next_tick", "read_4k_callback"]
    result = benchmarks("--quick", "--rounds", "2", "--json", str(tmp_path / "run.json"), *names)
    assert result.returncode == 0, result.stderr
    rows = [line.split("|")[1:-1] for line in result.stdout.splitlines() if line.startswith("| `")]
    assert [cells[0].split("`")[1] for cells in rows] == names
    assert all(float(cells[3].strip(" x")) > 0 for cells in rows)
    cases = json.loads((tmp_path / "run.json").read_text())["cases"]
    assert not any(outcome["failures"] for outcome in cases.values())
    assert len(cases["http_pipelined"]["samples"][FLOOR]) == 2


def test_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)


def test_unknown_case_lists_the_known_ones():
    result = benchmarks("nonsense")
    assert result.returncode == 2
    assert "'nonsense'" in result.stderr
    assert "http_hello" in result.stderr


def test_a_name_selects_its_case_and_a_prefix_several():
    assert [case.name for case in select(["timer_clear"])] == ["timer_clear"]
    assert {"write_4k", "write_8m"} <= {case.name for case in select(["write"])}
    assert all(case.name.startswith("write") for case in select(["write"]))


def test_programs_take_turns():
    order = []
    sample(case_of(lambda command, effort: order.append(command[0]), peer("Node")), QUICK, rounds=3)
    assert "".join(order) == "pNNppN"


def test_a_server_stays_up_for_every_round_and_is_then_ended():
    ended = []

    def measure(command, effort):
        try:
            yield from range(100)
        finally:
            ended.append(command)

    outcome = sample(case_of(measure, peer("Node")), QUICK, rounds=3)
    assert outcome.samples == {OURS: [0, 1, 2], "Node": [0, 1, 2]}
    assert sorted(ended) == ["Node", OURS]


def test_only_a_rival_that_can_decide_nothing_has_fewer_rounds():
    costs = {OURS: 1, "Node": 9, "fast": 2, "slow": 3, "aim": 3}
    peers = peer("Node"), peer("fast"), peer("slow"), peer("aim", Faster(2))
    effort = replace(QUICK, rounds=7, budget=1000)
    outcome = sample(case_of(lambda command, _: costs[command], *peers), effort)
    assert {name for name, each in outcome.samples.items() if len(each) < 7} == {"slow"}


def test_figures_of_one_measure_share_a_run():
    calls = []
    first = case_of(lambda command, _: calls.append(command) or {"a": 1, "b": 2}, figure="a")
    outcomes = sample_all([first, replace(first, figure="b")], QUICK)
    assert [outcome.samples[OURS] for _, outcome in outcomes] == [[1], [2]]
    assert calls == [OURS]


def test_a_peer_that_fails_even_at_its_end_is_named_and_the_row_stands():
    def measure(command, effort):
        try:
            yield {OURS: 1, "uvloop": 3, "wrong": 2}[command]
        finally:
            if command == "wrong":
                raise BenchmarkError("wrong responses")

    absent = Peer("absent", launch.python("empty.py", needs="no_such_package"))
    case = case_of(measure, peer("wrong"), peer("uvloop"), absent)
    outcome = sample(case, QUICK)
    [cells] = table.rows(case, outcome)
    assert (cells[2], cells[-1]) == ("uvloop: 3 s", "wrong failed")
    assert table.tally([(case, outcome)]).endswith("left out: absent.")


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
    turns = servers.cpu_per_request(command, QUICK)
    with pytest.raises(BenchmarkError, match=complaint), closing(turns):
        next(turns)


@pytest.mark.parametrize("start", [launch.ours, launch.node])
def test_a_wrong_key_gives_no_figure(start, capfd):
    script = "hashes.py" if start is launch.ours else "hashes.js"
    command = start(script, "pbkdf2", "32", "sha256", "0000")()
    with pytest.raises(BenchmarkError, match="status 1"):
        next(workloads.per_operation(command, QUICK, batch=1))
    assert "AssertionError" in capfd.readouterr().err


@pytest.mark.parametrize(("sent", "status"), [(b"right", 0), (b"wrong", 1)])
def test_the_receiver_of_a_piped_file_compares_its_bytes(tmp_path, sent, status):
    (tmp_path / "data").write_bytes(b"right")
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = launch.python("drain.py", str(server.getsockname()[1]))()
        with subprocess.Popen(command, cwd=tmp_path) as receiver, server.accept()[0] as connection:
            connection.sendall(sent)
    assert receiver.returncode == status


def test_a_request_that_is_never_answered_fails_as_the_visit_ends():
    with socket.create_server(("127.0.0.1", 0)) as server:
        with visitors.Visitors(server.getsockname()[1], 1, grace=0) as visit:
            connection, _ = server.accept()
            assert connection.recv(3) == b"GET"
        connection.close()
    [failure] = visit.failures
    assert isinstance(failure, ConnectionError)


def test_a_program_that_ends_before_its_last_turn_fails():
    turns = workloads.per_operation(
        [sys.executable, "-c", """print('{"wall": 1}')"""], QUICK, batch=1
    )
    assert next(turns) == 1
    with pytest.raises(BenchmarkError, match="gave no figure"):
        next(turns)


@pytest.mark.parametrize(
    ("target", "ours", "theirs", "floor", "is_met"),
    [
        (Faster(2), 10, 20, None, True),
        (Faster(2), 11, 20, None, False),
        (Faster(2), 10.2, 20, 9, False),  # the floor leaves room for 2x
        (Faster(2), 12, 20, 11, True),
        (Faster(2), 13, 20, 11, False),
        (Faster(2), 12, 11.5, 11, False),  # the floor excuses no loss
        (SmallerShare(2), 60, 70, 50, True),
        (SmallerShare(2), 61, 70, 50, False),
        (WithinFactor(1.15), 11, 10, None, True),
        (WithinFactor(1.15), 12, 10, None, False),
        (WithinMargin(100), 130, 30, None, True),
        (WithinMargin(100), 131, 30, None, False),
        (AtMost(0), 0, 5, None, True),
        (AtMost(0), 1, 5, None, False),
    ],
)
def test_targets(target, ours, theirs, floor, is_met):
    assert target.is_met(ours, theirs, floor) == is_met


def test_a_row_pairs_the_rounds_and_a_floor_is_not_its_best_peer():
    case = case_of(None, peer("Node", Faster(2)), peer(FLOOR, WithinFactor(1.15)), remains="why")
    cells = row(case, [1e-6, 2e-6, 4e-6], Node=[3e-6, 8e-6, 8e-6], floor=[5e-7, 1e-6, 2e-6])
    targets = "2x Node (3.00x); **≤ 1.15 times bare libuv (2.00)**"
    expected = ["`name`: title", "2 µs", "Node: 8 µs", "3.00x", "±17%", targets, "**no**", "why"]
    assert list(cells.values()) == expected


def test_with_no_target_it_is_twice_the_best_of_node_and_python():
    case = case_of(None, peer("Node"), peer("uvloop"), peer("Bun"))
    cells = row(case, [2], Node=[5], uvloop=[3], Bun=[1])
    assert (cells["best peer"], cells["target (reached)"]) == ("Bun: 1 s", "**2x uvloop (1.50x)**")


def test_no_target_excuses_a_loss_to_a_python_peer():
    case = case_of(None, peer("uvloop", Faster(2)), peer("zuvloop"))
    cells = row(case, [2], uvloop=[5], zuvloop=[1])
    assert cells["target (reached)"] == "2x uvloop (2.50x); **1x zuvloop (0.50x)**"


def test_a_target_whose_peer_has_no_figure_is_not_met():
    assert (
        row(case_of(None, peer("Node", Faster(2)), peer("uvloop")), [1], uvloop=[9])["met"]
        == "**no**"
    )


@pytest.mark.parametrize(
    ("theirs", "met"),
    [([3, 3, 3], "yes"), ([3, 1, 3], "yes, narrowly"), ([1, 3, 1], "**no**, narrowly")],
)
def test_rounds_that_disagree_make_a_verdict_narrow(theirs, met):
    assert row(case_of(None, peer("Node")), [1, 1, 1], Node=theirs)["met"] == met


@pytest.mark.parametrize(
    ("counts", "shown", "met"), [([0, 0, 0], "0", "yes"), ([0, 3, 0], "0, up to 3", "**no**")]
)
def test_a_count_of_none_holds_in_every_round(counts, shown, met):
    cells = row(case_of(None, peer("Node", AtMost(0)), unit="count"), counts, Node=[107])
    assert (cells[OURS], cells["best peer"], cells["met"]) == (shown, "Node: 107", met)


@pytest.mark.parametrize(("power", "verdict"), [(1, "fine"), (2, "**time outgrew the job**")])
def test_tenfold_flags_time_that_outgrows_the_job(power, verdict):
    case = case_of(lambda command, effort, *, size=100: size**power)
    assert tenfold.row(case, QUICK, 0)[-1] == verdict


def test_tenfold_flags_memory_that_outgrows_the_job():
    source = "import sys; held = b'x' * int(sys.argv[1]) ** 2; print(flush=True); input()"

    def measure(command, effort, *, batch=1):
        with launch.start(command, stdin=subprocess.PIPE) as process:
            try:
                launch.next_line(process)
                yield 1
            finally:
                process.kill()

    program = Program("python", lambda: [sys.executable, "-c", source, "1000"])
    cells = tenfold.row(replace(case_of(measure), ours=program), QUICK, tenfold.empty_peak())
    assert (cells[1], cells[-1]) == ("argument 1,000 to 10,000", "**memory outgrew the job**")


def test_publishing_merges_reruns_and_keeps_the_prose(tmp_path):
    first = case_of(None, peer("Node"))
    second, page = replace(first, name="second"), tmp_path / "page.md"
    win, loss = Outcome({OURS: [1], "Node": [3]}), Outcome({OURS: [2], "Node": [1]})
    whole, rerun, quick = (tmp_path / name for name in "abc")
    saved.save(whole, "here", False, [(first, win), (second, win)])
    saved.save(rerun, "here", False, [(second, loss)])
    saved.save(quick, "here", True, [(second, win)])
    page.write_text(PAGE.read_text())
    publish([whole], page, [first, second])
    publish([whole, rerun], page, [first, second])
    text = page.read_text()
    assert [line.split(" | ")[3] for line in text.splitlines() if "`: title" in line] == [
        "3.00x",
        "0.50x",
    ]
    assert "1 of 2 cases" in text
    assert text.partition("## Method")[2] == PAGE.read_text().partition("## Method")[2] != ""
    assert page.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    for paths, complaint in [([rerun], "not been run: name"), ([whole, quick], "--quick")]:
        with pytest.raises(BenchmarkError, match=complaint):
            publish(paths, page, [first, second])
