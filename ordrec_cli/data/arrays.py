"""Helpers for arrays with one entry per rating, which are too large to copy freely."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ordrec_cli.system import machine

Array = NDArray[Any]

CHUNK = 1 << 22  # ratings per NumPy call, where a whole-array temporary would be too large
CACHED = 1 << 17  # ratings whose temporaries stay in the processor's cache


def chunks(length: int, size: int = CHUNK) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def in_threads(work: Callable[[slice], object], length: int) -> None:
    """Call `work` on slices that cover the length and fit the cache, in no set order."""
    if length <= CHUNK:
        for part in chunks(length, CACHED):
            work(part)
        return
    with ThreadPoolExecutor(machine.threads(None)) as pool:
        list(pool.map(work, chunks(length, CACHED)))


def computed(part_of: Callable[[slice], Array], length: int, dtype: DTypeLike) -> Array:
    """The array whose slices `part_of` gives, with no temporary of its length."""
    whole = np.empty(length, dtype)
    in_threads(lambda part: np.copyto(whole[part], part_of(part), "unsafe"), length)
    return whole


def gather(values: Array, rows: Array | slice) -> Array:
    """`values[rows]`. Many row numbers are shared among threads, since each waits for memory."""
    if isinstance(rows, slice) or len(rows) <= CACHED or rows.dtype == bool or rows.ndim > 1:
        return np.asarray(values[rows])
    return computed(lambda part: values.take(rows[part].astype(np.intp)), len(rows), values.dtype)


def occurring(values: Array, size: int) -> Array:
    """Whether each number below `size` is among the values."""
    seen = np.zeros(size, bool)

    def mark(part: slice) -> None:
        if size <= CHUNK and seen.all():
            return
        some = values[part].astype(np.intp)
        seen[some[~seen.take(some)]] = True  # threads that wrote every one would stall each other

    in_threads(mark, len(values))
    return seen


def sort_in_place(keys: Array) -> None:
    """Many keys are split at their median, so that two threads can sort a half each."""
    if len(keys) <= CHUNK or machine.threads(None) == 1:
        keys.sort()
        return
    keys.partition(middle := len(keys) // 2)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(np.ndarray.sort, (keys[:middle], keys[middle:])))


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
    positions = np.searchsorted(keys, wanted)
    found = (
        keys.take(positions, mode="clip") == wanted if len(keys) else np.zeros(len(wanted), bool)
    )
    return positions, found


def count_values(values: Array, size: int) -> Array:
    """`np.bincount` in chunks: on a whole array it first copies every value to 64 bits."""
    counts = np.zeros(size, dtype=np.int64)
    if values.dtype == np.uint8 and size <= 16 and len(values) > CACHED:  # comparing is quicker
        for part in chunks(len(values), CACHED):
            counts += [np.count_nonzero(values[part] == value) for value in range(size)]
        return counts
    step = max(CACHED, 4 * size)
    for start in range(0, len(values), step):
        counts += np.bincount(values[start : start + step], minlength=size)
    return counts


def einsum(subscripts: str, *operands: Array) -> Array:
    """NumPy's, which reads stray memory where it sums over an empty axis."""
    result = np.asarray(np.einsum(subscripts, *operands))  # noqa: TID251
    return result if all(one.size for one in operands) else np.zeros_like(result)
