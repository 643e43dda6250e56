import asyncio
import collections
import ctypes
import itertools
import json
import math
import os
import signal
import ssl
import statistics
from pathlib import Path

import pytest

import pynodeloop as node
from pynodeloop import _native, bench, http


def hello(req, res):
    res.end("hello")


def generators():
    """The pids of this thread's children."""
    return Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()


@pytest.mark.parametrize(("keep_alive", "connections"), [(False, 103), (True, 7)])
def test_the_count_of_requests_is_exact(serve, keep_alive, connections):
    ports = []
    url = serve(lambda req, res: (ports.append(req.socket.remote_port), res.end("hello")))
    result = bench.run(url, concurrency=7, requests=103, keep_alive=keep_alive)
    assert len(ports) == result.requests == result.responses == 103
    assert (result.statuses, result.failed, result.unfinished) == ({200: 103}, 0, 0)
    assert result.connections == connections
    assert result.body_bytes == 515 < result.bytes_read
    assert sum(interval.ok for interval in result.timeline()) == 103
    assert not result.interrupted


def test_concurrency_is_reached_and_never_passed(serve):
    held, batches = [], []

    def release():
        batches.append(len(held))
        while held:
            held.pop().end()

    def hold(req, res):
        held.append(res)
        if len(held) == 4:
            node.set_timeout(release, 20)

    assert bench.run(serve(hold), concurrency=4, requests=12).responses == 12
    assert batches == [4, 4, 4]


def test_errors_and_other_statuses_are_counted_apart(serve):
    ok = b"HTTP/1.1 200 OK\r\n"
    answers = [
        ok + b"Content-Length: 2\r\n\r\nhi",
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + ok + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\nuntil the end",
        b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n",
        b"HTTP/1.1 302 Found\r\nContent-Length: 0\r\n\r\n",
        ok + b"Content-Length: 9\r\n\r\ncut",
        b"",
        b"SSH-2.0-OpenSSH\r\n",
    ]
    url = serve(lambda socket: socket.once("data", lambda: socket.end(answers.pop(0))), raw=True)
    result = bench.run(url, requests=8)
    assert (result.statuses, result.non_2xx) == ({200: 3, 302: 1, 503: 1}, 2)
    assert (result.errors, result.failed) == ({"ECONNRESET": 2, "HPE_INVALID_VERSION": 1}, 3)
    outcomes = [sample.outcome for sample in result.samples()]
    assert outcomes == ["2xx"] * 3 + ["non-2xx"] * 2 + ["error"] * 3


def test_a_request_lost_on_a_kept_connection_is_not_sent_again(serve):
    numbers = itertools.count(1)
    url = serve(lambda req, res: res.end() if next(numbers) % 2 else req.socket.destroy())
    result = bench.run(url, requests=6, keep_alive=True)
    assert (result.responses, result.failed, next(numbers)) == (3, 3, 7)


def test_a_server_that_goes_away_is_counted_rather_than_raised(loop):
    server = http.create_server(lambda req, res: (server.close(), res.end()))
    server.listen(0, "127.0.0.1")
    result = bench.run(f"127.0.0.1:{server.address().port}", requests=5)
    assert (result.responses, result.errors) == (1, {"ECONNREFUSED": 4})


@pytest.mark.limit("bench: connecting and a whole response")
def test_a_timeout_is_an_error_and_has_a_latency(serve):
    result = bench.run(serve(lambda req, res: None), concurrency=2, requests=3, timeout=200)
    assert (result.errors, result.responses) == ({"timeout": 3}, 0)
    assert result.min >= 200


def test_a_duration_ends_it_and_the_unfinished_are_told(serve):
    result = bench.run(serve(lambda req, res: None), concurrency=3, duration=100)
    assert (result.requests, result.unfinished) == (0, 3)
    assert result.elapsed >= 100
    assert math.isnan(result.p99)
    assert "Unfinished requests:    3" in str(result)
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["latency"]["p99"] is None


@pytest.mark.parametrize("concurrency", [None, 1])
def test_a_rate_does_not_hide_a_stall(serve, concurrency):
    """100 a second at a server that stalls for 2 s of 5, or half that, holding this GIL."""
    numbers = itertools.count()
    stall = 1000 if concurrency else 2000

    def answer(req, res):
        if next(numbers) == 50:
            ctypes.PyDLL(None).usleep(stall * 1000)
        res.end()

    options = {"concurrency": concurrency, "keep_alive": True}
    result = bench.run(serve(answer), rate=100, duration=stall * 2.5, **options)
    assert result.responses == stall // 4
    assert result.p99 > 0.95 * stall
    assert result.percentile(80) > 0.45 * stall
    assert [sample.start for sample in result.samples()] == list(range(0, int(stall * 2.5), 10))


def test_a_server_that_holds_the_gil_does_not_stop_the_clock(serve):
    def answer(req, res):
        # It sleeps with the GIL until the generator, which must time out by itself, has exited.
        info = ctypes.create_string_buffer(128)
        ctypes.PyDLL(None).waitid(os.P_PID, int(generators()[-1]), info, os.WEXITED | os.WNOWAIT)
        res.end()

    assert bench.run(serve(answer), timeout=200).errors == {"timeout": 1}


def test_requests_that_never_get_a_connection_time_out_too(serve):
    url = serve(lambda req, res: None)
    result = bench.run(url, rate=1000, requests=100, concurrency=1, timeout=200)
    assert result.errors == {"timeout": 100}
    assert result.connections <= 3


def test_the_figures_agree_with_the_samples(serve):
    result = bench.run(serve(hello), concurrency=3, requests=1000, keep_alive=True)
    latencies = sorted(sample.latency for sample in result.samples())
    assert (result.min, result.max) == (latencies[0], latencies[-1])
    assert (result.percentile(0), result.percentile(100)) == (result.min, result.max)
    assert result.mean == pytest.approx(statistics.mean(latencies))
    assert result.stdev == pytest.approx(statistics.stdev(latencies))
    for rank in range(1, 1001):
        assert result.percentile(rank / 10) == pytest.approx(latencies[rank - 1], rel=0.001)
    assert max(interval.slowest or 0 for interval in result.timeline()) == result.max


@pytest.mark.limit("bench: rows of samples()")
def test_a_long_run_keeps_a_fair_sample_and_counts_everything(serve):
    url = serve(lambda req, res: None)
    result = bench.run(url, rate=3_000_000, requests=300_000, concurrency=1, timeout=300)
    assert result.requests == sum(interval.failed for interval in result.timeline()) == 300_000
    thirds = collections.Counter(int(sample.start * 0.03) for sample in result.samples())
    assert thirds.total() == 100_000
    assert all(32_000 < thirds[third] < 35_000 for third in range(3))


def test_the_request_is_the_one_described(serve):
    seen = []

    async def record(req, res):
        seen.append((req.method, req.url, req.headers, b"".join([part async for part in req])))
        res.end()

    url = serve(record).replace("//", "//me:secret@") + "a b?q=é"
    body = os.urandom(5_000_000)
    headers = {"host": "example.test", "X-Count": 3}
    result = bench.run(url, requests=2, keep_alive=True, body=body, headers=headers)
    assert seen[0] == seen[1]
    method, path, headers, received = seen[0]
    assert (method, path, received == body) == ("POST", "/a%20b?q=%C3%A9", True)
    assert (headers["host"], headers["x-count"]) == ("example.test", "3")
    assert headers["authorization"] == "Basic bWU6c2VjcmV0"
    assert "secret" not in str(result) + json.dumps(result.to_json())


def test_head_expects_no_body(serve):
    url = serve(lambda req, res: res.write_head(200, {"Content-Length": 5}).end())
    result = bench.run(url, method="head", requests=3, keep_alive=True)
    assert (result.responses, result.connections, result.body_bytes) == (3, 1, 0)


def test_https_checks_the_certificate(serve, credentials, ca):
    url = serve(hello, **credentials())
    assert bench.run(url, concurrency=2, requests=9, keep_alive=True, ca=ca).responses == 9
    assert bench.run(url, requests=3, reject_unauthorized=False).connections == 3
    with pytest.raises(ssl.SSLCertVerificationError):
        bench.run(url, duration=50_000)
    with pytest.raises(ssl.SSLCertVerificationError, match="not valid for localhost"):
        bench.run(serve(hello, **credentials("other.test")), ca=ca)


def test_a_closed_port_is_an_error(closed_port):
    with pytest.raises(ConnectionRefusedError, match=f"127.0.0.1 port {closed_port}") as caught:
        bench.run(f"127.0.0.1:{closed_port}", concurrency=5, duration=100_000)
    assert caught.value.code == "ECONNREFUSED"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"url": ""}, ValueError, "URL"),
        ({"url": "localhost:99999"}, ValueError, "URL"),
        ({"url": "ftp://localhost/"}, ValueError, "http: or https:"),
        ({"url": 3000}, TypeError, "url"),
        ({"requests": 0}, ValueError, "requests"),
        ({"requests": 2.5}, TypeError, "requests"),
        ({"concurrency": 10**12}, ValueError, "open files"),
        ({"duration": math.nan}, ValueError, "duration"),
        ({"rate": 5}, ValueError, "needs a duration"),
        ({"rate": 1e12, "requests": 1}, ValueError, "rate"),
        ({"method": "GET /"}, ValueError, "method"),
        ({"headers": {"A": "b\r\nC: d"}}, ValueError, "CR, LF"),
        ({"headers": {"Content-Length": 3}}, ValueError, "the body's length, 0"),
        ({"headers": {"Transfer-Encoding": "chunked"}}, ValueError, "Transfer-Encoding"),
        ({"body": {"a": 1}}, TypeError, "body"),
        ({"concurency": 4}, TypeError, "concurency"),
    ],
)
def test_bad_options_are_named(closed_port, options, error, message):
    with pytest.raises(error, match=message):
        bench.run(**{"url": f"127.0.0.1:{closed_port}"} | options)


def test_a_body_past_the_limit_is_named(closed_port):
    with pytest.raises(ValueError, match="the size of body must be at most"):
        bench.run(f"127.0.0.1:{closed_port}", body=bytes(256 * 2**20))


def test_it_can_be_awaited(serve):
    url = serve(hello)

    async def main():
        first = await bench.run(url, requests=2)
        return [first, *await asyncio.gather(*[bench.run(url, requests=n) for n in (3, 4)])]

    results = node.get_loop().run_until_complete(main())
    assert [result.responses for result in results] == [2, 3, 4]


def test_in_a_callback_it_gives_a_promise(serve, loop):
    url, done = serve(hello), loop.create_future()
    node.set_immediate(lambda: bench.run(url, requests=2).then(done.set_result))
    assert loop.run_until_complete(done).responses == 2


def test_cancelling_ends_the_generator(serve, loop):
    before = generators()
    task = loop.create_task(bench.run_async(serve(lambda req, res: task.cancel() and None)))
    with pytest.raises(asyncio.CancelledError):
        loop.run_until_complete(task)
    while generators() != before:
        loop.step(wait=True)


@pytest.mark.parametrize("means", ["signal", "Ctrl-C"])
def test_stopping_early_gives_the_result_so_far(serve, means):
    controller, numbers = node.AbortController(), itertools.count()
    stop = controller.abort if means == "signal" else lambda: os.kill(os.getpid(), signal.SIGINT)
    url = serve(lambda req, res: res.end() if next(numbers) < 5 else node.set_immediate(stop))
    result = bench.run(url, duration=50_000, signal=controller.signal)
    assert (result.interrupted, result.responses, result.unfinished) == (True, 5, 1)


def test_progress_is_told(serve):
    held, told = [], []

    def note(progress):
        if progress.requests == 1 and held:
            told.append(progress.fraction)
            held.pop().end()

    numbers = itertools.count()
    url = serve(lambda req, res: held.append(res) if next(numbers) == 1 else res.end())
    assert bench.run(url, requests=4, on_progress=note).responses == 4
    assert told == [0.25]


def test_a_generator_that_is_killed_is_an_error(serve):
    url = serve(lambda req, res: os.kill(int(generators()[-1]), signal.SIGKILL))
    with pytest.raises(RuntimeError, match="SIGKILL"):
        bench.run(url)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.linux_only
def test_closing_the_loop_under_a_load_frees_it(serve, turns):
    port = int(serve(hello).split(":")[2].strip("/"))
    before = os.listdir("/proc/self/fd")
    other = node.new_event_loop()
    request = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
    arguments = "127.0.0.1", port, None, request, False, True, 5, 50, 1e10, 1e10, 0
    other.call_soon(_native.start_load, *arguments, lambda error, report: None)
    for _ in range(turns + 1):
        other.step()
    other.close()
    assert os.listdir("/proc/self/fd") == before
