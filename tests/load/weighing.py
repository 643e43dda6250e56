"""What another process holds."""

import os
import re
from pathlib import Path


def memory_of(pid):
    """Pages of files are left out: they come and go with the kernel's cache."""
    return (
        int(re.search(r"Anonymous:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])
        * 1024
    )


def descriptors_of(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))
