"""Counts the cores that this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    """Return the count, within the process's CPU affinity and its container's quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # There is no such file, or its quota is `max`.
        quota, period = map(int, _CGROUP_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores
