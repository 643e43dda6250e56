"""Process 1 inherits every orphan, and must collect those that end."""

import os
from collections.abc import Callable

from .. import process, set_timeout

_RETRY_MS = 20


def reap_orphans(is_worker: Callable[[int], bool]) -> None:
    """From now on, wait for each child that ends, but for those whose status a group wants."""

    def reap() -> None:
        try:
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if is_worker(ended.si_pid):  # it hides the others until it has been collected
                    set_timeout(reap, _RETRY_MS).unref()
                    return
                os.waitpid(ended.si_pid, 0)
        except ChildProcessError:
            pass

    process.on("SIGCHLD", reap)
    reap()
