import json
import threading
import time

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from trace_tools import serve_and_fetch

import pynodeloop as node
from pynodeloop import threadpool, trace
from pynodeloop.trace import _metrics


def test_work_and_waiting_are_told_apart():
    before = trace.metrics()
    node.set_immediate(time.sleep, 0.1)
    node.set_immediate(node.set_timeout, lambda: None, 100)
    node.run()
    figures = trace.metrics(before)
    assert figures.elapsed * figures.utilization >= 100
    assert figures.elapsed > figures.elapsed * figures.utilization
    assert figures.delay_p50 < figures.delay_p90 < figures.delay_p99 < figures.delay_max
    assert figures.delay_max >= 100
    assert json.loads(json.dumps(figures.as_dict()))["turns"] == figures.turns >= 2
    afterwards = trace.metrics(figures)
    assert (afterwards.elapsed, afterwards.delay_max, afterwards.utilization) == (0, 0, 0)


def test_the_delay_is_that_of_an_event_at_a_random_moment():
    stretches = [(200.0, 1), (50.0, 4), (1.0, 100)]
    waits = [
        length - at / 10
        for length, count in stretches
        for at in range(int(length * 10))
        for _ in range(count)
    ]
    waits = sorted(waits + [0] * 5000)  # idle for the other half of a second
    for share in (0.4, 0.55, 0.9, 0.99):
        expected = waits[int(share * len(waits))]
        assert _metrics._delay(stretches, 1000, share) == pytest.approx(expected, abs=0.11)


def test_the_pool_and_the_handles():
    threadpool.configure(size=1)
    before, started, release = trace.metrics(), threading.Event(), threading.Event()
    threadpool.submit(lambda: started.set() or release.wait())
    threadpool.submit(int)
    started.wait()
    node.set_timeout(release.set, 50)
    during = trace.metrics()
    node.run()
    after = trace.metrics(before)
    assert (during.pool_size, during.pool_active, during.pool_queued, during.handles) == (
        1,
        1,
        1,
        3,
    )
    assert (after.pool_jobs, after.pool_queued, after.handles) == (2, 0, 0)
    assert after.pool_wait_max >= 49


def test_requests():
    def answer(req, res):
        active.append(trace.metrics().requests_active - before.requests_active)
        res.write_head(int(req.url[1:])).end()

    active, before = [], trace.metrics()
    serve_and_fetch(answer, "GET /200", "GET /404", "GET /503")
    figures = trace.metrics(before)
    assert (figures.requests, figures.requests_failed, active) == (3, 1, [1, 1, 1])
    assert figures.requests_active == before.requests_active


def test_prometheus_can_scrape_from_another_thread_while_the_loop_is_stalled():
    def scrape():
        for family in text_string_to_metric_families(generate_latest(registry).decode()):
            for sample in family.samples:
                values[sample.name, sample.labels.get("quantile")] = sample.value

    def stall():
        time.sleep(0.1)
        thread = threading.Thread(target=scrape)
        thread.start()
        thread.join()

    values, registry = {}, CollectorRegistry()
    registry.register(trace.Collector())
    node.set_immediate(stall)
    node.run()
    assert 0.1 <= values["pynodeloop_loop_delay_seconds", "1"] < 100
    assert values["pynodeloop_loop_busy_seconds_total", None] >= 0.1
    assert values["pynodeloop_pool_size", None] == threadpool.stats().size
    assert values["pynodeloop_requests_total", None] == trace.metrics().requests


def test_a_bad_argument_is_refused():
    with pytest.raises(TypeError, match="since must be an earlier result"):
        trace.metrics(1000)
