"""Gathering a text file's columns block by block, in little more memory than their codes take."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.io.sources.arrow import (
    TEXT,
    Arrow,
    as_texts,
    from_numpy,
    from_texts,
    is_numeric,
    to_numpy,
    whole,
)
from ordrec_cli.io.sources.source import Rows
from ordrec_cli.system.late import pa

CODED_AT_ONCE = 1 << 18  # cells, at the least


@dataclass(frozen=True, eq=False)
class TextBlock:
    columns: list[Arrow]  # those that were asked for
    lines: Sequence[int] | Array  # on which each row starts
    defects: Mapping[int, str] = field(default_factory=dict)  # by row in the block


def gathered(blocks: Iterable[TextBlock], positions: Sequence[int], unit: str = "line") -> Rows:
    builders = [_ColumnBuilder() for _ in positions]
    starts, lines, defects = [0], [], dict[int, str]()
    for block in blocks:
        for builder, column in zip(builders, block.columns, strict=True):
            builder.add(whole(column))
        defects |= {starts[-1] + row: words for row, words in block.defects.items()}
        starts.append(starts[-1] + len(block.lines))
        lines.append(block.lines)

    def locate(row: int) -> str:
        n = bisect_right(starts, row) - 1
        return f"{unit} {lines[n][row - starts[n]]}"

    return Rows({n: builders.pop(0).finish() for n in positions}, locate, defects)


class _ColumnBuilder:
    """Holds numbers for as long as nothing else has come, and then texts."""

    def __init__(self) -> None:
        # It grows in place, where joining parts would take the memory twice.
        self.content: bytearray | None = bytearray()
        self.kind: np.dtype[Any] = np.dtype(np.uint8)  # of the numbers in it
        self.dictionary, self.codes = from_texts([]), list[Array]()
        self.texts: list[Arrow] = []  # which come after the codes
        self.repeats = True  # dates and scores seldom do, and are then left as they are

    def add(self, cells: Arrow) -> None:
        if not len(cells):
            return
        if self.content is not None:
            found = _exact_numbers(cells)
            if found is not None and (not self.content or _alike(found.dtype, self.kind)):
                kind = np.promote_types(self.kind, found.dtype) if self.content else found.dtype
                if kind != self.kind:
                    self.content, self.kind = bytearray(self._numbers().astype(kind).data), kind
                self.content += found.astype(kind, copy=False).data
                return
            numbers, self.content = self._numbers(), None
            self.texts = [as_texts(from_numpy(numbers[part])) for part in chunks(len(numbers))]
        self.texts.append(as_texts(cells))
        # The dictionary is hashed again each time, so as many new cells must wait.
        if self.repeats and sum(map(len, self.texts)) > max(CODED_AT_ONCE, len(self.dictionary)):
            self._encode()

    def _numbers(self) -> Array:
        return np.frombuffer(self.content or b"", self.kind)

    def _encode(self) -> None:
        coded = pa.chunked_array([self.dictionary, *self.texts], TEXT).dictionary_encode()
        dictionary = coded.chunk(0).dictionary
        self.repeats = bool(self.codes) or len(dictionary) < 0.98 * len(coded)
        if self.repeats:
            codes = np.concatenate([to_numpy(chunk.indices) for chunk in coded.chunks])
            self.codes.append(narrowed(codes[len(self.dictionary) :]))
            self.dictionary, self.texts = dictionary, []

    def finish(self) -> Arrow:
        if self.content:
            return from_numpy(self._numbers())
        if not self.codes:
            return pa.chunked_array(self.texts, TEXT)
        self._encode()
        codes = from_numpy(np.concatenate(self.codes))
        return pa.DictionaryArray.from_arrays(codes, self.dictionary, safe=False)


def _exact_numbers(cells: Arrow) -> Array | None:
    """Ids are text, so it counts only if numbers spell it: 7 does, but not 007, +7 or 7.0."""
    if cells.null_count:
        return None
    if is_numeric(cells.type):
        return to_numpy(cells)
    if cells.type != TEXT:
        return None
    offsets = np.frombuffer(cells.buffers()[1], np.int64, len(cells) + 1, 8 * cells.offset)
    try:
        cells[:1].cast(pa.int64())  # a cast is slow to fail on many cells
        numbers = to_numpy(cells.cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    odd = np.frombuffer(cells.buffers()[2], np.uint8)[offsets[:-1]] <= ord("0")
    rows = np.flatnonzero(odd)
    return None if (offsets[rows + 1] - offsets[rows] > 1).any() else narrowed(numbers)


def _alike(first: np.dtype[Any], second: np.dtype[Any]) -> bool:
    return (first.kind == "f") == (second.kind == "f")


def narrowed(numbers: Array) -> Array:
    """Never to uint64, which NumPy joins with signed numbers as floats."""
    least, largest = int(numbers.min(initial=0)), int(numbers.max(initial=0))
    widest = min(least, -1 - largest) if least else largest
    return numbers.astype(np.min_scalar_type(widest)) if largest < 2**32 else numbers
