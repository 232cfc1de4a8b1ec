"""What this process may use of the machine: in a container, less than the machine has."""

import os
from pathlib import Path

_CGROUP_MEMORY = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def usable_cores() -> int:
    from joblib import cpu_count  # it knows of CPU affinity and of both cgroup versions' quotas

    return int(cpu_count())


def usable_memory() -> int:
    quotas = [path.read_text().strip() for path in map(Path, _CGROUP_MEMORY) if path.exists()]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([installed, *(int(quota) for quota in quotas if quota.isdecimal())])
