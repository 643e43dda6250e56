"""A worker's life, which is the same in a process and in a thread."""

import asyncio
import os
import pickle
import sys
import threading
import types
from collections.abc import Callable
from typing import NoReturn

from .. import process
from ..cli.script import execute, run_main
from . import _identity
from ._failure import pack_failure
from ._link import BlockingLink
from ._payload import ONLINE
from ._port import ParentPort

Program = Callable[[ParentPort], object]
"""Starts a worker's code, and returns None or the coroutine that goes on with it."""


def live(link: BlockingLink, argv: list[str], program: bytes, data: bytes) -> NoReturn:
    """Run the pickled `Program` and then the loop, and raise `SystemExit`."""

    def start() -> object:
        port = ParentPort(link)
        process.argv = argv
        # Unpickling may import the user's modules, which ask where they are.
        _identity.assume(port, None)
        _identity.assume(port, pickle.loads(data))
        link.post([ONLINE])
        return pickle.loads(program)(port)

    run_main(start, lambda error: link.post(pack_failure(error)))


def call_function(packed: bytes, port: ParentPort) -> object:
    """The `Program` of a worker that was given a function."""
    port._start_receiving()
    result = _identity.rebind(pickle.loads(packed))()
    return result if asyncio.iscoroutine(result) else None


def run_file(path: str, port: ParentPort) -> object:
    """The `Program` of a worker that was given a script."""
    with open(path, "rb") as file:
        source = file.read()
    directory = os.path.dirname(os.path.realpath(path))
    if directory not in sys.path:
        sys.path.append(directory)
    return run_source(source, port, path)


def run_source(source: str | bytes, port: ParentPort, path: str | None = None) -> object:
    """The `Program` of a worker that was given code."""
    port._start_receiving()
    main = types.ModuleType("__main__")
    if path is not None:
        main.__file__ = path
    if threading.current_thread() is threading.main_thread():
        sys.modules["__main__"] = main
    return execute(source, path or "<worker>", main)
