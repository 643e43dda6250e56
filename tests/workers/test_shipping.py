import threading

import pytest

import pynodeloop as node
from pynodeloop._shipping import DataCloneError, Shipment


def test_a_closure_runs_in_each_new_interpreter():
    base = 40

    async def add(more):
        await node.sleep(1)
        node.process.send(base + more)

    shipment = Shipment(add, 2)
    heard = []
    children = [shipment.spawn().on("message", heard.append) for _ in range(2)]
    node.run()
    assert heard == [42, 42]
    assert [child.exit_code for child in children] == [0, 0]


def test_the_error_leads_to_what_cannot_travel():
    state = {"size": 1, "guard": threading.Lock()}

    def inner():
        return state

    def outer():
        return inner() or outer()

    trail = r"outer\(\) uses 'inner', inner\(\) uses 'state', the key 'guard', .*lock"
    with pytest.raises(DataCloneError, match=trail):
        Shipment(outer)
