"""The `pynodeloop` command. Each subcommand is imported only when it is asked for."""

import importlib
import os
import sys

from .. import __version__
from .script import run_code, run_script, run_stdin

USAGE = """\
usage: pynodeloop SCRIPT [ARGS...]    run a script, and then the loop until it has no work
       pynodeloop -e CODE [ARGS...]   the same for a line of code
       pynodeloop - [ARGS...]         the same for the script on stdin
       pynodeloop                     the REPL; where stdin is no terminal, the script on it
       pynodeloop serve MODULE:APP    serve an ASGI app, with the flags of uvicorn
       pynodeloop bench [FLAGS] URL   load a server, with the flags of ab
       pynodeloop trace SCRIPT        run it, and save a trace of the loop (-o FILE)
       pynodeloop lab [NAME]          run an experiment on the loop or the pool, or list them
       pynodeloop start SCRIPT -i 0   keep it running, with PM2's flags; each of these has --help:
                  list, describe, logs, monit, reload, restart, scale, stop, delete, save,
                  resurrect, kill
       pynodeloop -v | --version
       pynodeloop -h | --help
"""

# A subcommand's module in this package. Its `main(arguments)` gets the command line from the
# subcommand's name on.
_SUBCOMMANDS: dict[str, str] = {
    # name: module
    "trace": "trace",
    **dict.fromkeys(("start", "restart", "reload", "startOrRestart", "startOrReload"), "manager"),
    **dict.fromkeys(("scale", "stop", "delete", "del", "save", "resurrect", "kill"), "manager"),
    **dict.fromkeys(("list", "ls", "status", "jlist", "describe", "show", "pid"), "manager"),
    **dict.fromkeys(("monit", "logs", "log", "flush", "reloadLogs"), "manager"),
    "bench": "bench",
    "lab": "lab",
    "serve": "serve",
}

_USAGE_STATUS = 9  # Node's status for a bad argument


def main() -> None:
    """Run the command line in `sys.argv`."""
    match sys.argv[1:]:
        case [] if os.isatty(0):
            from .repl import run_repl

            run_repl()
        case [] | ["-", *_] as arguments:
            run_stdin(arguments)
        case ["-h" | "--help", *_]:
            print(USAGE, end="")
        case ["-v" | "--version", *_]:
            print(__version__)
        case ["-e" | "--eval", code, *arguments]:
            run_code(code, arguments)
        case ["--", script, *arguments]:
            run_script(script, arguments)
        case [name, *_] as arguments if name in _SUBCOMMANDS:
            importlib.import_module(f".{_SUBCOMMANDS[name]}", __name__).main(arguments)
        case [script, *arguments] if not script.startswith("-"):
            run_script(script, arguments)
        case arguments:
            print(f"pynodeloop: bad option: {arguments[0]}\n{USAGE}", end="", file=sys.stderr)
            sys.exit(_USAGE_STATUS)
