"""What this process may use of the machine: under a container, systemd or Slurm, less than it has."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

BACKGROUND_NICENESS = 5  # for workers and readers, so that predictions come first

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


def usable_cores() -> int:
    from joblib import cpu_count  # it counts CPU affinity, but only the root cgroup's quota

    cores = int(cpu_count())
    for group in _groups("cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    limits = [_PAGE_BYTES * os.sysconf("SC_PHYS_PAGES")]
    for group in _groups("memory"):
        limits += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(limits)


def private_memory(pid: int) -> int:
    """A process's anonymous memory, which the kernel cannot reclaim. 0 where there is no /proc."""
    try:
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_bytes().split())
    except OSError:
        return 0
    return (resident - shared) * _PAGE_BYTES


def is_busy(pid: int) -> bool:
    """Whether any thread of a process runs, or waits for a core or a disk. True if that is unknown."""
    try:
        threads = [file.read_bytes() for file in Path(f"/proc/{pid}/task").glob("*/stat")]
    except OSError:
        return True
    # The state follows the command's name, which is in parentheses. See proc_pid_stat(5).
    states = {status.rpartition(b")")[2].split()[0] for status in threads}
    return not states or not states.isdisjoint({b"R", b"D"})


def _groups(controller: str) -> Iterator[Path]:
    """Our cgroup and all above it, in either version of cgroups. The limit of each applies."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / controllers / group for group in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in those of the files that exist. "max" and -1 mean no limit, and are skipped."""
    files = [group / name for name in names if os.access(group / name, os.R_OK)]
    return [int(word) for file in files for word in file.read_text().split() if word.isdecimal()]
