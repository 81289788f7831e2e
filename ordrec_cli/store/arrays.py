"""Arrays and texts in HDF5. Each is written with a checksum, and checked as it is read."""

import json
import math
from collections.abc import Sequence

import h5py
import numpy as np

from ordrec_cli.data.arrays import CHUNK, Array

_CHUNK_BYTES = 1 << 20  # HDF5 keeps a checksum for each chunk
_FREE_PADDING = 1 << 16  # bytes, in an array of texts


class DamagedError(ValueError):
    """The file contradicts itself. `hdf5.reading` adds the file's name."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise DamagedError(problem)


def write_array(group: h5py.Group, name: str, array: Array) -> None:
    checked = {"chunks": _chunk_shape(array), "fletcher32": True} if array.size else {}
    if array.flags.c_contiguous:
        group.create_dataset(name, data=array, **checked)
        return
    node = group.create_dataset(name, array.shape, array.dtype, **checked)
    for part in _slices(array):
        node[part] = array[part]


def _chunk_shape(array: Array) -> tuple[int, ...]:
    """Whole rows where they fit, shared out evenly, since a part-filled chunk takes full room."""
    shape, room = [], max(_CHUNK_BYTES // array.itemsize, 1)
    for length in reversed(array.shape):
        shape.append(math.ceil(length / math.ceil(length / room)))
        room = max(room // length, 1)
    return tuple(reversed(shape))


def _slices(array: Array) -> list[slice]:
    """Parameters are views of padded rows, which h5py would copy whole."""
    rows = max(1, CHUNK * len(array) // max(array.size, 1))
    return [slice(start, start + rows) for start in range(0, len(array) if array.size else 0, rows)]


def read_array(
    group: h5py.Group, name: str, dtype: type | tuple[type, ...], length: int | None = None
) -> Array:
    """A one-dimensional array of exactly this type, or one of these, and of any given length."""
    node, types = group[name], dtype if isinstance(dtype, tuple) else (dtype,)
    require(node.dtype in types and node.ndim == 1, f"{node.name} has the wrong type or shape")
    require(length in (None, len(node)), f"{node.name} has the wrong length")
    return np.asarray(node[()])


def write_arrays(group: h5py.Group, arrays: dict[str, Array]) -> None:
    for name, array in arrays.items():
        write_array(group, name, array)


def read_arrays(group: h5py.Group, arrays: dict[str, Array], limit: float = np.inf) -> None:
    """Fill the arrays from the group, which must match their names, types and shapes."""
    odd = sorted(set(group) ^ set(arrays))
    require(not odd, f"{group.name} should not have, or lacks, {', '.join(odd[:5])}")
    for name, array in arrays.items():
        node = group[name]
        require(
            node.shape == array.shape and node.dtype == array.dtype,
            f"{node.name} has the wrong type or shape",
        )
        for part in _slices(array):
            array[part] = values = node[part]
            bounded = array.dtype.kind == "i" or float(np.abs(values).max()) < limit  # or a key
            require(bounded, f"{node.name} is out of range")


def json_bytes(value: object) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def write_texts(group: h5py.Group, name: str, texts: Sequence[str]) -> None:
    """As strings of one width, since HDF5 keeps those of varying width without a checksum.

    Where that would lose a character or be mostly padding, they become the bytes of a JSON list.
    """
    encoded = [text.encode(errors="replace") for text in texts]
    width, whole = max(map(len, encoded), default=0) or 1, b"".join(encoded)
    faithful = b"\0" not in whole and whole.decode() == "".join(texts)
    if faithful and width * len(texts) <= 3 * len(whole) + _FREE_PADDING:
        write_array(group, name, np.array(encoded, h5py.string_dtype(length=width)))
    else:
        write_array(group, name, json_bytes(list(texts)))


def read_texts(group: h5py.Group, name: str, *, distinct: bool = True) -> list[str]:
    node = group[name]
    require(node.ndim == 1, f"{node.name} has the wrong shape")
    if node.dtype == np.uint8:
        texts = json.loads(node[()].tobytes())
        require(
            isinstance(texts, list) and all(isinstance(text, str) for text in texts),
            f"{node.name} is not a list of texts",
        )
    else:
        texts = node.asstr()[()].tolist()
    require(not distinct or len(set(texts)) == len(texts), f"{node.name} holds a name twice")
    return list(texts)
