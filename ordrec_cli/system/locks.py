"""One writer of a file at a time, among processes and among threads."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ordrec_cli.errors import logger
from ordrec_cli.system.files import real, reporting_failure
from ordrec_cli.system.leftovers import afterwards, needed_folder

log = logger(__name__)

_held: set[tuple[int, Path]] = set()  # by thread


def lock_file(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.ordrec-lock")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for any other writer of `path`, and keep others waiting. Readers never wait."""
    import filelock  # it is slow to import

    file = lock_file(real(path))
    if (key := (threading.get_ident(), file)) in _held:
        yield
        return
    with ExitStack() as stack:
        with reporting_failure(path):
            stack.enter_context(needed_folder(file.parent))
            lock = filelock.FileLock(file, mode=0o666)  # the next writer may be another user
            stack.callback(lock.release)
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                log.info(f"Waiting for another command that is writing {path}.")
                lock.acquire()
        # Removed while it is held. A waiter that then gets the removed file notices, and retries.
        stack.enter_context(afterwards(file.unlink))
        stack.callback(_held.discard, key)
        _held.add(key)
        yield
