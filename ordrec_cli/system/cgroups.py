"""The quotas of Linux's control groups, by which containers and batch jobs are confined."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MOUNT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# By controller: version 2, which names none, and version 1
_CPU_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}
_MEMORY_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


class Quota(NamedTuple):
    limit: int
    free: int


def _groups(controllers: Collection[str]) -> Iterator[tuple[str, Path]]:
    """This process's group and each group above it, since all of them bind."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, names, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for name in filter(controllers.__contains__, names.split(",")):
            yield from ((name, MOUNT / name / folder) for folder in (group, *group.parents))


def cpu_quotas() -> Iterator[int]:
    """In cores, rounded up. A quota of "max" or −1 is no limit."""
    for controller, folder in _groups(_CPU_FILES):
        with suppress(OSError, ValueError):
            words = " ".join((folder / name).read_text() for name in _CPU_FILES[controller])
            quota, period = map(int, words.split())
            if quota > 0 and period > 0:
                yield -(-quota // period)


def memory_quotas() -> Iterator[Quota]:
    for controller, folder in _groups(_MEMORY_FILES):
        if quota := _quota(folder, *_MEMORY_FILES[controller]):
            yield quota


def _quota(folder: Path, limit_file: str, usage_file: str, prefix: str) -> Quota | None:
    try:
        limit, used = (int((folder / name).read_text()) for name in (limit_file, usage_file))
    except (OSError, ValueError):  # a container sees only its own group, and "max" is no limit
        return None
    stat = folder / "memory.stat"
    counts = dict(map(str.split, stat.read_text().splitlines())) if stat.exists() else {}
    # Cached files count as used, but give way.
    cached = sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
    return Quota(limit, max(0, limit - used + cached))
