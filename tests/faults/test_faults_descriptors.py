"""Out of descriptors, at each point at which a program wants one."""

import errno
import itertools
import os

import pytest
from fault_programs import PROGRAMS
from fault_trial import Shortage, Trial, describe

NEED_NONE = ("scheduling", "streams", "tracing")


def names_the_cause(error):
    return os.strerror(errno.EMFILE) in describe(error)


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in NEED_NONE])
def test_each_shortage_is_named_and_the_next_attempt_works(name):
    for room in itertools.count():
        with Trial(name) as trial, Shortage() as shortage:
            if name != "workers":  # whose descriptors are all opened by the first attempt
                trial.must_work()
            outcome = trial.attempt(lambda room=room: shortage.begin(room), shortage.close)
            # Where the server has reported the shortage, its client may see only a lost connection.
            errors = trial.reports.seen.copy() or [*filter(None, [outcome])]
            assert all(map(names_the_cause, errors)), f"with {room}: {list(map(describe, errors))}"
            trial.must_work()
        if not errors:
            break
    assert room > 0
