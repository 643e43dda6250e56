import contextlib
import gc
import sys
import weakref

import pytest

import pynodeloop as node
from pynodeloop import events, stream
from pynodeloop.events import EventEmitter, MaxListenersExceededWarning


@pytest.fixture
def emitter():
    return EventEmitter()


def test_listeners_run_at_once_and_in_order(emitter):
    calls = []
    assert emitter.emit("event") is False
    emitter.on("event", lambda value: calls.append(("on", value)))
    emitter.once("event", lambda: calls.append("once"))
    emitter.prepend_listener("event", lambda: calls.append("prepended"))
    emitter.prepend_once_listener("event", lambda: calls.append("first"))
    assert emitter.emit("event", 1) is emitter.emit("event", 2) is True
    assert calls == ["first", "prepended", ("on", 1), "once", "prepended", ("on", 2)]


def test_on_and_once_are_decorators(emitter):
    calls = []

    @emitter.on("a")
    @emitter.once("b")
    def listener(value):
        calls.append(value)

    for event in "abab":
        emitter.emit(event, event)
    assert calls == ["a", "b", "a"]
    assert emitter.listeners("a") == [listener]


def test_emit_runs_over_a_snapshot(emitter):
    calls = []

    def first():
        emitter.remove_all_listeners("event").on("event", lambda: calls.append("added"))

    emitter.on("event", first).on("event", lambda: calls.append("removed"))
    emitter.emit("event")
    assert calls == ["removed"]
    emitter.emit("event")
    assert calls == ["removed", "added"]


def test_once_is_once_even_in_a_nested_emit(emitter):
    calls = []
    emitter.once("event", lambda: emitter.emit("event")).once("event", lambda: calls.append(1))
    emitter.emit("event")
    assert calls == [1]
    assert emitter.event_names() == []


def test_off_removes_the_last_equal_listener(emitter):
    calls = []
    emitter.on("event", calls.append).on("event", print).once("event", calls.append)
    assert emitter.off("event", calls.append).listeners("event") == [calls.append, print]
    assert emitter.off("event", id).off("other", id).listener_count("event") == 2


def test_a_comparison_may_change_the_listeners(emitter):
    class Meddler:
        def __call__(self):
            pass

        def __eq__(self, other):
            emitter.remove_all_listeners()
            return True

    emitter.on("event", print).on("event", Meddler()).off("event", print)
    assert emitter.event_names() == []


@pytest.mark.parametrize("comparisons", range(4))
def test_an_event_whose_comparison_raises_leaves_a_stream_usable(comparisons, monkeypatch):
    answers = [False] * comparisons

    class Event:
        def __hash__(self):
            return hash("data")

        def __eq__(self, other):
            return answers.pop()

    monkeypatch.setattr(sys, "unraisablehook", id)
    source = stream.PassThrough().on(Event(), print)
    with contextlib.suppress(IndexError):
        source.on("data", print)
    assert source.on("end", print).listener_count("end") == 1


def test_new_listener_comes_before_and_remove_listener_after(emitter):
    news = []

    def note(kind):
        return lambda event, listener: news.append((kind, listener, emitter.listener_count(event)))

    emitter.on("removeListener", note("removed")).on("newListener", note("new"))
    emitter.once(1, int).emit(1)
    emitter.on(2, str).remove_all_listeners(2)
    assert news == [("new", int, 0), ("removed", int, 0), ("new", str, 0), ("removed", str, 0)]
    assert emitter.remove_all_listeners().event_names() == []


def test_an_error_event_that_nobody_hears_raises(emitter):
    with pytest.raises(KeyError):
        emitter.emit("error", KeyError())
    with pytest.raises(node.PromiseRejection, match="text"):
        emitter.emit("".join(["err", "or"]), "text")
    assert emitter.on("error", lambda: None).emit("error", KeyError())


def test_a_listeners_error_reaches_the_caller_and_stops_the_rest(emitter):
    emitter.on("event", lambda: 1 / 0).on("event", pytest.fail)
    with pytest.raises(ZeroDivisionError):
        emitter.emit("event")


@pytest.mark.limit("events: listeners of one event")
def test_too_many_listeners_warn_once(emitter):
    assert emitter.get_max_listeners() == 10
    emitter.set_max_listeners(1).on("event", print)
    with pytest.warns(MaxListenersExceededWarning, match="2 'event' listeners") as caught:
        emitter.on("event", print).on("event", print)
    assert [warning.filename for warning in caught] == [__file__]


def test_bad_arguments(emitter):
    with pytest.raises(TypeError, match="listener must be callable"):
        emitter.on("event", None)
    with pytest.raises(TypeError, match="unhashable"):
        emitter.on([], print)
    with pytest.raises(TypeError, match="missing its argument 'event'"):
        emitter.emit()
    with pytest.raises(ValueError, match="count must be 0 or more"):
        emitter.set_max_listeners(-1)


def test_a_subclass_need_not_call_init():
    class Greeter(EventEmitter):
        def __init__(self, name):
            self.name = name

    greeter, heard = Greeter("a"), []
    greeter.on("hello", heard.append).emit("hello", greeter.name)
    assert heard == ["a"]


def test_once_gives_a_promise_and_leaves_no_listener(emitter):
    node.set_immediate(emitter.emit, "event", 1, 2)
    assert node.run(events.once(emitter, "event")) == [1, 2]
    node.set_immediate(emitter.emit, "error", KeyError())
    with pytest.raises(KeyError):
        node.run(events.once(emitter, "event"))
    node.set_immediate(emitter.emit, "error", "awaited")
    assert node.run(events.once(emitter, "error")) == ["awaited"]
    assert emitter.event_names() == []


@pytest.mark.parametrize("signal", [node.AbortSignal.abort, lambda: node.AbortSignal.timeout(1)])
def test_once_can_be_aborted(emitter, signal):
    with pytest.raises(node.AbortError):
        node.run(events.once(emitter, "event", signal=signal()))
    assert emitter.event_names() == []


def test_off_takes_the_last_equal_listener_from_among_similar_ones():
    class Recorder(list):
        def note(self):
            self.append("note")

        def other(self):
            self.append("other")

    emitter, first, second = EventEmitter(), Recorder(), Recorder()
    for listener in first.note, first.other, first.note, first.other, second.note:
        emitter.on("event", listener)
    emitter.off("event", first.note)
    emitter.emit("event")
    assert (first, second) == (["note", "other", "other"], ["note"])


def test_once_lets_go_of_its_emitter_without_a_collection():
    emitter = EventEmitter()
    reference = weakref.ref(emitter)
    gc.disable()
    try:
        events.once(emitter, "ready")
        emitter.emit("ready")
        del emitter
        assert reference() is None
    finally:
        gc.enable()
