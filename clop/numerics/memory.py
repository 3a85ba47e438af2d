"""How much memory this process may still take: the machine's, the container's or the job's, whichever is least."""

from collections.abc import Iterator
from pathlib import Path

_PROCESS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of Linux's control groups: the folder, the limit, the usage, and the file cache that can be given up.
_VERSION_2 = ("", "memory.max", "memory.current", "inactive_file")
_VERSION_1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


def free_bytes() -> int:
    import psutil

    free = [psutil.virtual_memory().available, *_free_in_control_groups()]
    if hasattr(psutil, "RLIMIT_AS"):  # `ulimit -v`, which some job schedulers set
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return max(min(free), 0)


def _free_in_control_groups() -> Iterator[int]:
    """Docker, Kubernetes and Slurm limit memory this way, in the process's own group or in one above it."""
    for line in _PROCESS.read_text().splitlines() if _PROCESS.exists() else ():
        _, controllers, own = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, usage, cache = _VERSION_1 if controllers else _VERSION_2
        for group in (Path(own), *Path(own).parents):
            folder = _CGROUPS / mount / group.relative_to("/")
            try:
                statistics = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                used = int((folder / usage).read_text()) - int(statistics.get(cache, 0))
                yield int((folder / limit).read_text()) - used
            except OSError, ValueError:  # a group that is not visible from here, or whose limit is "max"
                continue
