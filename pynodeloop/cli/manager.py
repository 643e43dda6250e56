"""The process manager's commands."""

import contextlib
import io
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from ..supervisor import Refusal, home, nothing_to_save, unknown
from ..supervisor.client import ask, wait_for_exit
from . import _manager_flags, _manager_views

_READING = ("list", "describe", "pid", "monit", "logs")  # what they print is their whole point
_CONFIGURATION = (".json", ".toml", ".yaml", ".yml", ".config.js", ".config.cjs", ".config.mjs")


def _is_ecosystem(target: str) -> bool:
    return target.lower().endswith(_CONFIGURATION)


def _names(targets: list[str]) -> list[str]:
    """An ecosystem file stands for its apps, and the daemon knows a script by its whole path."""
    names = []
    for target in targets:
        if _is_ecosystem(target):
            from ..supervisor.ecosystem import Ecosystem

            names += Ecosystem(target).names()
        else:
            is_script = os.path.isfile(target) and ("/" in target or target.endswith(".py"))
            names.append(os.path.realpath(target) if is_script else target)
    return names


def _about(command: str, targets: list[str], **arguments: Any) -> Any:
    """Ask about some apps. Without a daemon there are none."""
    names = _names(targets)
    answer = ask(command, targets=names, **arguments)
    if answer is None and (missing := [name for name in names if name != "all"]):
        raise unknown(missing[0])
    return answer or []


def _specs(flags: Namespace) -> list[Any]:
    from ..supervisor import ecosystem, options, spec

    [target] = flags.targets
    given = options.parse(flags.options)
    if not _is_ecosystem(target):
        if flags.env or flags.only:
            raise Refusal("--env and --only choose from an ecosystem file")
        return [spec.build(given | options.parse({"script": target}), spec.from_here("."))]
    specs = ecosystem.Ecosystem(target).specs(given, flags.env)
    by_name = {app.name: app for app in specs}
    wanted = dict.fromkeys(map(str.strip, flags.only.split(","))) if flags.only else by_name
    if missing := [name for name in wanted if name not in by_name]:
        raise Refusal(f"{target} has no app {missing[0]!r}")
    return [by_name[name] for name in wanted]


def _send(specs: list[Any], running: str | None) -> None:
    rows = ask("start", start_daemon=True, specs=list(map(vars, specs)), running=running)
    _manager_views.show_list(rows)


def _is_listed(target: str) -> bool:
    """Say whether it names apps of the list, rather than what they run."""
    try:
        rows = [] if os.path.isfile(target) else ask("rows", targets=[target]) or []
    except Refusal:
        return False
    return any(row["pm2_env"]["script"] != target for row in rows)


def _start(flags: Namespace) -> None:
    [target] = flags.targets
    if flags.no_daemon:
        from ..supervisor.daemon import run_in_foreground

        run_in_foreground(_specs(flags))
    elif "name" not in flags.options and _is_listed(target):
        _renew(flags)
    else:
        _send(_specs(flags), "reload" if _is_ecosystem(target) else None)


def _renew(flags: Namespace) -> None:
    if len(flags.targets) == 1 and _is_ecosystem(flags.targets[0]):
        _send(_specs(flags), flags.command)
        return
    if flags.options or flags.env or flags.only:
        raise Refusal("to change an app's options, delete and start it, or use an ecosystem file")
    from ..supervisor.spec import inherited_environment

    inherited = inherited_environment() if flags.update_env else None
    _manager_views.show_list(_about("renew", flags.targets, how=flags.command, inherited=inherited))


def _end(flags: Namespace) -> None:
    _manager_views.show_list(_about(flags.command, flags.targets))


def _scale(flags: Namespace) -> None:
    count, relative = flags.count
    _manager_views.show_list(_about("scale", [flags.name], count=count, relative=relative))


def _list(flags: Namespace) -> None:
    show = _manager_views.show_json if flags.json else _manager_views.show_list
    show(_about("rows", []))


def _pid(flags: Namespace) -> None:
    for row in _about("rows", flags.targets):
        print(row["pid"])


def _logs(flags: Namespace) -> None:
    _manager_views.show_logs(_about("rows", flags.targets), flags)


def _save(flags: Namespace) -> None:
    count = ask("save", start_daemon=flags.force, force=flags.force)
    if count is None:
        raise nothing_to_save()
    print(f"Saved {count} app{'' if count == 1 else 's'} in {home.path(home.SAVED)}")


def _resurrect(flags: Namespace) -> None:
    from ..supervisor import saved

    saved.read()  # a list that cannot be read starts no daemon
    if flags.no_daemon:
        from ..supervisor.daemon import run_in_foreground

        run_in_foreground(None)
    else:
        _manager_views.show_list(ask("resurrect", start_daemon=True))


def _kill(_: Namespace) -> None:
    if ask("kill"):
        wait_for_exit()
        print("The daemon and its apps have ended")
    else:
        print("No daemon is running")


_COMMANDS: dict[str, Callable[[Namespace], object]] = {
    "start": _start,
    "restart": _renew,
    "reload": _renew,
    "stop": _end,
    "delete": _end,
    "scale": _scale,
    "list": _list,
    "describe": lambda flags: _manager_views.show_details(_about("rows", flags.targets)),
    "pid": _pid,
    "monit": lambda flags: _manager_views.monitor(
        lambda: _about("rows", flags.targets, metrics=True)
    ),
    "logs": _logs,
    "flush": lambda flags: _about("flush", flags.targets or ["all"]),
    "reloadLogs": lambda _: ask("reopen_logs"),
    "save": _save,
    "resurrect": _resurrect,
    "kill": _kill,
}


def main(arguments: list[str]) -> None:
    """Carry out one command."""
    try:
        flags = _manager_flags.parse(arguments)
        _manager_views.is_plain = flags.no_color
        is_quiet = flags.silent and flags.command not in _READING
        with contextlib.redirect_stdout(io.StringIO()) if is_quiet else contextlib.nullcontext():
            _COMMANDS[flags.command](flags)
        sys.stdout.flush()
    except Refusal as refusal:
        sys.exit("\n".join(filter(None, [refusal.output, f"pynodeloop: {refusal}"])))
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # Python would try to flush again
    except OSError as error:
        sys.exit(": ".join(map(str, filter(None, ["pynodeloop", error.filename, error.strerror]))))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
