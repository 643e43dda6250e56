"""The process manager's command lines, which are PM2's."""

import argparse
import os
import re
from typing import NoReturn

from ..supervisor import Refusal

_MEANINGS = {
    "start": "Start a script, an ASGI module:app, the apps of an ecosystem file, or a stopped app.",
    "restart": "Stop apps, and start them again.",
    "reload": "Replace the workers without losing a request. If the new ones fail, the old stay.",
    "stop": "Drain and end the workers. The apps stay in the list.",
    "delete": "Stop apps, and take them off the list.",
    "scale": "Change the number of an app's workers.",
    "list": "Show every worker.",
    "describe": "Show an app's settings, its workers and, after a failure, its last output.",
    "pid": "Print the workers' process ids.",
    "monit": "Show the workers' load each second.",
    "logs": "Show the end of the logs, and follow them.",
    "flush": "Empty the logs.",
    "reloadLogs": "Open the logs again, after another program has rotated them.",
    "save": "Keep the list for resurrect.",
    "resurrect": "Start the saved apps.",
    "kill": "Stop every app, and the daemon.",
}
_OTHER_NAMES = {
    "ls": ["list"],
    "status": ["list"],
    "jlist": ["list", "--json"],
    "show": ["describe"],
    "del": ["delete"],
    "log": ["logs"],
    "startOrReload": ["reload"],
    "startOrRestart": ["restart"],
}
_DEFAULT_FILES = [f"ecosystem.config.{kind}" for kind in ("json", "yaml", "yml", "toml", "js")]
_TARGETS_HELP = "names, ids, namespaces, scripts, an ecosystem file, or all"
_FOREGROUND_HELP = "stay in the foreground, log to stdout and stderr, and drain on SIGTERM"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message} (see {self.prog} --help)")

    def switch(self, flag: str, meaning: str) -> None:
        self.add_argument(flag, action="store_true", help=meaning)


def _change(text: str) -> tuple[int, bool]:
    """Return a number of workers, and whether it is relative."""
    if not re.fullmatch(r"[+-]?[0-9]{1,9}|max", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count such as 4, +1, -1 or max")
    if not text.strip("0"):  # for `-i` it means every CPU, and for PM2's `scale` none
        raise argparse.ArgumentTypeError("use max for every CPU, or the stop command for no worker")
    return 0 if text == "max" else int(text), text[0] in "+-"


def _lines(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _add_app_options(parser: _Parser) -> None:
    from ..supervisor.options import OPTIONS

    for name, option in OPTIONS.items():
        names, place = option.flags.split(), f"option:{name}"
        if option.value:
            parser.add_argument(*names, dest=place, metavar=option.value, help=option.help)
        elif names:
            value = not names[0].startswith("--no-")
            parser.add_argument(
                *names, dest=place, action="store_const", const=value, help=option.help
            )
    parser.add_argument("--workers", dest="option:instances", help=argparse.SUPPRESS)  # uvicorn's
    parser.add_argument(
        "--reload", dest="option:watch", action="store_const", const=True, help=argparse.SUPPRESS
    )
    parser.add_argument("--env", metavar="NAME", help="use the ecosystem file's env_NAME")
    parser.add_argument("--only", metavar="NAMES", help="only these apps of the file: a,b")
    parser.add_argument(
        "-a", "--update-env", action="store_true", help="take this shell's variables"
    )


def _find_target(parser: _Parser, words: list[str]) -> tuple[str, list[str]]:
    """Tell what is to be started from the flags that `serve` will read."""
    from ..supervisor.spec import is_asgi_target

    if not words:
        default = next(filter(os.path.exists, _DEFAULT_FILES), None)
        return default or parser.error("name a script or an ecosystem file"), []
    for index, word in enumerate(words):
        if is_asgi_target(word) and (index == 0 or words[index - 1] != "--header"):
            return word, words[:index] + words[index + 1 :]
    if surplus := [word for word in words if word.startswith("-")] or words[1:]:
        parser.error(f"{surplus[0]!r} is no option; the script's own arguments follow --")
    return words[0], []


def _parse_start(parser: _Parser, words: list[str]) -> argparse.Namespace:
    parser.usage = "%(prog)s SCRIPT | MODULE:APP | FILE | NAME [options] [-- ARGS]"
    parser.switch("--no-daemon", _FOREGROUND_HELP)
    split = words.index("--") if "--" in words else len(words)
    flags, rest = parser.parse_known_args(words[:split])
    target, for_serve = _find_target(parser, rest)
    flags.targets = [target]
    setattr(flags, "option:args", [*for_serve, *words[split + 1 :]] or None)
    return flags


def _add_arguments(parser: _Parser, command: str) -> None:
    if command in ("restart", "reload", "stop", "delete", "describe"):
        parser.add_argument("targets", nargs="+", metavar="APP", help=_TARGETS_HELP)
    if command in ("logs", "flush", "monit", "pid"):
        parser.add_argument("targets", nargs="*", metavar="APP", help=_TARGETS_HELP)
    parser.add_argument(
        "-s", "--silent", action="store_true", help="do not report a change that succeeds"
    )
    parser.add_argument("--no-color", action="store_true", help="as with NO_COLOR")
    match command:
        case "start" | "restart" | "reload":
            _add_app_options(parser)
        case "scale":
            parser.add_argument("name", metavar="APP")
            parser.add_argument("count", type=_change, help="as in 4, +1, -1 or max")
        case "list":
            parser.switch("--json", "print JSON, in the shape of PM2's jlist")
        case "logs":
            parser.add_argument("--lines", type=_lines, default=15, help="of each log (15)")
            parser.switch("--out", "only stdout")
            parser.switch("--err", "only stderr")
            parser.switch("--raw", "without the apps' names")
            parser.switch("--nostream", "do not follow")
        case "save":
            parser.add_argument("-f", "--force", action="store_true", help="even an empty list")
        case "resurrect":
            parser.switch("--no-daemon", _FOREGROUND_HELP)


def _attach_values(words: list[str]) -> list[str]:
    """The value of some flags is itself a flag, which argparse would not take for one."""
    for index, word in enumerate(words[:-1]):
        if word == "--":
            break
        if word in ("--interpreter-args", "--node-args"):
            return [*words[:index], f"{word}={words[index + 1]}", *words[index + 2 :]]
    return words


def parse(arguments: list[str]) -> argparse.Namespace:
    """Read a command line. `options` has what it says about the app, not yet checked."""
    command, *words = [*_OTHER_NAMES.get(arguments[0], arguments[:1]), *arguments[1:]]
    parser = _Parser(f"pynodeloop {command}", description=_MEANINGS[command], allow_abbrev=False)
    _add_arguments(parser, command)
    words = _attach_values(words)
    flags = (
        _parse_start(parser, words) if command == "start" else parser.parse_intermixed_args(words)
    )
    flags.options = {
        name.removeprefix("option:"): value
        for name, value in vars(flags).items()
        if name.startswith("option:") and value is not None
    }
    if re.fullmatch(r"[0-9.]+", flags.options.get("watch_delay", "")):
        flags.options["watch_delay"] += "s"  # PM2 reads this one flag so
    flags.command = command
    return flags
