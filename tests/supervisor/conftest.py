import pytest
from manager_tools import Manager


@pytest.fixture
def make_manager(tmp_path):
    """Each has its own directory and daemon. A process that outlives `kill` fails the test."""
    managers = []

    def make(name="site"):
        managers.append(Manager(tmp_path / name))
        return managers[-1]

    yield make
    assert [line for manager in managers for line in manager.close()] == []


@pytest.fixture
def pm(make_manager):
    return make_manager()
