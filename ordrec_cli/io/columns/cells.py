"""One column of a table, as texts or numbers. Files and frames share every rule from here on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ordrec_cli.data.arrays import Array, computed, gather, occurring
from ordrec_cli.io.formulas import unescaped
from ordrec_cli.io.sources.arrow import (
    Arrow,
    as_texts,
    cell_text,
    from_numpy,
    from_texts,
    is_numeric,
    to_numpy,
    whole,
)
from ordrec_cli.system.late import pa, pc

# Unicode's space separators
_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_NUMBER = r"^\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+−]?\d+)?\s*$"
_THOUSANDS = r"^-?[1-9]\d*,\d\d\d$"
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}  # in a second


@dataclass(frozen=True, eq=False)
class Coded:
    """A factorised column: row n holds texts[codes[n]]. An empty cell holds the empty text."""

    codes: Array  # int32
    texts: list[str]

    @classmethod
    def of(cls, codes: Array, texts: Sequence[str]) -> Self:
        """From texts that may be padded or repeated."""
        numbers: dict[str, int] = {}
        merged = [numbers.setdefault(trimmed(text), len(numbers)) for text in texts]
        return cls(renumbered(codes, np.array(merged, np.int32)), list(numbers))

    @classmethod
    def concatenate(cls, parts: Sequence["Coded"]) -> "Coded":
        """The parts' rows, numbered shortest text first and then by text, without unused texts.

        So whole numbers rise, whatever the rows' order or source.
        """
        joined = parts[0]
        for part in parts[1:]:
            codes = np.concatenate([joined.codes, part.codes + len(joined.texts)])
            joined = Coded.of(codes, joined.texts + part.texts)
        texts = joined.texts
        used = np.flatnonzero(occurring(joined.codes, len(texts))).tolist()
        used.sort(key=texts.__getitem__)
        used.sort(key=lambda code: len(texts[code]))
        numbers = np.arange(len(texts), dtype=np.int32)
        numbers[used] = np.arange(len(used))
        return Coded(renumbered(joined.codes, numbers), [texts[code] for code in used])

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.codes[rows], self.texts)

    def strings(self) -> list[str]:
        return [self.texts[code] for code in self.codes.tolist()]


def renumbered(codes: Array, numbers: Array) -> Array:
    """`numbers[codes]`, with no pass over the rows if no code changes."""
    if (numbers == np.arange(len(numbers))).all():
        same_width = codes.dtype == np.uint32
        return codes.view(np.int32) if same_width else codes.astype(np.int32, copy=False)
    return gather(numbers, codes)


def trimmed(text: str) -> str:
    return text.strip(_SPACES)


@dataclass(frozen=True, eq=False)
class Cells:
    """An Arrow column. Numbers and times keep their type; other rules see its distinct texts."""

    array: Arrow
    decimal_commas: bool = False  # these three are as in `Source`
    escaped: bool = False
    categoricals: bool = False

    def __len__(self) -> int:
        return len(self.array)

    @property
    def numeric(self) -> bool:
        return is_numeric(self.array.type)

    @property
    def repeats(self) -> bool:
        """Whether the source holds each distinct value only once."""
        return bool(pa.types.is_dictionary(self.array.type))

    @property
    def categorical(self) -> bool:
        """Whether the source says that these are not quantities."""
        return self.categoricals and self.repeats

    @property
    def levels(self) -> list[str] | None:
        """Their order, where the source knows it."""
        if not (self.categorical and self.array.type.ordered):
            return None
        return list(as_texts(whole(self.array).dictionary).to_pylist())

    @cached_property
    def coded(self) -> Coded:
        array = self.array
        if pa.types.is_integer(array.type) and not array.null_count:
            values = to_numpy(array)
            least = int(values.min(initial=0))
            size = int(values.max(initial=0)) + 1 - least
            if size < 2 * len(values):  # quicker than hashing
                values = values.astype(np.int64) - least if least else values
                seen = occurring(values, size)
                codes = renumbered(values, np.cumsum(seen, dtype=np.int32) - 1)
                return Coded(codes, [*map(str, (np.flatnonzero(seen) + least).tolist())])
        if not self.repeats:
            array = (array if self.numeric else as_texts(array)).dictionary_encode()
        array = whole(array)
        texts = as_texts(array.dictionary).to_pylist()
        codes = to_numpy(array.indices.cast(pa.int32()), gap=len(texts))
        texts += [""] if array.null_count else []
        return Coded.of(codes, unescaped(texts) if self.escaped else texts)

    @cached_property
    def distinct(self) -> "Cells":
        """A row for each of the coded texts."""
        return Cells(from_texts(self.coded.texts), self.decimal_commas)

    @cached_property
    def texts(self) -> Arrow:
        """Trimmed. Times and scores seldom repeat, so they are parsed without being coded."""
        return pc.utf8_trim(as_texts(self.array), _SPACES)

    def text(self, row: int) -> str:
        if pa.types.is_integer(self.array.type):  # Arrow's casts are slow to import
            return cell_text(self.array[int(row)].as_py())
        return trimmed(as_texts(self.array[int(row) :][:1])[0].as_py())

    def empty(self) -> Array:
        if pa.types.is_integer(self.array.type) and not self.array.null_count:
            return np.zeros(len(self), bool)
        if self.numeric:
            return to_numpy(self.array.is_null(nan_is_null=True))
        if not self.repeats:
            return np.asarray(to_numpy(pc.binary_length(self.texts)) == 0)
        texts = self.coded.texts
        return np.asarray(self.coded.codes == (texts.index("") if "" in texts else -1))

    def numbers(self) -> Array:
        """Each cell as a finite float64, or NaN."""
        if self.repeats:
            return gather(self.distinct.numbers(), self.coded.codes)
        found = to_numpy(self.array, np.nan) if self.numeric else self._parsed()
        numbers = computed(found.__getitem__, len(found), np.float64)
        if found.dtype.kind == "f":
            numbers[np.isinf(numbers)] = np.nan
        return numbers

    def _parsed(self) -> Array:
        with suppress(pa.ArrowInvalid):
            self.texts[:100].cast(pa.float64())  # a cast is slow to fail on many cells
            return to_numpy(self.texts.cast(pa.float64()))
        rows = to_numpy(pc.match_substring_regex(self.texts, _NUMBER))
        if not self.decimal_commas:  # 1,234 might be over a thousand
            rows = rows & ~to_numpy(pc.match_substring_regex(self.texts, _THOUSANDS))
        texts = pc.ascii_trim_whitespace(self.texts.filter(from_numpy(rows)))
        texts = pc.replace_substring(pc.replace_substring(texts, ",", "."), "−", "-")
        numbers = np.full(len(self), np.nan)
        numbers[rows] = to_numpy(texts.cast(pa.float64()))
        return numbers

    def instants(self) -> Array | None:
        """Each cell as seconds or NaN, if the source holds times (from 1970) or durations."""
        array = self.array
        if pa.types.is_date(array.type):
            array = array.cast(pa.timestamp("ms"))
        if not (pa.types.is_timestamp(array.type) or pa.types.is_duration(array.type)):
            return None
        return np.asarray(to_numpy(array.cast(pa.int64()), np.nan) / _TICKS[array.type.unit])
