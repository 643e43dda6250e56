"""The rules of Promises/A+, by their numbers.

2.2.1 is narrowed on purpose: a missing handler is None, and any other non-callable raises.
"""

from types import SimpleNamespace

import pytest

import pynodeloop as node
from pynodeloop import Promise, process

VALUE, OTHER = object(), object()
ERROR = KeyError("raised")


@pytest.fixture(autouse=True)
def rejections_may_go_unhandled():
    process.on("unhandledRejection", lambda: None)


@pytest.fixture(params=["already", "at once", "later"])
def make(request):
    """Makes a promise that settles before, right after or long after it gets its handlers."""

    def make(state, value=VALUE):
        promise, resolve, reject = Promise.with_resolvers()
        settle = resolve if state == "fulfilled" else reject
        if request.param == "already":
            settle(value)
        else:
            (node.next_tick if request.param == "at once" else node.set_immediate)(settle, value)
        return promise

    return make


@pytest.fixture(params=["fulfilled", "rejected"])
def state(request):
    return request.param


def handle(promise, state, handler):
    return promise.then(handler) if state == "fulfilled" else promise.then(None, handler)


def outcomes(promise):
    seen = []
    promise.then(
        lambda *args: seen.append(("fulfilled", *args)),
        lambda *args: seen.append(("rejected", *args)),
    )
    node.run()
    return seen


def throw(*_):
    raise ERROR


def test_2_1_a_settled_promise_never_changes(state):
    promise, resolve, reject = Promise.with_resolvers()
    (resolve if state == "fulfilled" else reject)(VALUE)
    for settle in (resolve, reject):
        settle(OTHER)
        node.set_immediate(settle, OTHER)
    assert outcomes(promise) == outcomes(promise) == [(state, VALUE)]


def test_2_2_2_and_3_one_handler_is_called_once_with_the_outcome(make, state):
    assert outcomes(make(state)) == [(state, VALUE)]


def test_2_2_2_and_3_no_handler_is_called_while_it_is_pending():
    assert outcomes(Promise(lambda: None)) == []


def test_2_2_4_handlers_wait_for_the_stack_to_clear(state):
    order = []
    promise, resolve, reject = Promise.with_resolvers()

    def outer():
        handle(promise, state, lambda: order.append("inner"))
        order.append("outer")

    handle(promise, state, outer)
    (resolve if state == "fulfilled" else reject)()
    handle(promise, state, lambda: order.append("second"))
    assert order == []
    node.run()
    assert order == ["outer", "second", "inner"]


def test_2_2_6_handlers_run_in_order_and_apart(make, state):
    order, promise = [], make(state)
    branches = [
        handle(promise, state, lambda: order.append(1) or VALUE),
        handle(promise, state, lambda: order.append(2) or throw()),
        handle(promise, state, lambda: order.append(3) or OTHER),
    ]
    assert list(map(outcomes, branches)) == [
        [("fulfilled", VALUE)],
        [("rejected", ERROR)],
        [("fulfilled", OTHER)],
    ]
    assert order == [1, 2, 3]


def test_2_2_7_a_missing_handler_passes_the_outcome_on(make, state):
    opposite = "rejected" if state == "fulfilled" else "fulfilled"
    assert outcomes(handle(make(state).then(), opposite, throw)) == [(state, VALUE)]


def test_2_3_1_resolving_a_promise_with_itself_is_a_type_error(make, state):
    promise = handle(make(state), state, lambda: promise)
    [(result, error)] = outcomes(promise)
    assert (result, type(error)) == ("rejected", TypeError)


def test_2_3_2_a_returned_promise_is_adopted(make, state):
    assert outcomes(Promise.resolve().then(lambda: make(state))) == [(state, VALUE)]
    assert outcomes(Promise.resolve().then(lambda: Promise(lambda: None))) == []


def test_2_3_3_1_then_is_looked_up_once():
    lookups = []

    class Thenable:
        @property
        def then(self):
            lookups.append(None)
            return lambda resolve: resolve(VALUE)

    assert outcomes(Promise.resolve().then(lambda: Thenable())) == [("fulfilled", VALUE)]
    assert len(lookups) == 1


def test_2_3_3_2_a_lookup_that_raises_rejects():
    class Thenable:
        then = property(throw)

    assert outcomes(Promise.resolve().then(lambda: Thenable())) == [("rejected", ERROR)]


CARRIERS = {
    "promise": Promise.resolve,
    "slow promise": lambda value: node.sleep(1, value),
    "thenable": lambda value: SimpleNamespace(then=lambda resolve: resolve(value)),
    "slow": lambda value: SimpleNamespace(then=lambda resolve: node.set_immediate(resolve, value)),
    "twice": lambda value: SimpleNamespace(then=lambda resolve: [resolve(value), resolve(OTHER)]),
    "fickle": lambda value: SimpleNamespace(then=lambda yes, no: [yes(value), no(OTHER)]),
    "raises after": lambda value: SimpleNamespace(then=lambda resolve: throw(resolve(value))),
}
FAILURES = {
    "promise": lambda: Promise.reject(ERROR),
    "thenable": lambda: SimpleNamespace(then=lambda _, reject: reject(ERROR)),
    "slow": lambda: SimpleNamespace(then=lambda _, reject: node.set_immediate(reject, ERROR)),
    "fickle": lambda: SimpleNamespace(then=lambda yes, no: [no(ERROR), no(OTHER), yes(OTHER)]),
    "raises": lambda: SimpleNamespace(then=throw),
    "raises first": lambda: SimpleNamespace(then=lambda yes: throw(node.next_tick(yes, OTHER))),
}


@pytest.mark.parametrize("outer", CARRIERS.values(), ids=CARRIERS)
def test_2_3_3_3_thenables_are_followed_to_any_depth_and_only_once(outer):
    for name, inner in CARRIERS.items():
        promise = Promise.resolve(inner).then(lambda wrap: outer(wrap(VALUE)))
        assert outcomes(promise) == [("fulfilled", VALUE)], name
    for name, failure in FAILURES.items():
        promise = Promise.resolve(failure).then(lambda fail: outer(fail()))
        assert outcomes(promise) == [("rejected", ERROR)], name


def test_2_3_3_3_2_a_reason_is_never_followed():
    reason = Promise.resolve(VALUE)
    thenable = SimpleNamespace(then=lambda _, reject: reject(reason))
    assert outcomes(Promise.resolve(thenable)) == [("rejected", reason)]


@pytest.mark.parametrize("value", [SimpleNamespace(then=5), {"then": print}, None, False, 0, print])
def test_2_3_3_4_and_2_3_4_anything_else_fulfils(make, state, value):
    assert outcomes(handle(make(state), state, lambda: value)) == [("fulfilled", value)]
