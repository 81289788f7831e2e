"""What this machine can give a run."""

import os
import platform
import re
import sys
from pathlib import Path

from ordrec_cli.errors import OrdrecError
from ordrec_cli.system.cgroups import cpu_quotas, memory_quotas

MAX_THREADS = 256
WINDOWS_WORKERS = 60


def core_numbers() -> set[int]:
    """The cores that this process may use, which a batch scheduler may have narrowed."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cores() -> int:
    """Within a container's CPU quota too. On Windows, no more than one process can wait for."""
    return min([len(core_numbers()), *cpu_quotas(), *[WINDOWS_WORKERS] * (sys.platform == "win32")])


def threads(requested: int | None) -> int:
    """By default every core, or OMP_NUM_THREADS if that is fewer.

    The limit keeps a slip from exhausting the system.
    """
    if requested is not None and not 1 <= requested <= MAX_THREADS:
        raise OrdrecError(f"The threads must number from 1 to {MAX_THREADS}, not {requested}.")
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    allowed = int(outermost) if outermost.isdecimal() else 0
    return requested or min(cores(), allowed or MAX_THREADS, MAX_THREADS)


def describe() -> dict[str, object]:
    linux_facts = Path("/proc/cpuinfo")
    named = (
        re.search(r"model name\s*: (.*)", linux_facts.read_text()) if linux_facts.exists() else None
    )
    return {
        "processor": named[1] if named else platform.processor(),
        "system": f"{platform.system()} {platform.machine()}",
        "cores": cores(),
        "memory_gb": round(total_memory() / 1e9),
    }


def total_memory() -> int:
    import psutil  # slow to import

    return min([int(psutil.virtual_memory().total), *(one.limit for one in memory_quotas())])


def free_memory() -> int:
    import psutil

    return min([int(psutil.virtual_memory().available), *(one.free for one in memory_quotas())])


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"


def check_memory(needed: int, purpose: str) -> None:
    if needed > (free := free_memory()):
        raise OrdrecError(
            f"{purpose} needs {gigabytes(needed)} of memory, and {gigabytes(free)} is free. "
            "Use fewer factors or a larger machine."
        )
