"""Holding BLAS to one thread, since its rounding depends on how many it has."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limits = ExitStack()
_holders = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit belongs to the whole process, so only the last caller to leave lifts it."""
    global _holders
    with _lock:
        # Every caller sets it, since another copy of BLAS may have been loaded since the first.
        _limits.enter_context(threadpool_limits(1, "blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limits.close()
