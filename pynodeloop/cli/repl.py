"""The REPL. Each entry runs as a script does, and the loop runs whenever nothing else does."""

import ast
import asyncio
import code
import concurrent.futures
import contextvars
import importlib
import inspect
import platform
import sys
import types
from typing import Any, NoReturn

from .. import __version__, _signals, get_loop, process
from ._prompt import CANCELLED, Prompt
from .script import exit_as_asked, new_main_module, show_error

_PRELOADED = ("crypto", "events", "fs", "http", "net", "stream", "threadpool", "util", "zlib")
_EXIT_HINT = "(To exit, press Ctrl-C again, or Ctrl-D)"

_Outcome = asyncio.Future[Any] | concurrent.futures.Future[Any]


class _Console(code.InteractiveConsole):
    def __init__(self, namespace: dict[str, Any]) -> None:
        super().__init__(namespace, "<repl>")
        self.compile.compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._namespace = namespace
        self._prompt = Prompt(namespace)
        self._context = contextvars.copy_context()  # one for all entries, awaiting or not
        self._typed: concurrent.futures.Future[str | None] | None = None
        self._warned = False

    def converse(self) -> None:
        """Read and run entries until the user leaves."""
        while True:
            try:
                if not self._respond(self._read_line()):
                    return
            except KeyboardInterrupt:
                with self._prompt.set_aside():
                    self.write("KeyboardInterrupt\n")

    def _respond(self, line: str | None) -> bool:
        """Say whether the session goes on."""
        if line is None:
            print()
            return False
        asks_to_exit = line == CANCELLED and not self.buffer
        if line.strip() == ".exit" or (asks_to_exit and self._warned):
            return False
        self._warned = asks_to_exit
        if asks_to_exit:
            print(_EXIT_HINT)
        if CANCELLED in line:
            self.resetbuffer()
        else:
            self.push(line)
        return True

    def _read_line(self) -> str | None:
        if self._typed is None:  # otherwise an interrupt has left the read going
            get_loop().stop()
            self._run_loop()  # one turn: what the entry has queued prints before the prompt does
            self._typed = self._prompt.read(str(sys.ps2 if self.buffer else sys.ps1))
        self._run_loop_until(self._typed)
        typed, self._typed = self._typed, None
        try:
            line = typed.result()
        except UnicodeError as error:
            show_error(error.with_traceback(None))
            line = ""
        self._prompt.accept(line)
        return line

    def _run_loop_until(self, outcome: _Outcome) -> None:
        loop, waiting = get_loop(), True

        def stop() -> None:
            if waiting:  # a late stop would cut short an entry's own run()
                loop.stop()

        outcome.add_done_callback(lambda _: waiting and loop.call_soon_threadsafe(stop))
        try:
            while not outcome.done():
                self._run_loop()
        finally:
            waiting = False

    def _run_loop(self) -> None:
        try:
            with _signals.keeping_interrupts():
                get_loop().run_forever()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            with self._prompt.set_aside():
                self.write("Uncaught:\n")
                show_error(error)

    def runcode(self, code: types.CodeType) -> None:
        """Run one entry, and wait for it if it awaits."""
        try:
            result = self._context.run(eval, code, self._namespace)
            if code.co_flags & inspect.CO_COROUTINE:
                self._wait_for(get_loop().create_task(result, context=self._context))
        except SystemExit:
            raise
        except BaseException as error:
            sys.last_type, sys.last_value = type(error), error
            sys.last_traceback = error.__traceback__  # for pdb.pm()
            show_error(error)

    def _wait_for(self, task: asyncio.Task[Any]) -> None:
        try:
            self._run_loop_until(task)
        except KeyboardInterrupt:
            task.cancel()
            self._run_loop_until(task)  # a second Ctrl-C leaves it behind
            if task.cancelled():
                raise KeyboardInterrupt from None
        task.result()


def run_repl() -> NoReturn:
    """Talk with the user at the terminal, and exit."""
    sys.argv[:] = [""]
    process.argv[:] = [sys.executable]
    sys.ps1, sys.ps2 = ">>> ", "... "
    for name in _PRELOADED:
        importlib.import_module(f"pynodeloop.{name}")
    namespace = vars(new_main_module(""))
    namespace.update(node=sys.modules["pynodeloop"], process=process)
    print(f"pynodeloop {__version__} on Python {platform.python_version()}.")
    print("`node` and `process` are imported, and `await` works here. Ctrl-D exits.")
    try:
        _Console(namespace).converse()
    except SystemExit as request:
        exit_as_asked(request)
    process.exit()
