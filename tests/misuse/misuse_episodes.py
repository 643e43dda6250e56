"""Runs seeds, each in a forked child, and prints a line of JSON for each.

PYTHONPATH=tests python tests/misuse/misuse_episodes.py DIRECTORY FIRST_SEED COUNT
"""

import concurrent.futures.thread  # noqa: F401
import contextlib
import faulthandler
import gc
import importlib
import json
import logging
import os
import pkgutil
import resource
import shutil
import signal
import sys
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

import misuse_fence
import misuse_scenes
import misuse_surface as surface
from certificates import secrets
from misuse_machine import PATIENCE, STEPS, Machine, fail, wait_for
from misuse_place import Place, open_descriptors

import pynodeloop as node
from pynodeloop import _native, http, process, threadpool, tls, trace

_HAS_GC = 1 << 14
_LARGEST_FILE = 2**24
_SECONDS_TO_LET_GO = 10
_NOT_PLAYED = tuple(
    f"pynodeloop.{each}"
    for each in ("__", "bench", "cli", "lab", "supervisor", "_charts", "_progress", "trace._plot")
)


def count_instances():
    """One that the collector does not know of is counted by its reference to its type."""
    known = Counter(map(type, gc.get_objects()))
    return {
        kind.__name__: known[kind] if kind.__flags__ & _HAS_GC else sys.getrefcount(kind)
        for kind in surface.NATIVE_TYPES
    }


def play(machine):
    sys.unraisablehook = lambda report: machine.keep(report.exc_value)
    if machine.chance(0.7):
        process.on("uncaughtException", machine.keep)
    machine.keep(node.get_loop())
    machine.step(Machine.set_scene)
    machine.step(Machine.turn)
    while machine.left > 0:
        machine.step()


def close_loops():
    """A finalizer may have made a new default loop, so this follows each collection."""
    for each in gc.get_objects():
        if issubclass(type(each), node.Loop):
            with contextlib.suppress(AttributeError):  # of one that skipped __init__
                if each.is_running():  # in a worker's thread, which ends once it is collected
                    continue
                each.close()
            if each._alive:
                fail(f"a closed loop counts {each._alive} things that keep it alive")
    _native.swap_default_loop(None)


def release(machine):
    """Does what a program must do to get everything back: stop watching and close its loops."""
    process.remove_all_listeners()
    for held in (machine.subjects, machine.loops, machine.buffers):
        held.clear()
    for each in gc.get_objects():
        if type(each) is trace.Watch:
            with contextlib.suppress(RuntimeError):  # it was another thread's
                each.stop()
    close_loops()
    # These keep a bounded number of things for later.
    http.global_agent._pools.clear()
    tls._context._build.cache_clear()
    surface.is_subject.cache_clear()
    surface.members.cache_clear()


def find_leaks(machine, descriptors, instances):
    node.Loop().close()  # this frees the jobs that were still running when their loop closed
    while gc.collect():
        close_loops()
    now = count_instances()
    leaks = {name: now[name] - count for name, count in instances.items() if now[name] > count}
    leaks |= {"callbacks": len(machine.callbacks)} if machine.callbacks else {}
    return leaks | machine.place.leaked_since(descriptors)


def is_busy():
    has_children = "anon_inode:[pidfd]" in open_descriptors().values()
    return threadpool.stats().active or threading.active_count() > 1 or has_children


def list_roots():
    """The new objects that have more references than the other new objects account for."""
    objects = gc.get_objects()
    inner = Counter(map(id, gc.get_referents(*objects)))
    roots = [each for each in objects if sys.getrefcount(each) - 3 > inner[id(each)]]
    return dict(Counter(getattr(each, "__qualname__", type(each).__name__) for each in roots))


def run_episode(seed):
    for descriptor, name in enumerate(["input", "output", "errors"]):
        os.dup2(opened := os.open(name, os.O_RDWR | os.O_CREAT | os.O_APPEND), descriptor)
        os.close(opened)
    log = os.open("steps", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.mkdir("place")
    os.chdir("place")
    signal.alarm(PATIENCE)
    descriptors, instances = open_descriptors(), count_instances()
    machine = Machine(seed, Place(), log)
    play(machine)
    # Private calls break what the Python layer relies on to clean up, so they only must not crash.
    if machine.is_fork or machine.with_private or machine.chance(0.15):
        machine.note("exit with work pending")
        globals()["left_for_the_exit"] = machine
        if machine.chance(0.1):
            gc.unfreeze()  # so that the extension itself is torn down, which takes long
        sys.exit()
    machine.note("release everything")
    release(machine)
    deadline = time.monotonic() + _SECONDS_TO_LET_GO
    while is_busy() and time.monotonic() < deadline:
        time.sleep(0.01)
    for pause in (0.01, 0.1, 1):  # a thread lets go a little after it is done
        if not (leaks := find_leaks(machine, descriptors, instances)):
            break
        time.sleep(pause)
    else:
        fail(f"leaked: {leaks}\nheld from outside the collector's sight: {list_roots()}")
    os._exit(0)


def describe_failure(directory, code):
    steps = (directory / "steps").read_text().splitlines()
    errors = (directory / "errors").read_text(errors="replace")
    ending = "hung" if code == -signal.SIGALRM else f"ended with {code}"
    return "\n".join([f"{ending}, after these steps:", *steps[-25:], errors[-2500:]])


def prepare():
    warnings.simplefilter("ignore")
    logging.disable()
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM, chain=True)
    resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, _LARGEST_FILE))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for module in pkgutil.walk_packages(node.__path__, "pynodeloop."):
        if not module.name.startswith(_NOT_PLAYED):
            importlib.import_module(module.name)  # or their classes would count as instances
    node.Loop().close()  # libuv keeps a pipe from its first loop on
    node.url.URL("http://a/")  # its parser is loaded on first use
    secrets()
    surface.learn_signatures()
    misuse_fence.put_up()
    gc.collect()
    gc.freeze()


def rehearse():
    """Sets each scene with nothing meddling. An episode would swallow the error of a broken one."""
    prepare()
    place = Place()
    for scene in dict.fromkeys(misuse_scenes.SCENES):
        for seed in range(3):
            machine = Machine(seed, place, None)
            machine.left, machine.wildness, machine.with_private = 0, 0, True
            scene(machine)
            node.get_loop().close()


def main(root, first, count):
    prepare()
    for seed in range(first, first + count):
        (directory := root / str(seed)).mkdir()
        if (pid := os.fork()) == 0:
            os.chdir(directory)
            run_episode(seed)
        code = wait_for(pid, directory / "errors")
        failure = describe_failure(directory, code) if code else None
        print(json.dumps({"seed": seed, "steps": STEPS, "failure": failure}), flush=True)
        if not failure:
            shutil.rmtree(directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]), int(sys.argv[3]))
