"""Another program, for as long as a test needs it."""

import contextlib
import subprocess


@contextlib.contextmanager
def running(*command):
    """Gives the process, whose `stdout` is text, and kills it afterwards."""
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
