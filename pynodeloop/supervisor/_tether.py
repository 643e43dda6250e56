"""Run by its path: becomes the program in its arguments, which gets SIGTERM if the daemon dies.

A worker that runs on pynodeloop sees that for itself. Any other would be left holding its port.
"""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1

daemon, *command = sys.argv[1:]
ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored_by_python, signal.SIG_DFL)
try:
    if os.getppid() == int(daemon):
        os.execv(command[0], command)
except OSError as error:
    sys.exit(f"cannot run {command[0]}: {error.strerror}")
