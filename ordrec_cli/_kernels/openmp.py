"""Two ways in which OpenMP's runtime reaches beyond the code that uses it."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

_PAUSE_SOFT = 1  # omp_pause_soft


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


def end_threads_before_fork(kernels: ModuleType) -> None:
    """A forked child would wait for ever for its parent's idle threads. Both start new ones."""
    if hasattr(os, "register_at_fork"):
        # Looked up through the module, which leads to the very runtime that it uses
        pause = getattr(ctypes.CDLL(kernels.__file__), "omp_pause_resource_all", None)
        if pause:
            os.register_at_fork(before=lambda: pause(_PAUSE_SOFT))
