"""The memory quotas of Linux's control groups, by which containers and batch jobs are confined."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MOUNT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")
# By controller: version 2, which names none, and version 1
_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


class Quota(NamedTuple):
    limit: int
    free: int


def memory_quotas() -> Iterator[Quota]:
    """Those of this process's group and of each group above it, since all of them bind."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _FILES:
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                if quota := _quota(MOUNT / controller / folder, *_FILES[controller]):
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
