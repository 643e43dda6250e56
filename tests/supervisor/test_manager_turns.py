"""Commands that arrive while another is under way."""

import pytest

import pynodeloop as node
from pynodeloop.supervisor import saved
from pynodeloop.supervisor.registry import Registry


@pytest.fixture
def sleeper(tmp_path, monkeypatch):
    monkeypatch.setenv("PYNODELOOP_HOME", str(tmp_path))
    fields = {"name": "app", "kind": "program", "script": "/bin/sleep", "args": ["60"]}
    return fields | {"cwd": str(tmp_path), "listen_timeout": 1}


def test_changes_that_wait_their_turn_build_on_each_other(sleeper):
    async def main():
        registry = Registry(False, lambda: None)
        await registry.start([sleeper])
        changes = [
            registry.renew(["app"], "reload", None),
            registry.renew(["app"], "reload", {"COLOUR": "red"}),
            *(registry.scale(["app"], 1, True) for _ in range(2)),
        ]
        await node.Promise.all(list(map(node.spawn, changes)))
        await registry.close()
        return registry.apps["app"].spec

    spec = node.run(main())
    assert (spec.instances, spec.inherited_env) == (3, {"COLOUR": "red"})


def test_save_keeps_what_the_apps_are_about_to_be(sleeper):
    async def main():
        registry = Registry(False, lambda: None)
        await registry.start([sleeper | {"name": name} for name in ("back", "halted", "gone")])
        changes = [
            node.spawn(registry.renew(["back"], "restart", None)),
            node.spawn(registry.stop(["halted"])),
            node.spawn(registry.delete(["gone"])),
        ]
        await registry.save(False)
        await node.Promise.all(changes)
        await registry.close()

    node.run(main())
    kept = [(spec.name, stopped) for spec, stopped in saved.read()]
    assert kept == [("back", False), ("halted", True)]
