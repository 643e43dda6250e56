"""What an app is, with every path resolved. The daemon runs these, and `save` stores them."""

import dataclasses
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from typing import Any, Self

from . import options
from .options import BadOptionError

_INTERPRETERS = {".js": "node", ".cjs": "node", ".mjs": "node", ".sh": "bash"}
# What a shell or a service manager has told this one process.
_NOT_INHERITED = ("_", "OLDPWD", "NOTIFY_SOCKET", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES")


@dataclasses.dataclass
class Spec:
    """`kind` is "script" or "asgi" for what runs on pynodeloop, and otherwise "program"."""

    name: str
    kind: str
    script: str
    cwd: str
    interpreter: str | None = None
    interpreter_args: list[str] = dataclasses.field(default_factory=list)
    args: list[str] = dataclasses.field(default_factory=list)
    inherited_env: dict[str, str] = dataclasses.field(default_factory=dict)
    env: dict[str, str | None] = dataclasses.field(default_factory=dict)
    namespace: str = "default"
    instances: int = 1
    exec_mode: str = "cluster"
    instance_var: str = "NODE_APP_INSTANCE"
    watch: list[str] = dataclasses.field(default_factory=list)
    ignore_watch: list[str] = dataclasses.field(default_factory=list)
    watch_delay: int = 200
    max_memory_restart: int | None = None
    wait_ready: bool = False
    listen_timeout: int = 0
    kill_signal: str = "SIGTERM"
    kill_timeout: int = 30_000
    autorestart: bool = True
    stop_exit_codes: list[int] = dataclasses.field(default_factory=list)
    max_restarts: int = 15
    min_uptime: int = 10_000
    restart_delay: int = 0
    exp_backoff_restart_delay: int = 0
    out_file: str | None = None
    error_file: str | None = None
    log_date_format: str | None = None
    time: bool = False
    max_log_size: int = 10 * 1024 * 1024

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Take the fields that this version knows."""
        known = {field.name for field in dataclasses.fields(cls)}
        spec = cls(**{name: value for name, value in fields.items() if name in known})
        options.check_name(spec.name)
        return spec

    def environment(self) -> dict[str, str]:
        """Return a worker's variables."""
        variables = {**self.inherited_env, "PWD": self.cwd, **self.env}
        return {name: value for name, value in variables.items() if value is not None}


def inherited_environment() -> dict[str, str]:
    """Return what an app takes from the command that starts it."""
    return {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}


def is_asgi_target(text: str) -> bool:
    """Say whether it has the form `module:attribute`."""
    return bool(re.fullmatch(r"[^\W\d][\w.]*:[^\W\d][\w.]*", text))


def name_of(given: Mapping[str, Any]) -> str:
    """Return the app's name, which by default is its script's."""
    script = given["script"]
    if "name" in given:
        return str(given["name"])
    if " " in script and shutil.which(script.split()[0]):
        script = script.split()[0]
    stem = script.partition(":")[0] if is_asgi_target(script) else os.path.splitext(script)[0]
    try:
        return options.check_name(os.path.basename(stem))
    except ValueError:
        raise BadOptionError("script", f"give the app {script!r} a name") from None


def _resolve(directory: str, path: str) -> str:
    whole = os.path.join(directory, os.path.expanduser(path), "")
    # After a link, only the kernel knows where `..` is.
    before, up, after = whole.rpartition("/../")
    return os.path.normpath(os.path.join(os.path.realpath(before + up), after) if up else whole)


def from_here(path: str) -> str:
    """Keep the links by which the shell came here, so that a reload follows `current` onward."""
    named = os.environ.get("PWD", "")
    is_here = os.path.isabs(named) and os.path.realpath(named) == os.getcwd()
    return _resolve(named if is_here else os.getcwd(), path)


def _find_program(name: str, cwd: str, variables: Mapping[str, str | None]) -> str | None:
    """Links are not followed: a virtual environment's interpreter is one."""
    found = shutil.which(_resolve(cwd, name) if "/" in name else name, path=variables.get("PATH"))
    return found and os.path.abspath(found)


def _has_pynodeloop(spec: Spec) -> bool:
    if spec.interpreter == sys.executable:
        return True
    import subprocess

    probe = [str(spec.interpreter), "-P", "-c", "import pynodeloop"]
    answer = subprocess.run(
        probe, cwd=spec.cwd, env=spec.environment(), stdin=subprocess.DEVNULL, capture_output=True
    )
    return answer.returncode == 0


def _locate_script(spec: Spec) -> None:
    path = _resolve(spec.cwd, spec.script)
    if os.path.isfile(path):
        spec.script = path
        return
    if is_asgi_target(spec.script):
        spec.kind = "asgi"
        return
    try:  # a program on the PATH, perhaps with its arguments
        first, *rest = shlex.split(spec.script)
    except ValueError:
        first, rest = spec.script, []
    program = _find_program(first, spec.cwd, spec.environment())
    if program is None:
        raise BadOptionError("script", f"{path!r} does not exist")
    spec.script, spec.args = program, [*rest, *spec.args]


def _choose_interpreter(spec: Spec) -> None:
    extension = os.path.splitext(spec.script)[1].lower()
    is_python = spec.kind == "asgi" or extension == ".py"
    wanted = spec.interpreter or _INTERPRETERS.get(extension)
    if wanted is None:
        wanted = sys.executable if is_python or not os.access(spec.script, os.X_OK) else "none"
    if wanted == "none":
        spec.interpreter = None
        if not os.access(spec.script, os.X_OK):
            raise BadOptionError("script", f"{spec.script!r} is not executable")
        return
    spec.interpreter = _find_program(wanted, spec.cwd, spec.environment())
    if spec.interpreter is None:
        raise BadOptionError("interpreter", f"there is no interpreter {wanted!r}")
    if os.path.basename(spec.interpreter).startswith("python") and _has_pynodeloop(spec):
        spec.kind = "asgi" if spec.kind == "asgi" else "script"
    elif spec.kind == "asgi":
        raise BadOptionError("interpreter", f"{spec.interpreter} cannot import pynodeloop")


def build(given: Mapping[str, Any], directory: str) -> Spec:
    """Make an app of parsed options. `cwd` is relative to `directory`, and the rest to `cwd`."""
    cwd = _resolve(directory, given.get("cwd", "."))
    if not os.path.isdir(cwd):
        raise BadOptionError("cwd", f"there is no directory {cwd!r}")
    if os.path.isdir(script := _resolve(cwd, given["script"])):
        raise BadOptionError("script", f"{script!r} is a directory, not a script")
    settled = {"name": name_of(given), "kind": "program", "cwd": cwd}
    spec = Spec.from_fields({**given, **settled, "inherited_env": inherited_environment()})
    _locate_script(spec)
    _choose_interpreter(spec)
    if spec.kind == "program":  # it opens its own ports, which a successor could not share
        spec.exec_mode = given.get("exec_mode", "fork")
    if spec.wait_ready and spec.kind == "program":
        raise BadOptionError("wait_ready", "wait_ready needs an app that runs on pynodeloop")
    for field in ("out_file", "error_file"):
        if path := given.get(field) or given.get("log_file"):
            setattr(spec, field, os.devnull if path == "NULL" else _resolve(cwd, path))
    for path in spec.watch:
        if not os.path.exists(_resolve(cwd, path)):
            raise BadOptionError("watch", f"there is no {_resolve(cwd, path)!r} to watch")
    return spec
