import pytest

import pynodeloop as node
from pynodeloop.worker_threads import _in_process, _in_thread, _worker


@pytest.fixture(params=["process", "thread"])
def host(request, monkeypatch):
    """Both kinds of worker on every Python: under a GIL, threads only lack the parallelism."""
    kind = _in_process.ProcessHost if request.param == "process" else _in_thread.ThreadHost
    monkeypatch.setattr(_worker, "_choose_host", lambda: kind)
    return request.param


@pytest.fixture
def story():
    """Runs the loop, and returns a worker's events."""

    def tell(worker):
        events = []
        for name in "online", "message", "error", "exit":
            worker.on(name, lambda *args, name=name: events.append((name, *args)))
        node.run()
        return events

    return tell
