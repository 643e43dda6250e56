"""Starting small programs, whose standard descriptors the tests choose."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import textwrap
import time

from peer_process import running

PRELUDE = "import asyncio, os, sys; import pynodeloop as node; from pynodeloop import process\n"
COMMAND = [sys.executable, "-m", "pynodeloop"]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
PATIENCE = 20


def command_for(source, plain=False):
    source = PRELUDE + textwrap.dedent(source)
    return [sys.executable, "-c", source + "\nnode.run()"] if plain else [*COMMAND, "-e", source]


def started(source, *, plain=False, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options = pipes | {"env": ENVIRONMENT, "text": False} | options
    return running(*command_for(source, plain), **options)


def outcome(source, data=None, **options):
    """The status, stdout and stderr."""
    with started(source, **options) as child:
        output = child.communicate(data, timeout=PATIENCE)
    return child.returncode, *output


class Terminal:
    """A program whose controlling terminal, of 30 rows and 200 columns, the test types at."""

    def __init__(self, command, **environment):
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", 30, 200, 0, 0))
        self.first_mode = self.mode()
        self.unread = b""
        self.child = subprocess.Popen(
            command,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=ENVIRONMENT
            | {"TERM": "xterm", "INPUTRC": os.devnull, "NO_COLOR": "1"}
            | environment,
            start_new_session=True,
            preexec_fn=self._take_control,
        )

    @staticmethod
    def _take_control():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.kill()
        self.child.wait()
        os.close(self.master)
        os.close(self.slave)

    def mode(self):
        return termios.tcgetattr(self.slave)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Waits for the text, and returns what was shown before it."""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self.unread:
            ready, _, _ = select.select([self.master], [], [], max(deadline - time.monotonic(), 0))
            assert ready, f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.master, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode().replace("\r\n", "\n")

    def status(self):
        return self.child.wait(PATIENCE)
