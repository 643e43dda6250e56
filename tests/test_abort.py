import gc
import weakref

import pytest

import pynodeloop as node
from pynodeloop import AbortController, AbortError, AbortSignal


def test_a_signal_aborts_once():
    controller, heard, unheard = AbortController(), [], []
    signal = controller.signal
    signal.on("abort", heard.append)
    signal.add_event_listener("abort", lambda: heard.append(signal.aborted), once=True)
    signal.add_event_listener("abort", unheard.append)
    signal.remove_event_listener("abort", unheard.append)
    signal.throw_if_aborted()
    controller.abort("first")
    controller.abort("second")
    assert (heard, unheard) == (["first", True], [])
    with pytest.raises(node.PromiseRejection, match="first"):
        signal.throw_if_aborted()


def test_the_default_reason():
    with pytest.raises(AbortError) as caught:
        AbortSignal.abort().throw_if_aborted()
    assert caught.value.code == "ABORT_ERR"


def test_a_listeners_error_is_uncaught_and_stops_no_other():
    controller, heard = AbortController(), []
    controller.signal.on("abort", lambda: 1 / 0).on("abort", heard.append)
    controller.abort("reason")
    assert heard == ["reason"]
    with pytest.raises(ZeroDivisionError):
        node.run()


def test_a_timeout_signal_does_not_keep_the_loop_alive():
    signal = AbortSignal.timeout(60_000)
    node.run()
    assert not signal.aborted


def test_aborting_a_sleep_clears_its_timer():
    with pytest.raises(AbortError) as caught:
        node.run(node.sleep(600_000, signal=AbortSignal.timeout(1)))
    assert isinstance(caught.value.__cause__, TimeoutError)
    with pytest.raises(AbortError):
        node.run(node.sleep(600_000, signal=AbortSignal.abort()))


def test_a_signal_lets_go_of_a_finished_sleep():
    class Value:
        pass

    signal, value = AbortController().signal, Value()
    reference = weakref.ref(value)
    assert node.run(node.sleep(1, value, signal=signal)) is value
    del value
    gc.collect()
    assert reference() is None


def test_any_takes_the_first_reason_and_is_aborted_before_anyone_is_told():
    first, second, seen = AbortController(), AbortController(), []
    combined = AbortSignal.any([AbortSignal.any([first.signal]), second.signal])
    first.signal.on("abort", lambda: seen.append(combined.aborted) or second.abort("second"))
    first.abort("first")
    assert (seen, combined.reason) == ([True], "first")
    assert AbortSignal.any([AbortSignal(), second.signal]).reason == "second"
    with pytest.raises(TypeError, match="must be an AbortSignal"):
        AbortSignal.any([first])


def test_a_source_holds_only_the_combined_signals_that_are_listened_to():
    controller, heard = AbortController(), []
    unheard = weakref.ref(AbortSignal.any([controller.signal]))
    forsaken = weakref.ref(AbortSignal.any([controller.signal]).on("abort", id).off("abort", id))
    AbortSignal.any([controller.signal]).on("abort", heard.append)
    node.sleep(600_000, signal=AbortSignal.any([controller.signal])).catch(heard.append)
    gc.collect()
    assert unheard() is forsaken() is None
    controller.abort("reason")
    node.run()
    assert [type(each) for each in heard] == [str, AbortError]
