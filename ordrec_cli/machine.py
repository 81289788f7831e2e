"""What this machine can give a run."""

import os

import psutil

from ordrec_cli.errors import OrdrecError


def cores() -> int:
    """The cores that this process may use, which a batch scheduler may have narrowed."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def free_memory() -> int:
    return int(psutil.virtual_memory().available)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.2f} GB"


def check_memory(needed: int, purpose: str) -> None:
    if needed > (free := free_memory()):
        raise OrdrecError(
            f"{purpose} needs {gigabytes(needed)} of memory, and {gigabytes(free)} is free. "
            "Use fewer factors or a larger machine."
        )
