"""Helpers for arrays with one entry per rating, which are too large to copy freely."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CHUNK = 1 << 22  # ratings per NumPy call, where a whole-array temporary would be too large


def chunks(length: int) -> list[slice]:
    return [slice(start, min(start + CHUNK, length)) for start in range(0, length, CHUNK)]


def row_numbers(length: int) -> Array:
    """0, 1, 2 and so on, in 32 bits if they fit."""
    return np.arange(length, dtype=np.uint32 if length < 2**32 else np.uint64)


def offsets_of(counts: Array) -> Array:
    """Where each group starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def pair_keys(first: Array, second: Array) -> Array:
    """One number for each pair, which sorts by `first` and then by `second`."""
    return np.asarray(first.astype(np.int64) << 32 | second)


def find_keys(keys: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each wanted key belongs among the sorted `keys`, and whether it is there."""
    places = np.searchsorted(keys, wanted)
    found = keys.take(places, mode="clip") == wanted if len(keys) else np.zeros(len(wanted), bool)
    return places, found


def count_values(values: Array, size: int) -> Array:
    """`np.bincount` in chunks: on a whole array it first copies every value to 64 bits."""
    counts = np.zeros(size, dtype=np.int64)
    for chunk in chunks(len(values)):
        counts += np.bincount(values[chunk], minlength=size)
    return counts
