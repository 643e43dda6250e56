"""How many workers `-i 0` means."""

from .._cpus import usable_cpus


def worker_count(instances: int) -> int:
    """Turn PM2's `instances` into a count: 0 is every CPU, and -1 is all but one."""
    return instances if instances > 0 else max(1, usable_cpus() + instances)
