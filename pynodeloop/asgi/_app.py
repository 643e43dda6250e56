"""Finding the app, and the environment that it is imported in."""

import functools
import importlib
import inspect
import io
import os
import sys
from pathlib import Path
from typing import Any

from ._config import Config, File, SetupError
from ._types import App

_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")


class MissingAppError(SetupError):
    """The app's module or attribute does not exist."""


def read_text(path: File) -> str:
    """Read a file that a person saved, in UTF-8, or in UTF-16 as PowerShell does."""
    data = Path(path).read_bytes()
    try:
        text = data.decode("utf-16" if data.startswith(_UTF_16_MARKS) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path} is not UTF-8, from line {line} on: save it as that") from None
    if "\0" in text:
        raise SetupError(f"{path} has NUL characters: save it as UTF-8")
    return io.StringIO(text, newline=None).read()


def read_env_file(path: File) -> dict[str, str]:
    """Return the file's variables that the environment lacks. A line it cannot read is an error."""
    import dotenv.main
    import dotenv.parser

    text = read_text(path)
    for binding in dotenv.parser.parse_stream(io.StringIO(text)):
        if binding.error:
            source, line = binding.original
            line += source.count("\n", 0, len(source) - len(source.lstrip()))
            raise SetupError(f"line {line} of {path} is not of the form NAME=value")
    values = dotenv.main.DotEnv(None, io.StringIO(text), override=False).dict()
    return {
        name: value
        for name, value in values.items()
        if value is not None and name not in os.environ
    }


def _import(name: str) -> Any:
    module_name, _, path = name.partition(":")
    if not module_name or not path or module_name.startswith("."):
        raise SetupError(f"the app must be named as module:attribute, not {name!r}")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        # A module that the app's own code misses deserves its traceback.
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        hint = "; name it with dots, and without .py" if _is_path(module_name) else ""
        raise MissingAppError(f"there is no module {module_name!r}{hint}") from None
    try:
        return functools.reduce(getattr, path.split("."), module)
    except AttributeError:
        raise MissingAppError(f"the module {module_name!r} has no attribute {path!r}") from None


def _is_path(name: str) -> bool:
    return "/" in name or name.endswith(".py")


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # compiled, and without a signature
        pass
    return True


def find(app: Any, config: Config) -> Any:
    """Import the app if it is a name."""
    if isinstance(app, str):
        if config.app_dir is not None:
            sys.path.insert(0, os.path.abspath(config.app_dir))
        app = _import(app)
    if not callable(app):
        raise SetupError(f"{app!r} is no ASGI 3 app: it cannot be called")
    return app


def load(app: Any, config: Config) -> App:
    """Find the app, and call it if it is a factory."""
    app = find(app, config)
    if config.factory and not _takes(app, 0):
        raise SetupError(f"a factory must be callable without arguments, which {app!r} is not")
    if config.factory or (_takes(app, 0) and not _takes(app, 3)):
        app = app()
    if not _takes(app, 3):
        raise SetupError(
            f"{app!r} is no ASGI 3 app: it cannot be called with (scope, receive, send)"
        )
    loaded: App = app
    return loaded
