"""Another program, for as long as a test needs it."""

import contextlib
import socket
import subprocess


def free_port():
    """For a program that cannot choose its own and tell it."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


@contextlib.contextmanager
def running(*command, **options):
    """Gives the process, whose `stdout` is text by default, and kills it afterwards."""
    options = {"stdout": subprocess.PIPE, "text": True} | options
    with subprocess.Popen([*map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.kill()
