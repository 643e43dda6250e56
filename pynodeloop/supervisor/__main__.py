"""The daemon, as a command starts it: the argument is the descriptor of its lock."""

import os
import sys

from .daemon import run_daemon

os.set_inheritable(int(sys.argv[1]), False)
run_daemon()
