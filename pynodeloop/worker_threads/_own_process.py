"""`process` in a worker that is a thread: its events, arguments and exit are the worker's own."""

import copyreg
import importlib
import threading
import types
from typing import Any, NoReturn

from .. import _uncaught, process
from .._errors import ProcessExit, invalid_type
from .._native import EventEmitter
from ..process._stdio import finish_output

_EMITTER_METHODS = (
    "emit",
    "listener_count",
    "listeners",
    "off",
    "on",
    "once",
    "remove_all_listeners",
    "remove_listener",
)
_OWN = ("argv", "disconnect", "exit", "exit_code", "send", *_EMITTER_METHODS)

_current = threading.local()


class OwnProcess(EventEmitter):
    """Holds the attributes of `process` that one worker does not share."""

    send = disconnect = None
    exit_code: int | None = None
    is_exiting = False

    def enter(self) -> None:
        """Stand in for `process` in this thread."""
        _current.process = _uncaught.of_thread.events = self

    def exit(self, code: int | None = None) -> NoReturn:
        """Emit `"exit"` and end the worker."""
        if code is not None:
            if not isinstance(code, int):
                raise invalid_type("code", "an int", code)
            self.exit_code = code
        if not self.is_exiting:
            self.is_exiting = True
            self.emit("exit", self.exit_code or 0)
        raise ProcessExit(self.exit_code or finish_output())


def _by_thread(name: str) -> property:
    def get(module: types.ModuleType) -> Any:
        own = getattr(_current, "process", None)
        return vars(module)[name] if own is None else getattr(own, name)

    def put(module: types.ModuleType, value: object) -> None:
        vars(getattr(_current, "process", module))[name] = value

    return property(get, put)


# Only a program that has such workers pays for the indirection.
process.__class__ = type("module", (types.ModuleType,), {name: _by_thread(name) for name in _OWN})
copyreg.pickle(type(process), lambda module: (importlib.import_module, (module.__name__,)))
