"""Keeping another library's OpenMP runtime from taking cores away from the kernels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def keeping_cores() -> Iterator[None]:
    """For importing a module that links OpenMP.

    Under OMP_PROC_BIND, GCC's runtime pins the thread that loads it to one core. Every later
    thread and child process would inherit that.
    """
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    yield
    if cores and cores != os.sched_getaffinity(0):
        os.sched_setaffinity(0, cores)
