"""What data and model files share: a kind, a format version, and reading that trusts nothing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ordrec_cli import __version__
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError
from ordrec_cli.system.files import replacing

FORMAT_VERSION = 1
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


class DamagedError(ValueError):
    """The file contradicts itself. `reading` adds the file's name."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise DamagedError(problem)


def is_hdf5(path: Path) -> bool:
    return bool(h5py.is_hdf5(path))


def looks_like(path: Path) -> bool:
    """Whether a source is meant as a data file, though it may be damaged."""
    return path.suffix.lower() in (".h5", ".hdf5") or (path.is_file() and is_hdf5(path))


@contextmanager
def writing(path: Path, kind: str) -> Iterator[h5py.File]:
    # Through a Python file, since HDF5's own driver meets a full disk where it cannot raise.
    with (
        replacing(path) as temporary,
        temporary.open("w+b") as stream,
        h5py.File(stream, "w") as file,
    ):
        file.attrs["kind"] = f"ordrec {kind}"
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["written_by"] = f"ordrec {__version__}"
        yield file


@contextmanager
def reading(path: Path, *kinds: str) -> Iterator[h5py.File]:
    """Open a file of one of the kinds. Whatever is wrong with it becomes one message."""
    wanted = " or ".join(kinds)
    if not path.is_file():
        raise OrdrecError(f"There is no {wanted} file at {path}.")
    if not is_hdf5(path):
        raise OrdrecError(f"{path} is not an ordrec {wanted} file: it is not HDF5.")
    try:
        # Files are never changed in place, so readers need no lock.
        with h5py.File(path, "r", locking=False) as file:
            _check_header(path, file, kinds)
            _check_self_contained(file)
            yield file
    except _SIGNS_OF_DAMAGE as error:
        raise OrdrecError(f"{path} is damaged or incomplete ({error}). Make it again.") from error


def kind_of(file: h5py.File) -> str:
    return str(file.attrs.get("kind", "")).removeprefix("ordrec ")


def _check_header(path: Path, file: h5py.File, kinds: tuple[str, ...]) -> None:
    if not str(file.attrs.get("kind", "")).startswith("ordrec "):
        raise OrdrecError(f"{path} is an HDF5 file that ordrec did not write.")
    if kind_of(file) not in kinds:
        raise OrdrecError(f"{path} is a {kind_of(file)} file, not a {' or '.join(kinds)} file.")
    version = int(file.attrs["format_version"])
    require(version >= 1, "its format version is invalid")
    if version > FORMAT_VERSION:
        raise OrdrecError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade ordrec."
        )


def _check_self_contained(file: h5py.File) -> None:
    """Refuse HDF5's ways of reaching other files or plug-ins, and arrays larger than the file."""
    links: dict[str, object] = {}
    file.visititems_links(links.__setitem__)
    for name, link in links.items():
        require(isinstance(link, h5py.HardLink), f"{name} is a link")
        node = file[name]
        if isinstance(node, h5py.Dataset):
            require(not node.is_virtual and not node.external, f"{name} is kept in another file")
            require(not node.id.get_create_plist().get_nfilters(), f"{name} needs a filter")
            require(node.nbytes <= file.id.get_filesize(), f"{name} is larger than the file")


def read_array(group: h5py.Group, name: str, dtype: type, length: int | None = None) -> Array:
    """A one-dimensional array of exactly this type and, if given, this length."""
    node = group[name]
    require(node.dtype == dtype and node.ndim == 1, f"{node.name} has the wrong type or shape")
    require(length in (None, len(node)), f"{node.name} has the wrong length")
    return np.asarray(node[()])


def write_json(file: h5py.File, name: str, value: object) -> None:
    file.attrs[name] = json.dumps(value)


def read_json(file: h5py.File, name: str) -> Any:
    return json.loads(file.attrs[name])


def write_vocabulary(file: h5py.File, users: IdMap, items: IdMap, scale: Scale) -> None:
    """Write what turns numbers back into the user's own ids and levels."""
    texts = {"users": users.ids, "items": items.ids, "scale/labels": scale.labels}
    for name, values in texts.items():
        file.create_dataset(name, data=np.array(values, dtype=object), dtype=h5py.string_dtype())
    if scale.values is not None:
        file["scale/values"] = np.array(scale.values, dtype=np.float64)


def read_vocabulary(file: h5py.File) -> tuple[IdMap, IdMap, Scale]:
    labels = tuple(_read_distinct_texts(file, "scale/labels"))
    values = None
    if "values" in file["scale"]:
        values = tuple(read_array(file, "scale/values", np.float64, len(labels)).tolist())
    try:
        scale = Scale(labels, values)
    except OrdrecError as error:
        raise DamagedError("its scale is invalid") from error
    users, items = (IdMap(_read_distinct_texts(file, name)) for name in ("users", "items"))
    return users, items, scale


def _read_distinct_texts(file: h5py.File, name: str) -> list[str]:
    require(file[name].ndim == 1, f"{name} has the wrong shape")
    texts: list[str] = file[name].asstr()[()].tolist()
    require(len(set(texts)) == len(texts), f"{name} holds a name twice")
    return texts


def read_pairs(group: h5py.Group, user_count: int, item_count: int) -> tuple[Array, Array]:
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
    rising = items[1:] > items[:-1]
    rising[offsets[(offsets > 0) & (offsets < len(items))] - 1] = True  # where a new user starts
    require(rising.all(), f"{group.name}/items is out of order")
    return offsets, items
