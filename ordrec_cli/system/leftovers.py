"""What must not outlast the work: temporary files and folders, locks, and folders left empty.

Each is listed while it exists, so that it can be removed even when a signal ends the process.
"""

import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

ENDING_SIGNALS = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP")]

_pending: dict[object, Callable[[], object]] = {}
_listing = threading.RLock()


def _start_afresh() -> None:
    """A forked child must not remove what its parent is using."""
    global _listing
    _pending.clear()
    _listing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@contextmanager
def afterwards(tidy: Callable[[], object]) -> Iterator[None]:
    """Call `tidy` when the block ends, or before a signal ends the process."""
    with _listing:
        _pending[key := object()] = tidy
    # A signal that the program handles or ignores is its own affair.
    unhandled = [one for one in ENDING_SIGNALS if signal.getsignal(one) == signal.SIG_DFL]
    try:
        _replace_handlers(unhandled, signal.SIG_DFL, _tidy_and_end)
        yield
    finally:
        with _listing, suppress(OSError):
            _pending.get(key, bool)()
        _pending.pop(key, None)
        _replace_handlers(unhandled, _tidy_and_end, signal.SIG_DFL)


@contextmanager
def tidied() -> Iterator[None]:
    """Remove everything now, newest first. Other threads can add nothing until the block ends."""
    with _listing:
        while _pending:
            with suppress(OSError):
                _pending.popitem()[1]()
        yield


def end_by(number: int) -> None:
    """End as if the signal had not been caught, so that the parent sees the usual status."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _tidy_and_end(number: int, _: object) -> None:
    with tidied():
        end_by(number)
        os._exit(128 + number)  # a container's first process survives that


def _replace_handlers(
    numbers: list[signal.Signals],
    old: object,
    new: Callable[[int, object], None] | signal.Handlers,
) -> None:
    with suppress(ValueError):  # only the main thread may
        for number in numbers:
            if signal.getsignal(number) == old:
                signal.signal(number, new)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch_folder(path: Path | None = None) -> Iterator[Path]:
    """A new folder that only its owner can open, by default in TMPDIR."""
    path = path or Path(tempfile.gettempdir(), f"ordrec-{secrets.token_hex(8)}")
    with afterwards(partial(remove, path)):
        path.mkdir(0o700)
        yield path


@contextmanager
def needed_folder(folder: Path) -> Iterator[None]:
    """Create the folder if need be. It stays only if something is left in it."""
    new = list(takewhile(lambda one: not one.exists(), (folder, *folder.parents)))

    def remove_empty() -> None:
        for one in filter(Path.exists, new):
            one.rmdir()

    with afterwards(remove_empty):
        folder.mkdir(parents=True, exist_ok=True)
        yield
