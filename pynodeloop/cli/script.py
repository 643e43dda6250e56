"""Running a program as `node app.js` does: the script, then the loop, then the exit."""

import asyncio
import os
import signal
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

from .. import get_loop, process, run, spawn
from .._origin import RUNTIME
from ..process._stdio import READER_LEFT_STATUS, is_reader_leaving

_ALLOW_TOP_LEVEL_AWAIT = 0x2000  # ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, without the import


def run_script(script: str, arguments: list[str]) -> NoReturn:
    """Run a file as `__main__`, and exit."""
    path = os.path.abspath(script)
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        sys.exit(f"pynodeloop: cannot open {script}: {error.strerror}")
    sys.argv[:] = [script, *arguments]
    process.argv[:] = [sys.executable, path, *arguments]
    main = new_main_module(os.path.dirname(os.path.realpath(path)))
    main.__file__ = path
    _run_program(source, path, main)


def run_code(code: str, arguments: list[str]) -> NoReturn:
    """Run text as `__main__`, and exit."""
    sys.argv[:] = ["-e", *arguments]
    process.argv[:] = [sys.executable, *arguments]
    _run_program(code, "<eval>", new_main_module(""))


def run_stdin(arguments: list[str]) -> NoReturn:
    """Run what stdin holds as `__main__`, and exit."""
    sys.argv[:] = arguments or [""]
    process.argv[:] = [sys.executable, *arguments]
    try:
        source = sys.stdin.buffer.read() if sys.stdin else b""
    except OSError as error:
        sys.exit(f"pynodeloop: cannot read stdin: {error.strerror}")
    except KeyboardInterrupt:
        _end_by_interrupt()
    _run_program(source, "<stdin>", new_main_module(""))


def run_packed(*call: bytes) -> NoReturn:
    """Call the first of these pickles with the others, as the main program, and exit."""
    import pickle

    def start() -> object:
        function, *arguments = map(pickle.loads, call)
        result = function(*arguments)
        return result if asyncio.iscoroutine(result) else None

    process.argv[:] = [sys.executable, *sys.argv]
    sys.modules["__main__"] = types.ModuleType("__main__")
    run_main(start)


def new_main_module(import_directory: str) -> types.ModuleType:
    """Put an empty `__main__` in place of the command's own."""
    if not sys.flags.safe_path:
        sys.path[0] = import_directory
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    return main


def execute(source: str | bytes, name: str, main: types.ModuleType) -> object:
    """Run source in a module. If it awaits at its top level, return the coroutine for that."""
    return eval(
        compile(source, name, "exec", _ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True), vars(main)
    )


def _run_program(source: str | bytes, name: str, main: types.ModuleType) -> NoReturn:
    run_main(lambda: execute(source, name, main))


def run_main(
    start: Callable[[], Any], report: Callable[[BaseException], None] | None = None
) -> NoReturn:
    """Call `start`, spawn what it returns, run the loop and exit. `report` gets a fatal error."""
    try:
        _evaluate(start)
        run()
        while process.emit("beforeExit", process.exit_code or 0) and _run_if_busy():
            pass
    except SystemExit as request:
        exit_as_asked(request)
    except KeyboardInterrupt:
        _end_by_interrupt()
    except BaseException as error:
        if is_reader_leaving(error):
            process.exit(READER_LEFT_STATUS)
        (report or show_error)(error)
        process.exit(1)
    process.exit()


def exit_as_asked(request: SystemExit) -> NoReturn:
    """End the program as `sys.exit` would, but with the `"exit"` event."""
    if request.code is None or isinstance(request.code, int):
        process.exit(request.code or 0)
    print(request.code, file=sys.stderr)
    process.exit(1)


def _evaluate(start: Callable[[], Any]) -> None:
    try:
        awaitable = start()
    except Exception as error:
        process.emit("uncaughtExceptionMonitor", error, "uncaughtException")
        if not process.emit("uncaughtException", error, "uncaughtException"):
            raise
    else:
        if awaitable is not None:
            spawn(awaitable)


def _run_if_busy() -> bool:
    """Run what a `beforeExit` listener scheduled. Ticks and microtasks alone revive nothing."""
    busy = bool(process.active_handles())
    turns = get_loop().turns
    run()
    return busy or get_loop().turns > turns + 1


def trim_traceback(error: BaseException) -> BaseException:
    """Drop the frames that come before the user's code."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_code.co_filename.startswith(RUNTIME):
        trace = trace.tb_next
    return error.with_traceback(trace)


def show_error(error: BaseException) -> None:
    """Print the traceback from the first frame of the user's code."""
    sys.excepthook(type(error), trim_traceback(error), error.__traceback__)


def _end_by_interrupt() -> NoReturn:
    """Let Python end by the signal, as a shell expects, but without a traceback."""
    sys.excepthook = lambda *_: None
    process.exit_code = 128 + signal.SIGINT
    raise KeyboardInterrupt
