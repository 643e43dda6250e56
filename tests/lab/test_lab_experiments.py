"""Each experiment shows its shape. Only order and counts are checked, never times."""

import os
import re

import pytest

from pynodeloop import lab

HASHES = [f"hash {number}" for number in range(1, 5)]


def rows_of(result, **wanted):
    return [row for row in result.data if wanted.items() <= row.items()]


def column(result, name, **wanted):
    return [row[name] for row in rows_of(result, **wanted)]


def peer_of(result):
    ours, peer = dict.fromkeys(column(result, "runtime"))
    assert (ours, bool(re.fullmatch(r"Node \d+", peer))) == ("pynodeloop", True)
    assert peer in result.finding
    return peer


def shown(result):
    """Checks what every result has in common."""
    assert re.fullmatch(r"[A-Z][^\n]+\.", result.finding)
    assert ". " not in result.finding
    assert len(result.frame()) == len(result.data)
    figure = result.plot()
    (legend,) = figure.legends
    assert figure.get_suptitle()
    assert legend.get_texts()
    labels = " ".join(axes.get_xlabel() + axes.get_ylabel() for axes in figure.axes)
    assert re.search(r"\(ms\)|turn", labels)
    assert figure._repr_png_().startswith(b"\x89PNG")
    return result


def test_ordering_is_the_same_as_in_node(node_program):
    result = shown(lab.ordering(delay=900, node=node_program))
    order = ["Starting", "Stopping", "0 ms timer", "900 ms timer", "exit"]
    assert column(result, "event", runtime="pynodeloop") == order
    assert column(result, "event", runtime=peer_of(result)) == order
    assert "the same order" in result.finding


def test_phases():
    result = shown(lab.phases())
    assert [(r["callback"], r["turn"], r["phase"]) for r in rows_of(result, scheduling="fair")] == [
        ("main script", 0, "script"),
        ("tick", 1, "ticks"),
        ("promise", 1, "ticks"),
        ("timer", 1, "timers"),
        ("file read", 1, "poll"),
        ("immediate", 1, "check"),
        ("socket close", 1, "close"),
    ]
    order = column(result, "callback", scheduling="node")
    assert order[3:] == ["timer", "immediate", "socket close", "file read"]
    turn = column(result, "turn", scheduling="node")[-1]
    assert turn >= 4
    assert result.finding.endswith(f"after the socket close, in turn {turn}.")


def test_each_kind_of_work_keeps_the_loop_alive_alone():
    result = shown(lab.keep_alive(step=20))
    for kind in "timer", "server", "pool job":
        *others, last, loop = column(result, "what", last=kind)
        assert (len(others), last, loop) == (2, kind, "the loop")


def most_at_once(rows):
    starts = [row["waited_ms"] for row in rows]
    return max(sum(r["waited_ms"] <= start < r["ended_ms"] for r in rows) for start in starts)


def test_hashes_run_as_many_at_a_time_as_there_are_threads():
    result = shown(lab.thread_pool(threads=(4, 2)))
    for hashes, threads in (2, 2), (2, 4), (5, 2), (5, 4):
        rows = rows_of(result, hashes=hashes, threads=threads)
        assert (len(rows), most_at_once(rows)) == (hashes, min(hashes, threads))
    assert re.search("4 threads.* 4 began at once .* 1 waited", result.finding)


def test_one_thread_hashes_in_order_as_in_node(node_program):
    result = shown(lab.thread_pool(hashes=4, threads=1, iterations=1000, node=node_program))
    assert column(result, "task", runtime=peer_of(result)) == HASHES
    assert most_at_once(rows_of(result, runtime="pynodeloop")) == 1


def test_requests_overlap_whatever_the_pool():
    result = shown(lab.os_async(delay=1000))
    for threads in 1, 4:
        asked, ended = (column(result, name, threads=threads) for name in ("asked_ms", "ended_ms"))
        assert len(ended) == 6
        assert max(asked) < min(ended)
    assert set(column(result, "pool_jobs")) == {0}


def test_the_read_starves_under_node_scheduling():
    result = shown(lab.multitask(scheduling="node", iterations=200_000))
    four, five, one = (column(result, "task", threads=threads) for threads in (4, 5, 1))
    assert four[0] == "request"
    assert four[1] in HASHES
    assert sorted(five[:2]) == ["file read", "request"]
    assert one == ["request", *HASHES, "file read"]
    last_hash, read = rows_of(result, threads=1)[-2:]
    assert read["waited_ms"] > last_hash["waited_ms"], "every trip's wait counts"


def test_the_read_never_starves_under_fair_scheduling():
    result = shown(lab.multitask(scheduling="fair", threads=1, hashes=2, iterations=300_000))
    assert column(result, "task")[2:] == HASHES[:2]
    assert "after 0 hashes" in result.finding


@pytest.mark.parametrize("hashes", [0, 1])
def test_multitask_in_node(hashes, node_program):
    options = {"scheduling": "node", "threads": 4, "iterations": 1000}
    result = shown(lab.multitask(hashes=hashes, node=node_program, **options))
    for runtime in "pynodeloop", peer_of(result):
        tasks = sorted(column(result, "task", runtime=runtime))
        assert tasks == ["file read", *HASHES[:hashes], "request"]


def during_the_spin(result, server):
    """Counts the requests for /fast that were both sent and served during it."""
    (slow,) = rows_of(result, server=server, path="/")
    fast = rows_of(result, server=server, path="/fast")
    sent = [row for row in fast if slow["began_ms"] < row["sent_ms"] < slow["done_ms"]]
    assert sent
    return sum(row["began_ms"] < slow["done_ms"] for row in sent)


def test_a_spin_blocks_one_process():
    result = shown(lab.blocking(spin=600))
    assert during_the_spin(result, "one process") == 0
    assert "(0 served" in result.finding


def test_a_cluster_of_four_answers_during_a_spin_and_one_of_one_does_not():
    result = shown(lab.cluster(spin=800))
    assert during_the_spin(result, "4 cluster workers") > 0
    assert during_the_spin(result, "1 cluster worker") == 0


def test_a_worker_frees_the_loop():
    result = shown(lab.workers(spin=800))
    assert during_the_spin(result, "the spin on the loop") == 0
    assert during_the_spin(result, "the spin in a Worker") > 0


def test_scaling_goes_up_to_three_workers_a_core():
    before = os.sched_getaffinity(0)
    result = shown(lab.scaling(cores=1, concurrency=4, iterations=20_000))
    assert column(result, "workers") == [1, 2, 3]
    assert column(result, "requests") == [10, 10, 10]
    assert [min(used, 2) for used in column(result, "workers_used")] == [1, 2, 2]
    assert result.finding.startswith("On 1 core,")
    assert os.sched_getaffinity(0) == before


@pytest.mark.linux_only
@pytest.mark.measures_memory
def test_reading_holds_a_copy_for_each_client_and_piping_none():
    result = shown(lab.streams(mib=32, clients=(1, 4)))
    copies = {
        method: [round(memory / 32) for memory in column(result, "memory_mib", method=method)]
        for method in ("read_file", "pipe")
    }
    assert copies == {"read_file": [1, 4], "pipe": [0, 0]}


@pytest.mark.linux_only
def test_threads_grow_with_connections_and_the_loop_has_one():
    result = shown(lab.threads_vs_loop(connections=(10, 200), delay=300))
    few, many = column(result, "threads", server="threads")
    assert few <= 10 < many <= 200
    assert column(result, "threads", server="loop") == [1, 1]
    assert set(column(result, "failed")) == {0}
    threaded, looped = column(result, "memory_mib", connections=200)
    assert threaded > looped
