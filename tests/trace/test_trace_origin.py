"""A recording leads from each callback to the line that scheduled it."""

import asyncio
import contextvars
import linecache
import weakref

from trace_tools import serve_and_fetch

import pynodeloop as node
from pynodeloop import crypto, trace


def origins(recording):
    """For each callback: its name, the function that scheduled it, and that line's text."""
    found = []
    for event in recording.events:
        if event.kind == "callback":
            file, _, line = (event.scheduled_at or ":0").rpartition(":")
            names = (name and name.rpartition(".")[2] for name in (event.name, event.scheduled_in))
            found.append((*names, linecache.getline(file, int(line)).strip()))
    return found


def test_a_chain_can_be_followed_back_to_the_script():
    def timer():
        node.set_immediate(immediate)

    def immediate():
        node.next_tick(tick)

    def tick():
        node.Promise.resolve().then(reaction)

    def reaction():
        crypto.pbkdf2("a", "b", 1, 8, "sha512", hashed)

    def hashed(error):
        asyncio.get_running_loop().call_soon(soon)

    def soon(): ...

    def script():
        node.set_timeout(timer, 0)

    with trace.record() as recording:
        script()
        node.run()
    assert origins(recording) == [
        ("timer", "script", "node.set_timeout(timer, 0)"),
        ("immediate", "timer", "node.set_immediate(immediate)"),
        ("tick", "immediate", "node.next_tick(tick)"),
        ("reaction", "tick", "node.Promise.resolve().then(reaction)"),
        ("hashed", "reaction", 'crypto.pbkdf2("a", "b", 1, 8, "sha512", hashed)'),
        ("soon", "hashed", "asyncio.get_running_loop().call_soon(soon)"),
    ]
    assert recording.frame().scheduled_in.dropna().iloc[0].endswith("script")


def test_each_of_many_keeps_its_own_line_and_an_interval_keeps_it_each_time():
    def even(): ...
    def odd(): ...

    def repeated():
        times.append(None)
        if len(times) == 3:
            node.clear_interval(interval)

    times = []
    with trace.record() as recording:
        for _ in range(2):
            for _ in range(3000):
                node.set_immediate(even)
                node.set_immediate(odd)
            node.run()
        interval = node.set_interval(repeated, 1)
        node.run()
    assert {(name, text) for name, _, text in origins(recording)} == {
        ("even", "node.set_immediate(even)"),
        ("odd", "node.set_immediate(odd)"),
        ("repeated", "interval = node.set_interval(repeated, 1)"),
    }


def test_what_was_scheduled_before_the_recording_has_no_line():
    def early(): ...
    def late(): ...

    node.set_timeout(early, 0)
    with trace.record() as recording:
        node.next_tick(late)
        node.run()
    assert origins(recording)[1] == ("early", None, "")


def test_a_request_is_not_put_down_to_the_line_that_runs_the_loop():
    def handler(req, res):
        res.end()

    with trace.record() as recording:
        serve_and_fetch(handler, "GET /")
    assert ("handler", None, "") in origins(recording)
    assert not any("node.run" in text for name, _, text in origins(recording) if name != "main")


def test_the_values_of_context_variables_are_passed_on_and_not_kept(loop):
    class Value: ...

    def script():
        variable.set(Value())
        node.set_immediate(lambda: seen.append(weakref.ref(variable.get())))

    variable, seen = contextvars.ContextVar("variable"), []
    with trace.record():
        contextvars.Context().run(script)
        node.run()
        assert seen[0]() is None


def test_more_routes_than_are_kept_each_have_their_own_name():
    def handler(req, res):
        res.end()

    requests = [(method, f"/{n}") for n in range(150) for method in ("GET", "PUT", "GET")]
    requests.append(("GET", "/" + "x" * 500))
    with trace.record() as recording:
        serve_and_fetch(handler, *(f"{method} {path}?secret" for method, path in requests))
    routes = [event.route for event in recording.events if event.name.endswith("handler")]
    assert routes == [f"{method} {path[:200]}" for method, path in requests]
