"""The `pynodeloop` command. Each subcommand is imported only when it is asked for."""

import sys

from .. import __version__
from .script import run_code, run_script

USAGE = """\
usage: pynodeloop SCRIPT [ARGS...]    run a script, and then the loop until it has no work
       pynodeloop -e CODE [ARGS...]   the same for a line of code
       pynodeloop -v | --version
       pynodeloop -h | --help
"""

_USAGE_STATUS = 9  # Node's status for a bad argument


def main() -> None:
    """Run the command line in `sys.argv`."""
    match sys.argv[1:]:
        case ["-h" | "--help", *_]:
            print(USAGE, end="")
        case ["-v" | "--version", *_]:
            print(__version__)
        case ["-e" | "--eval", code, *arguments]:
            run_code(code, arguments)
        case ["--", script, *arguments]:
            run_script(script, arguments)
        case [script, *arguments] if not script.startswith("-"):
            run_script(script, arguments)
        case arguments:
            problem = f"bad option: {arguments[0]}" if arguments else "name a script"
            print(f"pynodeloop: {problem}\n{USAGE}", end="", file=sys.stderr)
            sys.exit(_USAGE_STATUS)
