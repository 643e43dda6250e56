"""An app's options, under PM2's names. Flags and ecosystem files share this one table."""

import difflib
import re
import reprlib
import shlex
import signal
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .._cpus import MOST_WORKERS
from . import Refusal

_LONGEST_DURATION = 2**31 - 1  # of a timer
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_MILLISECONDS = {"": 1, "ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: 1024**power
    for power, letter in enumerate("kmg", 1)
    for suffix in ("", "b", "ib")
}


class BadOptionError(Refusal):
    """The option `key`, spelled as it was given, is at fault."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _text(value: object) -> str:
    if not isinstance(value, str | int) or "\0" in str(value):
        raise ValueError("text")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _word(value: object) -> str:
    return _text(value).strip().lower() if isinstance(value, str | int) else ""


def _path(value: object) -> str:
    if not isinstance(value, str) or not _text(value).strip():
        raise ValueError("a path")
    return value.strip()


def check_name(value: object) -> str:
    """Return an app's name. It becomes part of file names, tables and log lines."""
    name = unicodedata.normalize("NFC", _text(value).strip())
    unmarked = "".join("x" if unicodedata.category(c)[0] == "M" else c for c in name)
    if not re.fullmatch(r"\w[\w .@:+-]{0,59}", unmarked) or name.isdigit() or name == "all":
        raise ValueError("up to 60 letters, digits and ._-@:+, and neither a number nor 'all'")
    return name


def _switch(value: object) -> bool:
    if _word(value) not in _YES + _NO:
        raise ValueError("true or false")
    return _word(value) in _YES


def _count(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", _word(value)):
        raise ValueError("a whole number")
    return int(_word(value))


def _instances(value: object) -> int:
    word = "0" if _word(value) == "max" else _word(value)
    if not re.fullmatch(r"-?[0-9]{1,9}", word) or int(word) > MOST_WORKERS:
        raise ValueError(f"a whole number up to {MOST_WORKERS}, or 'max'")
    return int(word)


def _quantity(value: object, units: Mapping[str, int], expected: str) -> int:
    parts = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,15})?) ?([a-z]*)", _word(value))
    if not parts or parts[2] not in units:
        raise ValueError(expected)
    return round(float(parts[1]) * units[parts[2]])


def _duration(value: object) -> int:
    duration = _quantity(value, _MILLISECONDS, "milliseconds, or a time such as 5s or 2m")
    if duration > _LONGEST_DURATION:
        raise ValueError("under 24 days")
    return duration


def _size(value: object) -> int:
    size = _quantity(value, _BYTES, "a size such as 300M or 1G")
    if size < 1024:  # most likely megabytes without their M
        raise ValueError("1K or more, with its unit, as in 300M")
    return size


def _arguments(value: object) -> list[str]:
    try:
        return list(map(_text, value)) if isinstance(value, list) else shlex.split(_text(value))
    except ValueError:
        raise ValueError("a list of words, or a line whose quotes are closed") from None


def _watched(value: object) -> list[str]:
    if _word(value) in _YES + _NO:
        return ["."] if _switch(value) else []
    return list(map(_path, value if isinstance(value, list) else [value]))


def _statuses(value: object) -> list[int]:
    return [_count(word) for word in _arguments(value)]


def _variable(value: object) -> str:
    if not re.fullmatch(r"[^=\s]+", _text(value)):
        raise ValueError("a variable's name")
    return _text(value)


def _variables(value: object) -> dict[str, str | None]:
    if not isinstance(value, dict):
        raise ValueError("names and their values")
    try:
        return {_variable(k): None if v is None else _text(v) for k, v in value.items()}
    except ValueError:
        raise ValueError("names without '=' or spaces, each with one plain value") from None


def _mode(value: object) -> str:
    if (mode := _word(value).removesuffix("_mode")) not in ("cluster", "fork"):
        raise ValueError("'cluster' or 'fork'")
    return mode


def _signal(value: object) -> str:
    if (name := "SIG" + _word(value).upper().removeprefix("SIG")) not in signal.Signals.__members__:
        raise ValueError("a signal's name, such as SIGINT")
    return name


class Option(NamedTuple):
    """How a value is read, and the flags that give one. A flag without `value` is a switch."""

    parse: Callable[[object], Any]
    flags: str = ""
    value: str = ""
    help: str = ""


# fmt: off
OPTIONS = {
    "script": Option(_path),
    "args": Option(_arguments),
    "env": Option(_variables),
    "name": Option(check_name, "-n --name", "NAME", "the app's name"),
    "namespace": Option(check_name, "--namespace", "NAME", "a name that several apps share"),
    "instances": Option(_instances, "-i --instances", "N",
                        "workers: 0 or max is one for each CPU, and -1 is one fewer"),
    "exec_mode": Option(_mode, "--exec-mode", "MODE", "fork: old and new never overlap"),
    "cwd": Option(_path, "--cwd", "DIRECTORY", "where it runs"),
    "interpreter": Option(_path, "--interpreter", "PROGRAM", "what runs the script, or none"),
    "interpreter_args": Option(_arguments, "--interpreter-args --node-args", "ARGS",
                               "the interpreter's flags"),
    "instance_var": Option(_variable),
    "watch": Option(_watched, "--watch", "", "reload when a file changes"),
    "ignore_watch": Option(_arguments, "--ignore-watch", "PATTERNS", "what --watch passes over"),
    "watch_delay": Option(_duration, "--watch-delay", "SECONDS", "the quiet time before it"),
    "max_memory_restart": Option(_size, "--max-memory-restart", "SIZE",
                                 "replace a worker that holds more, as in 300M"),
    "wait_ready": Option(_switch, "--wait-ready", "", "ready means process.send('ready')"),
    "listen_timeout": Option(_duration, "--listen-timeout", "MS", "the time to become ready"),
    "kill_timeout": Option(_duration, "-k --kill-timeout", "MS", "the time to drain"),
    "kill_signal": Option(_signal, "--kill-signal", "SIGNAL", "what asks a worker to end"),
    "autorestart": Option(_switch, "--no-autorestart", "", "leave a worker that has ended"),
    "stop_exit_codes": Option(_statuses, "--stop-exit-codes", "CODES",
                              "leave one that has ended with such a status"),
    "max_restarts": Option(_count, "--max-restarts", "N", "early deaths in a row to put up with"),
    "min_uptime": Option(_duration, "--min-uptime", "MS", "a death before this is early"),
    "restart_delay": Option(_duration, "--restart-delay", "MS", "the least wait for a replacement"),
    "exp_backoff_restart_delay": Option(_duration, "--exp-backoff-restart-delay", "MS",
                                        "the same; waits always grow"),
    "out_file": Option(_path, "-o --output", "FILE", "the log of stdout"),
    "error_file": Option(_path, "-e --error", "FILE", "the log of stderr"),
    "log_file": Option(_path, "-l --log", "FILE", "one log for both"),
    "time": Option(_switch, "--time", "", "begin each log line with the time"),
    "log_date_format": Option(_text, "--log-date-format", "FORMAT", "as in 'YYYY-MM-DD HH:mm Z'"),
    "max_log_size": Option(_size, "--max-log-size", "SIZE", "rotate a log at this size"),
    "merge_logs": Option(_switch, "--merge-logs", "", "accepted; logs are always merged"),
}
# fmt: on

_OTHER_SPELLINGS = {
    "exec": "script",
    "exec_interpreter": "interpreter",
    "node_args": "interpreter_args",
    "output": "out_file",
    "error": "error_file",
    "err_file": "error_file",
    "log": "log_file",
    "combine_logs": "merge_logs",
}


def canonical(key: str) -> str:
    """Return an option's name in the table, whatever its case and dashes."""
    name = key.strip().lower().replace("-", "_")
    return _OTHER_SPELLINGS.get(name, name)


def parse(given: Mapping[str, object]) -> dict[str, Any]:
    """Check and convert each option. `env_NAME` is read as `env` is; None is no value."""
    options: dict[str, Any] = {}
    for key, value in given.items():
        name = canonical(key)
        option = OPTIONS.get("env" if name.startswith("env_") else name)
        if option is None:
            close = difflib.get_close_matches(name[:100], OPTIONS, 1, 0.75)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise BadOptionError(key, f"there is no option {reprlib.repr(key)}{hint}")
        if name in options:
            raise BadOptionError(key, f"{name} is given twice")
        try:
            if value is not None:
                options[name] = option.parse(value)
        except ValueError as expected:
            # Variables may be secrets.
            shown = "" if option.parse is _variables else f", not {reprlib.repr(value)}"
            raise BadOptionError(key, f"{name} must be {expected}{shown}") from None
    return options
