"""A test that takes `row` or `default` runs once for each row that its `limit` mark names."""

import pytest
from limits_page import DEFAULTS


def pytest_generate_tests(metafunc):
    if "row" in metafunc.fixturenames and (mark := metafunc.definition.get_closest_marker("limit")):
        metafunc.parametrize("row", mark.args, ids=lambda name: name.partition(":")[0])


@pytest.fixture
def default(row):
    """What the page says, which the test then holds the product to."""
    return DEFAULTS[row]
