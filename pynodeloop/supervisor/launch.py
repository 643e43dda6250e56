"""Putting a `Spec` in the terms of a `cluster.Group`."""

import os
import sys
from typing import Any

from .. import cluster
from .._native import ON_LINUX
from ..child_process import ChildProcess
from .spec import Spec

_TETHER = os.path.join(os.path.dirname(__file__), "_tether.py")
_LISTEN_TIMEOUT = 3000
_READY_TIMEOUT = 120_000
_PROGRAM_TRIAL = 500  # it gives no sign of being ready, so it has only to last this long


def command_line(spec: Spec) -> list[str]:
    """Return what a worker runs."""
    interpreter = [spec.interpreter, *spec.interpreter_args] if spec.interpreter else []
    if spec.kind == "script":
        return cluster.script_command(
            spec.script, spec.args, exec_path=spec.interpreter, exec_argv=spec.interpreter_args
        )
    if spec.kind == "asgi":  # $WEB_CONCURRENCY must not make each worker a primary
        serve = ["-P", "-m", "pynodeloop", "serve", "--workers", "1"]
        return [*interpreter, *serve, spec.script, *spec.args]
    tether = [sys.executable, "-I", "-S", _TETHER, str(os.getpid())] if ON_LINUX else []
    return [*tether, *interpreter, spec.script, *spec.args]


def group_options(spec: Spec) -> dict[str, Any]:
    """Return the arguments of `Group.configure`."""
    program, *arguments = command_line(spec)

    def launch(env: dict[str, object], **options: Any) -> ChildProcess:
        variables = {**env, spec.instance_var: env["NODE_APP_INSTANCE"]}
        return ChildProcess(program, arguments, env=variables, **options)

    def is_restarted(worker: cluster.Worker) -> bool:
        return spec.autorestart and worker.process.exit_code not in spec.stop_exit_codes

    patience = spec.listen_timeout
    usual = _PROGRAM_TRIAL if spec.kind == "program" else _LISTEN_TIMEOUT
    longest = patience if patience and spec.wait_ready else max(patience, _READY_TIMEOUT)
    return {
        "command": launch,
        "cwd": spec.cwd,
        "env": spec.environment(),
        "wait_ready": spec.wait_ready,
        "must_listen": spec.kind == "asgi",
        "listen_timeout": patience or usual,
        "ready_timeout": longest,
        "kill_signal": spec.kill_signal,
        "kill_timeout": spec.kill_timeout,
        "autorestart": is_restarted,
        "restart_delay": max(spec.restart_delay, spec.exp_backoff_restart_delay),
        "min_uptime": spec.min_uptime,
        "max_restarts": spec.max_restarts,
    }
