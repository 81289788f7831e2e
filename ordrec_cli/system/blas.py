"""Holding BLAS to one thread.

Its rounding depends on how many it has, and they wait for each other on a busy machine. This is
the only place that may limit them: limits that overlap would otherwise undo each other.
"""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

THREAD_WORK = 10**8  # multiplications, which take long beside starting a thread for them

_lock = threading.Lock()
_holders = 0
_earlier: dict[str, tuple[Any, int]] = {}  # by its path, each library and the threads that it had

if hasattr(os, "register_at_fork"):  # or a child could inherit the lock from a thread that it lacks
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@lru_cache(1)
def _libraries(modules: int) -> list[Any]:
    """Finding them takes milliseconds, and only an import brings another copy of BLAS."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """The limit belongs to the whole process, so only the last caller to leave lifts it.

    Gives the number of threads that BLAS had just before.
    """
    global _holders
    with _lock:
        libraries = _libraries(len(sys.modules))
        had = min((library.num_threads for library in libraries), default=1)
        for library in libraries:
            _earlier.setdefault(library.filepath, (library, library.num_threads))
            library.set_num_threads(1)
        _holders += 1
    try:
        yield had
    finally:
        with _lock:
            _holders -= 1
            while _earlier and not _holders:
                library, threads = _earlier.popitem()[1]
                library.set_num_threads(threads)


def inner_products(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """left @ right.T, on as many threads as BLAS would use, but on ones that never spin."""
    out = np.empty((len(left), len(right)), np.result_type(left, right))
    with one_blas_thread() as threads:
        parts = max(1, min(threads, left.size * len(right) // THREAD_WORK))

        def fill(part: int) -> None:
            rows = slice(len(right) * part // parts, len(right) * (part + 1) // parts)
            np.matmul(left, right[rows].T, out=out[:, rows])

        with ThreadPoolExecutor(parts) as pool:
            others = pool.map(fill, range(1, parts))
            fill(0)
            list(others)
    return out
