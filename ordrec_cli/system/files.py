"""Writing files so that a failure never damages what was there before."""

import os
import secrets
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
    inside = (file for file in files_under(source) if file.suffix.lower() in DUMP_SUFFIXES)
    return any(path.samefile(file) for file in inside)


def files_under(folder: Path) -> Iterator[Path]:
    """Through links to folders too, each of which is entered once. Not through links upwards."""
    seen = {folder.resolve(), *folder.resolve().parents}
    for parent, folders, names in os.walk(folder, followlinks=True):
        for name in sorted(folders):
            folders.remove(name)
            if (target := Path(parent, name).resolve()) not in seen:
                seen.add(target)
                folders.append(name)
        yield from filter(Path.is_file, (Path(parent, name) for name in names))


def check_folder(folder: Path) -> None:
    """Create the folder if need be, and refuse one that takes no new files."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Not with tempfile, which on Windows answers a refusal by trying other names for ever.
        probe = folder / f".{secrets.token_hex(8)}.partial"
        probe.touch(exist_ok=False)
        probe.unlink()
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
