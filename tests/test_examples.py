"""Each example does what it says. Only order and counts are checked, never times."""

import hashlib
import http.client
import re
import socket

import pytest
from example_programs import EXAMPLES, command, lines_of
from peer_process import running


def test_main():
    report, timeline = "\n".join(lines_of("main")).split("\n\n")
    *events, last = [line.partition(" ms  ")[2] for line in report.splitlines()]
    assert all(part in timeline for part in ("\nloop ", "\npool-1 ", "x pbkdf2", "1 x GET /"))
    key = hashlib.pbkdf2_hmac("sha512", b"a", b"b", 100_000, 8).hex()
    assert last == "all done"
    assert sorted(events) == [
        f"file: {(EXAMPLES / 'main.py').stat().st_size} bytes",
        *(f"hash {number}: {key}..." for number in range(1, 6)),
        "page: Hello from the loop",
    ]


def test_ordering():
    assert lines_of("ordering") == ["Starting", "Stopping", "0 second timer", "2 second timer"]


def test_phases():
    first_turn = ["tick", "promise", "timer", "file read", "immediate", "socket closed"]
    assert lines_of("phases") == ["turn 0: main script", *(f"turn 1: {x}" for x in first_turn)]


def test_phases_under_node_scheduling():
    turns, events = zip(*(line.split(": ") for line in lines_of("phases", "node")), strict=True)
    assert events[3:] == ("timer", "immediate", "socket closed", "file read")
    assert int(turns[-1].removeprefix("turn ")) >= 4


@pytest.mark.parametrize("order", ["timer server job", "server job timer", "job timer server"])
def test_keep_alive(order):
    *steps, last = lines_of("keep_alive", *order.split())
    assert [step.split()[-1] for step in steps] == order.split()
    assert last == "exit, with nothing pending"


@pytest.mark.parametrize(("hashes", "size"), [(2, 4), (5, 4), (5, 2), (3, 1), (5, 5)])
def test_thread_pool(hashes, size):
    lines = lines_of("thread_pool", hashes, size)
    finished = [int(re.fullmatch(r"(\d): \d+", line)[1]) for line in lines[:hashes]]
    assert sorted(finished) == list(range(1, hashes + 1))
    runs = [re.search(r"on (\S+) from (\S+) to (\S+)", line).groups() for line in lines[hashes:]]
    assert min(2, size) <= len({thread for thread, _, _ in runs}) <= size
    # A hash beyond the pool's size starts only once an earlier one has ended.
    starts, ends = (sorted(float(run[column]) for run in runs) for column in (1, 2))
    assert all(end <= start for end, start in zip(ends, starts[size:], strict=False))


def multitask(*arguments):
    # Long hashes keep the order clear on a busy machine.
    lines = lines_of("multitask", "--iterations=300000", *arguments)
    return [re.fullmatch(r"(\w+): \d+", line)[1] for line in lines]


def test_multitask_starves_the_read_under_node_scheduling():
    order = multitask()
    assert order[:2] == ["Request", "Hash"]
    assert sorted(order[2:]) == ["FS", "Hash", "Hash", "Hash"]
    assert multitask("--threads=1") == ["Request", "Hash", "Hash", "Hash", "Hash", "FS"]


@pytest.mark.parametrize(
    ("options", "hashes"),
    [("--hashes=0", 0), ("--threads=5", 4), ("--scheduling=fair --threads=1 --hashes=2", 2)],
)
def test_multitask_reads_at_once_otherwise(options, hashes):
    order = multitask(*options.split())
    assert (sorted(order[:2]), order[2:]) == (["FS", "Request"], ["Hash"] * hashes)


@pytest.mark.parametrize(
    ("place", "answer"),
    [
        ("Boston", ["Position: 42.36 -71.06", "Light rain, 12 degrees"]),
        ("Atlantis", ["Position: 31.25 -24.25", "Error: Unable to get a forecast"]),
        ("Nowhere", ["Error: Unable to find location"]),
    ],
)
def test_callbacks(place, answer):
    assert lines_of("callbacks", place) == ["None", "5", *answer]


def test_promises():
    lines = lines_of("promises")
    assert sorted(lines[:2]) == ["All: [2, 4]", "Chained: 7"]
    assert lines[2:] == ["Error! Things went wrong", "Not all: Things went wrong"]


def test_tweet_server():
    with running(*command("tweet_server", 0)) as server:
        port = int(re.search(r":(\d+)/", server.stdout.readline())[1])
        with socket.create_connection(("127.0.0.1", port)) as raw, raw.makefile("rb") as answer:
            raw.sendall(b"\x01 nonsense\r\n\r\n")
            assert answer.read().endswith(b"\r\n\r\nThat was no request")
        assert server.stdout.readline().startswith("Corrupt request: ")

        client, answers = http.client.HTTPConnection("127.0.0.1", port), []
        for path in ("/tweets/2", "/tweets/9"):
            client.request("GET", path)
            response = client.getresponse()
            answers.append((response.status, response.read()))
        client.close()
        assert answers == [(200, b"Hello there"), (404, b"No such tweet")]
