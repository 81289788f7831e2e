"""Writing files so that a failure never damages what was there before."""

import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ordrec_cli.errors import OrdrecError

DUMP_SUFFIXES = (".txt", ".dat", ".tar", ".gz", ".tgz", ".zip", ".parquet")  # read from a folder


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or that is an input."""
    check_folder(path.parent)  # first, or `new/../input` would seem not to exist
    if path.is_dir():
        raise OrdrecError(f"{path} is a folder. Give the output a file name.")
    if path.exists():
        if not path.is_file():
            raise OrdrecError(f"{path} is not a regular file. Choose another output.")
        if any(_is_read_from(path, source) for source in inputs):
            raise OrdrecError(f"{path} is also an input. Choose another output.")


def _is_read_from(path: Path, source: Path) -> bool:
    if not source.is_dir():
        return source.exists() and path.samefile(source)
    inside = (file for file in source.rglob("*") if file.suffix.lower() in DUMP_SUFFIXES)
    return any(file.exists() and path.samefile(file) for file in inside)


def check_folder(folder: Path) -> None:
    """Create the folder if need be, and refuse one that takes no new files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OrdrecError(
            f"Cannot write in {folder}: {error.strerror}. Choose another output."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and move it into place if the block succeeds."""
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OrdrecError(f"Cannot write {path}: {reason}.") from error
    finally:
        if temporary.exists():
            temporary.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
