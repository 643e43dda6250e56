"""How many CPUs this process may really use, and how many workers one app may have."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from ._native import ON_LINUX

MOST_WORKERS = 500


def _quota(group: Path) -> float:
    """Return the CPUs that one control group allows, in either version's files."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((group / name).read_text() for name in names).split()
        except OSError:
            continue
        return int(quota) / int(period) if quota.isdigit() else math.inf
    return math.inf


def _groups(root: Path) -> Iterator[Path]:
    """Give the process's groups and their ancestors. A container may see only the top one."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group = Path(name.lstrip("/"))
            for path in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controllers / path


def usable_cpus(root: Path = Path("/")) -> int:
    """Return the CPUs that this process may use, by its affinity and its groups' quotas."""
    if not ON_LINUX:
        return os.cpu_count() or 1
    return math.ceil(min([len(os.sched_getaffinity(0)), *map(_quota, _groups(root))]))
