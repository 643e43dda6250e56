"""Running the programs in examples/."""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def command(name, *arguments):
    return [sys.executable, "-m", "pynodeloop", EXAMPLES / f"{name}.py", *map(str, arguments)]


def lines_of(name, *arguments):
    """What one that must succeed has printed."""
    result = subprocess.run(command(name, *arguments), capture_output=True, text=True, timeout=50)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout.splitlines()
