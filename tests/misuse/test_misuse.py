"""Random misuse of the API may raise. It may not crash, hang or leak.

PYNODELOOP_MISUSE_SEEDS=FIRST:COUNT plays other seeds, or more: `17:1` repeats one, as nearly as
threads and sockets allow. A failed seed's directory has all of its steps and its output.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import misuse_surface as surface
import pytest
from misuse_arguments import FREE, REACHING

EPISODES = Path(__file__).with_name("misuse_episodes.py")
FIRST, COUNT = map(int, os.environ.get("PYNODELOOP_MISUSE_SEEDS", "0:60").split(":"))
BATCH = 20
IMPORTS = {"PYTHONPATH": os.pathsep.join(map(str, EPISODES.parents[:2]))}


@pytest.mark.timeout(900)  # each episode has a deadline of its own, which tells more
@pytest.mark.parametrize("first", range(FIRST, FIRST + COUNT, BATCH))
def test_episodes(first, tmp_path):
    count = min(BATCH, FIRST + COUNT - first)
    result = subprocess.run(
        [sys.executable, EPISODES, tmp_path, str(first), str(count)],
        env=os.environ | IMPORTS | {"PYTHONMALLOC": "debug", "PYTHONHASHSEED": "0"},
        capture_output=True,
        text=True,
    )
    episodes = list(map(json.loads, result.stdout.splitlines()))
    failures = [f"Seed {each['seed']} {each['failure']}" for each in episodes if each["failure"]]
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    assert (len(episodes), result.returncode) == (count, 0), result.stderr


def test_no_name_that_reaches_outside_can_get_a_wild_value():
    outward = {"pid", "sig", "fd", "descriptor", "host", "port", "command", "cmd", "path", "url"}
    assert not FREE.keys() & (outward | REACHING.keys())


def test_every_native_type_with_methods_is_a_subject():
    kinds = [kind for kind in surface.NATIVE_TYPES if not issubclass(kind, tuple)]
    assert len(kinds) > 50
    assert all(map(surface.is_subject, kinds))


def test_every_scene_can_be_set(run_script):
    source = "import misuse_episodes; misuse_episodes.rehearse()"
    result = run_script(source, command=False, env=os.environ | IMPORTS)
    assert result.returncode == 0, result.stderr
