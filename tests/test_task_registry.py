"""The set behind `asyncio.all_tasks`, which on Python 3.11 our C code keeps."""

import asyncio
import weakref

import pytest

import pynodeloop as node
from pynodeloop import _native


def test_a_task_is_listed_from_its_first_line():
    async def look():
        return asyncio.current_task() in asyncio.all_tasks()

    async def main():
        return await node.spawn(look()), await asyncio.create_task(look())

    assert node.run(main()) == (True, True)


@pytest.mark.skipif(not hasattr(weakref.WeakSet(), "_iterating"), reason="WeakSet has changed")
def test_members_may_die_while_the_set_is_iterated():
    class Member:
        pass

    weak = weakref.WeakSet()
    add = _native.weak_set_adder(
        weak.data, weak._iterating, weak._pending_removals, weak._remove, weak.add
    )
    members = [Member() for _ in range(10)]
    list(map(add, members))
    members.pop()
    assert len(weak.data) == 9
    walk = iter(weak)
    kept = next(walk)
    members.clear()
    assert list(walk) == []
    assert [each() for each in weak.data] == [kept]
    with pytest.raises(TypeError):
        add(1)
