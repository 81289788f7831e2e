"""Visiting the files in folders and archives. Archives are streamed, never unpacked to disk."""

import io
import re
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, cast

from xopen import xopen

from ordrec_cli.errors import OrdrecError
from ordrec_cli.system.files import files_under
from ordrec_cli.system.leftovers import scratch_folder

CHUNK_BYTES = 1 << 20  # small enough for the cache, and for Ctrl-C to be seen at once
_TAR_ENDINGS = (".tar", ".tar.gz", ".tgz")
_BESIDE_TABLES = re.compile(r"\.|readme|licen[cs]e", re.IGNORECASE)
# xopen checks only three letters of bzip2's signature, and an id can begin with those.
_NOT_BZIP2 = re.compile(rb"BZh(?![1-9](1AY&SY|\x17rE8P\x90))")
_MAX_NESTING = 3  # a zip of the Netflix download holds a tar that holds a tar


@dataclass(frozen=True)
class Member:
    """A file that can be read only while it is being visited."""

    name: str  # without its folders
    location: str  # for messages
    size: int
    stream: IO[bytes]

    def chunks(self) -> Iterator[bytes]:
        while chunk := self.stream.read(CHUNK_BYTES):
            yield chunk


class _Nameless(io.RawIOBase):
    def __init__(self, stream: IO[bytes]) -> None:
        self.readinto = stream.readinto  # type: ignore[attr-defined, method-assign]

    def readable(self) -> bool:
        return True


def decompressed(stream: IO[bytes]) -> IO[bytes]:
    """Given no name, xopen goes by the content. Browsers unpack a .gz file and keep its name."""
    buffered = io.BufferedReader(_Nameless(stream), CHUNK_BYTES)
    return buffered if _NOT_BZIP2.match(buffered.peek()) else xopen(buffered, "rb", threads=0)


def is_archive(name: str) -> bool:
    # macOS leaves a file of attributes named ._NAME beside each file.
    return name.lower().endswith((*_TAR_ENDINGS, ".zip")) and not name.startswith("._")


@dataclass(frozen=True)
class Walker:
    """Calls `visit` on each file whose name is `wanted`."""

    wanted: Callable[[str], bool]
    visit: Callable[[Member], None]

    def walk(self, source: Path) -> None:
        with _reading(str(source)):
            paths = [source]
            if source.is_dir():
                paths = sorted(files_under(source))
        for path in paths:
            if self._matters(path.name):
                with _reading(str(path)), path.open("rb") as stream:
                    self._enter(Member(path.name, str(path), path.stat().st_size, stream), 0)

    def _matters(self, name: str) -> bool:
        return self.wanted(name) or is_archive(name)

    def _enter(self, member: Member, depth: int) -> None:
        with _reading(member.location):
            if not is_archive(member.name):
                self.visit(member)
            elif depth == _MAX_NESTING or (depth and member.name.lower().endswith(".zip")):
                raise OrdrecError(f"{member.location} lies too deep. Unpack the outer archive.")
            elif member.name.lower().endswith(".zip"):
                for inner in _zip_members(member.stream, member.location, self._matters):
                    self._enter(inner, 1)
            else:
                self._enter_tar(member, depth)

    def _enter_tar(self, outer: Member, depth: int) -> None:
        # tarfile's own decompression of a stream checks neither the checksum nor the length.
        stream = decompressed(outer.stream)
        with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
            for entry in archive:
                name, location = PurePosixPath(entry.name).name, f"{outer.location}/{entry.name}"
                if entry.isfile() and self._matters(name):
                    inner = cast(IO[bytes], archive.extractfile(entry))
                    self._enter(Member(name, location, entry.size, inner), depth + 1)
        while stream.read(CHUNK_BYTES):  # gzip's checksum comes last
            pass


@contextmanager
def extracted(archive: Path, names: tuple[str, ...]) -> Iterator[Path]:
    """A temporary copy of the one file with any of these names in a zip file."""
    with scratch_folder() as folder:
        copies = []
        with _reading(str(archive)), archive.open("rb") as stream:
            for member in _zip_members(stream, str(archive), lambda found: found in names):
                copies.append(Path(folder, member.name))
                with copies[-1].open("wb") as copy:
                    shutil.copyfileobj(member.stream, copy)
        yield only_one(copies, archive, " or ".join(names))


def copy_only_file(archive: Path, copy: Path) -> str:
    """Unpack the one table of an archive, and return what messages call it."""
    locations: list[str] = []

    def visit(member: Member) -> None:
        locations.append(member.location)
        if len(locations) == 1:
            with copy.open("wb") as target:
                shutil.copyfileobj(member.stream, target)

    Walker(lambda name: not _BESIDE_TABLES.match(name), visit).walk(archive)
    if len(locations) != 1:
        names = "".join(f", {PurePosixPath(location).name}" for location in locations[:8])
        raise OrdrecError(
            f"{archive} holds {len(locations)} files{names}. Unpack it, and name the one table."
        )
    return locations[0]


def zipped_names(archive: Path) -> list[str]:
    with _reading(str(archive)), zipfile.ZipFile(archive) as packed:
        return [PurePosixPath(name).name for name in packed.namelist()]


def parquet_parts(folder: Path) -> list[Path]:
    """Without what Spark keeps beside them, under names that begin with _ or a dot."""
    if (folder / "_delta_log").exists():  # only its log tells which parts still count
        return []
    return sorted(
        path
        for path in folder.rglob("*.parquet")
        if path.is_file()
        and not any(re.match(r"\.|_[^=]*$", name) for name in path.relative_to(folder).parts)
    )


def only_one(found: list[Path], source: Path, name: str) -> Path:
    if len(found) != 1:
        raise OrdrecError(f"{source} should hold one {name}, but it holds {len(found)}.")
    return found[0]


def _zip_members(packed: IO[bytes], outer: str, wanted: Callable[[str], bool]) -> Iterator[Member]:
    with zipfile.ZipFile(packed) as archive:
        for entry in archive.infolist():
            name, location = PurePosixPath(entry.filename).name, f"{outer}/{entry.filename}"
            if entry.is_dir() or not wanted(name):
                continue
            try:
                stream = archive.open(entry)
            except RuntimeError as error:  # a password, or an unknown kind of compression
                raise OrdrecError(f"Cannot read {location}: {error}. Unpack it first.") from error
            with stream:
                yield Member(name, location, entry.file_size, stream)


@contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise OrdrecError(f"Cannot read {location}: {error.strerror}.") from error
    except (OrdrecError, MemoryError):
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise OrdrecError(
            f"Cannot read {location}: {error}. If it is cut off or damaged, download it again."
        ) from error
