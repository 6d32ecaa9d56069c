"""How much main memory this process holds, and how much more it may take."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# By the controller's name, which is empty in version 2: the limit's file, the usage's file, and
# the entries of memory.stat that the kernel takes back before it kills anything
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def held_bytes() -> int:
    """What the process has in main memory now."""
    return int(psutil.Process().memory_info().rss)


def available_bytes() -> int:
    """What it may still take: the least of what the machine, its control groups (a container,
    a Slurm job) and `ulimit -v` leave."""
    return max(0, min([psutil.virtual_memory().available, *_cgroup_room(), *_address_room()]))


def _cgroup_room() -> Iterator[int]:
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, reclaimable = _CGROUP_FILES[controller]
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):  # a limit binds every group below it
            folder = _CGROUPS / controller / group
            try:
                limit, usage = (int((folder / f).read_text()) for f in (limit_file, usage_file))
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # not mounted in this container, or "max"
                continue
            yield limit - usage + sum(int(stat.get(entry, 0)) for entry in reclaimable)


def _address_room() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms
