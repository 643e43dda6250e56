"""Another program, for as long as a test needs it."""

import contextlib
import socket
import subprocess


def free_port():
    """For a program that cannot choose its own and tell it."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


@contextlib.contextmanager
def running(*command):
    """Gives the process, whose `stdout` is text, and kills it afterwards."""
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
