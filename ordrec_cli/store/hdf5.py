"""What data and model files share: a kind, a format version, and reading that trusts nothing."""

import io
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5o, h5z

from ordrec_cli import __version__
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError, refuse_url
from ordrec_cli.store.arrays import (
    DamagedError,
    json_bytes,
    read_array,
    read_texts,
    require,
    write_array,
    write_texts,
)
from ordrec_cli.store.upgrade.metadata import (
    kind_of_format_1,
    metadata_of_format_1,
    metadata_of_format_2,
)
from ordrec_cli.system.files import Version, replacing
from ordrec_cli.system.locks import locked

FORMAT_VERSION = 3
_HDF5_LAYOUT = ("v110", "v110")  # the oldest with checksums on all headers and chunk indexes
_LARGE_WRITE = 1 << 19
_SIGNS_OF_DAMAGE = (
    OSError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    RuntimeError,
    ArithmeticError,
    SystemError,  # from h5py, on a broken link
)


@dataclass(frozen=True)
class StoredFile:
    """An open file, in the shape of the newest format whichever `version` it has."""

    root: h5py.File
    kind: str
    version: int
    metadata: Mapping[str, str | bytes]  # JSON

    def __getitem__(self, name: str) -> Any:
        return self.root[name]


def is_hdf5(path: Path) -> bool:
    return bool(h5py.is_hdf5(path))


def looks_like(path: Path) -> bool:
    """Whether a source is meant as a data file, though it may be damaged."""
    return path.suffix.lower() in (".h5", ".hdf5") or (path.is_file() and is_hdf5(path))


def holds(kind: str, path: Path) -> bool:
    """Whether this is a sound file of that kind."""
    try:
        with reading(path, kind):
            return True
    except OrdrecError:
        return False


class _PatientFile(io.FileIO):
    """Raises a failure to write only as it closes, since some versions of HDF5 crash on one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
            if len(data) >= _LARGE_WRITE and hasattr(os, "posix_fadvise"):
                # Linux then starts on the disk now, and leaves little for the final fsync.
                os.posix_fadvise(
                    self.fileno(), self.tell() - len(data), len(data), os.POSIX_FADV_DONTNEED
                )
        except OSError as error:
            self.failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def __exit__(self, *details: Any) -> None:
        self.close()
        if self.failure:
            raise self.failure


@contextmanager
def writing(path: Path, kind: str, source: Version | None = None) -> Iterator[h5py.File]:
    # Through a Python file, since HDF5's own driver meets a full disk where it cannot raise.
    with (
        # Checkpoints of one name are alike, and a worker may be ended while it holds a lock.
        nullcontext() if kind == "checkpoint" else locked(path),
        replacing(path, source) as temporary,
        _PatientFile(temporary, "w+") as stream,
        # Without a chunk cache, likewise, nothing waits to be written until an array is closed.
        h5py.File(stream, "w", libver=_HDF5_LAYOUT, rdcc_nbytes=0) as file,
    ):
        file.attrs["format_version"] = FORMAT_VERSION
        file.create_group("metadata")
        file.attrs["holds"] = np.bytes_(kind)
        file.attrs["written_by"] = np.bytes_(f"ordrec {__version__}")
        yield file


@contextmanager
def reading(path: Path, *kinds: str) -> Iterator[StoredFile]:
    """Open a file of one of the kinds. Whatever is wrong with it becomes one message."""
    wanted = " or ".join(kinds)
    if not path.is_file():
        refuse_url(str(path))
        raise OrdrecError(f"There is no {wanted} file at {path}.")
    if not is_hdf5(path):
        raise OrdrecError(f"{path} is not an ordrec {wanted} file: it is not HDF5.")
    try:
        # Through a Python file, which takes no lock and shares nothing with the caller's own h5py.
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            kind, version = _read_header(path, file)
            if kind not in kinds:
                raise OrdrecError(f"{path} is a {kind} file, not a {wanted} file.")
            _check_self_contained(file)
            metadata = metadata_of_format_1(file) if version == 1 else _read_metadata(file)
            metadata = metadata_of_format_2(file, metadata) if version <= 2 else metadata
            yield StoredFile(file, kind, version, metadata)
    except OrdrecError:  # a ValueError that already names its cause
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise OrdrecError(f"{path} is damaged or incomplete ({error}). Make it again.") from error


def _read_header(path: Path, file: h5py.File) -> tuple[str, int]:
    """The kind and the format version."""
    # Not `in` or `get`, which would take a header that fails its checksum for a foreign file.
    kind = file.attrs["holds"].decode() if "holds" in list(file.attrs) else kind_of_format_1(file)
    if not kind:
        raise OrdrecError(f"{path} is an HDF5 file that ordrec did not write.")
    version = int(file.attrs["format_version"])
    require(version >= 1, "its format version is invalid")
    if version > FORMAT_VERSION:
        raise OrdrecError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade ordrec."
        )
    return kind, version


def _read_metadata(file: h5py.File) -> dict[str, str | bytes]:
    group = file["metadata"]
    return {name: read_array(group, name, np.uint8).tobytes() for name in group}


def _check_self_contained(file: h5py.File) -> None:
    """Refuse HDF5's ways of reaching other files or plug-ins, and arrays larger than the file."""
    links: dict[str, object] = {}
    file.visititems_links(links.__setitem__)
    for name, link in links.items():
        require(isinstance(link, h5py.HardLink), f"{name} is a link")
        node = h5o.open(file.id, name.encode())  # a third of the time of h5py's usual objects
        if isinstance(node, h5d.DatasetID):
            storage = node.get_create_plist()
            elsewhere = storage.get_layout() == h5d.VIRTUAL or storage.get_external_count()
            require(not elsewhere, f"{name} is kept in another file")
            filters = [storage.get_filter(place)[0] for place in range(storage.get_nfilters())]
            require(filters in ([], [h5z.FILTER_FLETCHER32]), f"{name} needs a filter")
            size = math.prod(node.shape or ()) * node.dtype.itemsize
            require(size <= file.id.get_filesize(), f"{name} is larger than the file")


def write_json(file: h5py.File, name: str, value: object) -> None:
    """As an array, since HDF5 keeps a long attribute without a checksum."""
    write_array(file["metadata"], name, json_bytes(value))


def read_json(file: StoredFile, name: str) -> Any:
    return json.loads(file.metadata[name])


def write_vocabulary(file: h5py.File, users: IdMap, items: IdMap, scale: Scale) -> None:
    """Write what turns numbers back into the user's own ids and levels."""
    texts = {"users": users.ids, "items": items.ids, "scale/labels": scale.labels}
    for name, values in texts.items():
        write_texts(file, name, values)
    if scale.values is not None:
        write_array(file, "scale/values", np.array(scale.values, dtype=np.float64))


def read_vocabulary(file: StoredFile) -> tuple[IdMap, IdMap, Scale]:
    labels = tuple(read_texts(file.root, "scale/labels"))
    values = None
    if "values" in file["scale"]:
        values = tuple(read_array(file.root, "scale/values", np.float64, len(labels)).tolist())
    try:
        scale = Scale(labels, values)
    except OrdrecError as error:
        raise DamagedError("its scale is invalid") from error
    users, items = (IdMap(read_texts(file.root, name)) for name in ("users", "items"))
    return users, items, scale


def read_pairs(
    group: h5py.Group, user_count: int, item_count: int, rising: bool = True
) -> tuple[Array, Array]:
    """Offsets and item numbers, checked in full because the kernels index with them unchecked."""
    offsets = read_array(group, "offsets", np.int64, user_count + 1)
    items = read_array(group, "items", np.int32)
    require(
        offsets[0] == 0 and offsets[-1] == len(items) and (offsets[1:] >= offsets[:-1]).all(),
        f"{group.name}/offsets is out of order",
    )
    require(
        not len(items) or (items.min() >= 0 and items.max() < item_count),
        f"{group.name}/items is out of range",
    )
    rises = items[1:] > items[:-1]
    rises[offsets[(offsets > 0) & (offsets < len(items))] - 1] = True  # where a new user starts
    require(not rising or rises.all(), f"{group.name}/items is out of order")
    return offsets, items
