"""Each row of docs/limits.md has a test, and the default that the code has.

Most tests take the page's `default` and try the product on each side of it. Where that would take
too long, or a test elsewhere has both sides, the default is read from the code here.
"""

import ast
import inspect
import math
import re

from limits_page import DEFAULTS, ROOT, ROWS, read_default

from pynodeloop import (
    _shutdown,
    child_process,
    cluster,
    events,
    http,
    net,
    trace,
)
from pynodeloop._fetch import _request
from pynodeloop.asgi._config import Config
from pynodeloop.bench import _plan
from pynodeloop.child_process._exec import ExecProcess
from pynodeloop.cluster import _readiness
from pynodeloop.supervisor import app, client, launch, logs
from pynodeloop.supervisor.spec import Spec
from pynodeloop.trace import _watch


def keyword(function, name):
    return inspect.signature(function).parameters[name].default


def constant(path, name):
    """A number that the C code defines."""
    text = re.search(rf"#define {name} (.*)", (ROOT / "csrc" / path).read_text())[1]
    return eval(text, {"PNL_MILLISECOND": 1})


def or_none(value):
    return None if value in (0, math.inf) else value


group = cluster.Group.configure
# fmt: off
IN_THE_CODE = {
    "HTTP server: the wait for a client to read any of its output, after an upgrade too":
        http.Server().send_timeout,
    "HTTP server: silence in both directions, except between requests": http.Server().timeout,
    "HTTP server: requests on a connection": http.Server().max_requests_per_socket,
    "HTTP server: chunk extensions, beyond the size of the data":
        constant("proto/http_body.h", "PNL_HTTP_EXTENSION_LIMIT"),
    "pynodeloop serve: the wait for a client to read any of its output": Config.timeout_send * 1000,
    "pynodeloop serve: connections, or running requests": Config.limit_concurrency,
    "pynodeloop serve: a process's requests": Config.limit_max_requests,
    "pynodeloop serve: a connection's age": Config.limit_connection_max_age,
    "agents: sockets in a pool": http.Agent().max_sockets,
    "net: open connections, of any server": net.Server().max_connections,
    "tls: a peer's requests to renegotiate, each refused": constant("io/tls.c", "MOST_REFUSALS"),
    "cluster: the wait for a worker to listen":
        (keyword(group, "listen_timeout"), _readiness._QUIET_RUN),
    "cluster: the wait for a worker to be ready": keyword(group, "ready_timeout"),
    "cluster: the answer to ask": keyword(cluster.Worker.ask, "timeout"),
    "shutdown: all of it": _shutdown.DEFAULT_TIMEOUT,
    "shutdown: draining": _shutdown._SHARE_FOR_DRAINING * 100,
    "process manager: the wait for a worker to listen":
        (launch._LISTEN_TIMEOUT, launch._PROGRAM_TRIAL),
    "process manager: the wait for a worker to be ready": launch._READY_TIMEOUT,
    "process manager: the wait for a worker to end": Spec.kill_timeout,
    "process manager: short-lived restarts in a row": (Spec.max_restarts, Spec.min_uptime),
    "process manager: a worker's resident memory": Spec.max_memory_restart,
    "process manager: a worker's answer to monit": app._PROBE_TIMEOUT_MS,
    "process manager: a log; daemon.log": (Spec.max_log_size, logs._NOTES_LIMIT),
    "process manager: the wait for the daemon to start": client._PATIENCE_SECONDS * 1000,
    "process manager: the wait for the daemon to end, after kill": client._EXIT_SECONDS * 1000,
    "child_process: a child's time": keyword(child_process.ChildProcess, "timeout"),
    "child_process: each stream that exec and exec_file collect":
        keyword(ExecProcess, "max_buffer"),
    "messages: the wait at an exit for the other side to take some":
        constant("io/channel.c", "PATIENCE"),
    "threadpool: threads that compute": constant("core/pool.c", "DEFAULT_SIZE"),
    "threadpool: threads for names": constant("core/pool.c", "DNS_THREADS"),
    "trace: a recording's events": keyword(trace.record, "capacity"),
    "trace: how long one callback holds a watched loop": keyword(trace.watch, "threshold"),
    "trace: the wait for a stall to end": _watch._HANG_TIME,
    "bench: connecting and a whole response": keyword(_plan.prepare, "timeout"),
    "bench: connections at a steady rate": _plan._CONNECTIONS_AT_A_RATE,
    "bench: rows of samples()": constant("proto/load_tally.h", "PNL_TALLY_SAMPLES"),
    "events: listeners of one event": events.EventEmitter().get_max_listeners(),
    "HTTP client: redirects": _request._MOST_REDIRECTS,
}
# fmt: on


def marked_tests():
    """Gives the rows that each names, and whether it reads their `default`."""
    for path in (ROOT / "tests").rglob("test_*.py"):
        if "mark.limit(" not in (source := path.read_text()):
            continue
        for test in ast.parse(source).body:
            for mark in getattr(test, "decorator_list", ()):
                if ast.unparse(mark).startswith("pytest.mark.limit("):
                    names = {each.id for each in ast.walk(test) if isinstance(each, ast.Name)}
                    yield {row.value for row in mark.args}, "default" in names


def test_each_row_has_a_test_and_each_test_a_row():
    assert len(DEFAULTS) == len(ROWS)
    assert set().union(*(rows for rows, _ in marked_tests())) == DEFAULTS.keys()


def test_each_default_is_checked():
    checked = set(IN_THE_CODE).union(*(rows for rows, reads in marked_tests() if reads))
    assert {name for name, default, can_be_set in ROWS if default or can_be_set} <= checked


def test_the_defaults_are_the_codes():
    in_the_code = {name: or_none(value) for name, value in IN_THE_CODE.items()}
    assert in_the_code == {name: DEFAULTS[name] for name in IN_THE_CODE}


def test_a_default_is_read_as_people_read_it():
    cells = ["none", "1,024", "75 s", "250 ms, or 64 KiB", "one for each CPU"]
    assert list(map(read_default, cells)) == [None, 1024, 75_000, (250, 65536), ()]
