"""Writing files so that a failure never damages what was there before."""

import hashlib
import io
import multiprocessing
import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from ordrec_cli.errors import OrdrecError
from ordrec_cli.system.access import copy_access, withheld
from ordrec_cli.system.leftovers import afterwards, needed_folder, remove

DUMP_SUFFIXES = (".txt", ".dat", ".tar", ".gz", ".tgz", ".zip", ".parquet")  # read from a folder


def real(path: Path) -> Path:
    """Behind any links. Unlike `resolve`, it leaves a loop of links for the caller to meet."""
    return Path(os.path.realpath(path))


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or that is an input."""
    _check_regular(path)
    target = real(path)  # or `new/../input` would seem not to exist
    check_folder(target.parent if path.is_symlink() else path.parent)
    _check_not_input(path, inputs)


def _check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    if (target := real(path)).exists() and any(_is_read_from(target, one) for one in inputs):
        raise OrdrecError(f"{path} is also an input. Choose another output.")


def check_own(path: Path, is_own: Callable[[Path], bool], remedy: str) -> None:
    """Refuse to replace a file that the user did not name, unless it is an earlier such output."""
    if real(path).exists() and not is_own(real(path)):
        raise OrdrecError(f"{path} exists, and is not as this command writes it. {remedy}")


def _check_regular(path: Path) -> None:
    if (target := real(path)).is_dir():
        raise OrdrecError(f"{path} is a folder. Give the output a file name.")
    odd = False
    with suppress(OSError):  # one look, since another command may make or remove it meanwhile
        odd = not stat.S_ISREG(path.stat().st_mode)
    if odd or target.is_symlink():
        raise OrdrecError(f"{path} is not a regular file. Choose another output.")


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
    """Refuse a folder that takes no new files, or that cannot be made. It is not made here."""
    try:
        nearest = next(filter(Path.exists, (real(folder), *real(folder).parents)))
        # Not with tempfile, which on Windows answers a refusal by trying other names for ever.
        probe = _temporary_name(nearest / "probe")
        with afterwards(probe.unlink):
            probe.touch(0o600, exist_ok=False)
    except OSError as error:
        raise OrdrecError(
            f"Cannot write in {folder}: {error.strerror}. Choose another output."
        ) from error


@dataclass
class Version:
    """A file as it was when it was read, or when what came of it was last saved there.

    `inputs` are the files that went into what came of it, which saving must never replace.
    """

    path: Path
    status: os.stat_result
    inputs: dict[Path, os.stat_result] = field(default_factory=dict)

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(real(path), path.stat())

    def check_current(self) -> None:
        old, new = self.status, self.path.stat()
        if (old.st_ino, old.st_size, old.st_mtime_ns) != (new.st_ino, new.st_size, new.st_mtime_ns):
            raise OrdrecError(
                f"{self.path} has changed since it was loaded, and saving would undo that change. "
                "Load it again and repeat the update, or save under another name."
            )


def with_inputs(source: Version | None, *inputs: object) -> Version | None:
    """Note those that are files: paths, open files or other versions. Tables in memory are not."""
    found: dict[Path, os.stat_result] = {}
    for one in inputs:
        path = getattr(one, "name", None) if isinstance(one, io.IOBase) else one
        if isinstance(one, Version):
            found |= {one.path: one.status} | one.inputs
        elif isinstance(path, str | os.PathLike) and (file := real(Path(path))).exists():
            found[file] = file.stat()
    if not found:
        return source
    source = source or Version(*next(iter(found.items())))
    return replace(source, inputs=source.inputs | found)


@contextmanager
def reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OrdrecError(f"Cannot write {path}: {reason}.") from error


@contextmanager
def temporary_beside(path: Path) -> Iterator[Path]:
    """A free name in the folder of `path`. Whatever has that name afterwards is removed."""
    temporary = _temporary_name(path)
    with needed_folder(path.parent), afterwards(partial(remove, temporary)):
        yield temporary


def _temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}{_family_suffix()}")


def _family_suffix() -> str:
    """The same in a process and in its workers, which inherit this random key."""
    return f".{hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:8]}.partial"


def remove_unfinished(folder: Path) -> None:
    """Remove what this process's workers were writing when they were ended."""
    for path in folder.glob(f".*{_family_suffix()}"):
        remove(path)


@contextmanager
def replacing(path: Path, source: Version | None = None) -> Iterator[Path]:
    """Yield a temporary file, and move it into place if the block succeeds.

    A link is written through, and a file that is replaced keeps its mode. `source` is the file
    that the content came from: a new file is as private as that and its inputs, and a change to it
    is not undone.
    """
    target = real(path)
    with reporting_failure(path), temporary_beside(target) as temporary:
        _check_regular(path)
        _check_not_input(path, source.inputs if source else ())
        closed = withheld([source.status, *source.inputs.values()], target.parent) if source else 0
        temporary.touch(0o600 if target.exists() else 0o666 & ~closed, exist_ok=False)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            if source and source.path == target:
                source.check_current()
            with suppress(FileNotFoundError):
                copy_access(target, temporary)
        temporary.replace(target)
        if source and source.path == target:
            source.status = target.stat()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")
