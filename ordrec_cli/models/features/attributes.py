"""Turning a column of attributes or context into categories that a model can learn from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from ordrec_cli.data.arrays import Array, count_values, offsets_of
from ordrec_cli.data.columns import LIST_SEPARATOR, MISSING, Column, SideTable
from ordrec_cli.data.ids import UNKNOWN, IdMap

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FEW_NUMBERS = 32  # up to this many distinct numbers, each is a category: they may well be codes
BINS = 20  # of about equal size, for more numbers than that
_YEAR = re.compile(r"[(\[](\d{4})(?:\s*[-–]\s*\d*)?[)\]]\s*$")


@dataclass(frozen=True)
class Attribute:
    """How one column is encoded. A "year" is the one in brackets at the end of a title.

    Numbers fall into the bins between `edges`, with one more category for an empty cell. Other
    kinds have the categories `texts`, and a cell that is empty or never seen is in none.
    """

    name: str
    kind: Literal["category", "list", "number", "year"]
    texts: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()

    @classmethod
    def of(cls, name: str, column: Column, rated: Array | slice = slice(None)) -> Self | None:
        """None if the `rated` rows, which are those that can teach anything, do not differ.

        A category in only one row is dropped, since it could only repeat what that row's id says.
        """
        if column.kind == "number" or _holds_titles(column):
            kind: Literal["number", "year"] = "number" if column.kind == "number" else "year"
            numbers = _numbers(column, kind)[rated]
            present = numbers[np.isfinite(numbers)]
            values, repeats = np.unique(present, return_counts=True)
            if len(values) + (len(present) < len(numbers)) < 2:
                return None
            if len(values) > FEW_NUMBERS:
                # A common value, such as 0, must not use up the bins of the others.
                ranks = np.cumsum(np.minimum(repeats, len(present) // BINS))
                positions = np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], BINS))
                values = values[np.unique(positions)]
            edges = tuple((values[:-1] / 2 + values[1:] / 2).tolist())
            return cls(name, kind, edges=edges)
        assert column.kind != "label"
        entries = [_entries(text, column.kind) for text in column.texts]
        whole = cls(name, column.kind, tuple(dict.fromkeys(one for row in entries for one in row)))
        matrix = whole.encode(column)
        counts = [count_values(rows.indices, whole.width) for rows in (matrix, matrix[rated])]
        useful = (counts[0] > 1) & (counts[1] > 0) & (counts[1] < len(column.values[rated]))
        texts = tuple(text for text, kept in zip(whole.texts, useful, strict=True) if kept)
        return cls(name, column.kind, texts) if texts else None

    @property
    def width(self) -> int:
        return len(self.edges) + 2 if self.kind in ("number", "year") else len(self.texts)

    @property
    def title(self) -> str:
        return f"year in {self.name}" if self.kind == "year" else self.name

    def codes(self, column: Column) -> Array:
        """Each row's category, or MISSING. A list counts as its whole text."""
        if self.kind in ("number", "year"):
            numbers = _numbers(column, self.kind)
            return np.where(np.isnan(numbers), self.width - 1, np.searchsorted(self.edges, numbers))
        column = column.as_texts()  # a later table may have another kind
        codes = np.append(IdMap(self.texts).numbers(column.texts), MISSING)
        return np.asarray(codes[column.values])

    def encode(self, column: Column) -> "csr_array":
        """[row, category]: n^(-1/2) in each of a row's n categories."""
        from scipy.sparse import csr_array  # slow to import, and most models have no attributes

        if self.kind == "list":
            column, known = column.as_texts(), IdMap(self.texts)
            rows = column.values
            found = [known.numbers(_entries(text, "list")) for text in [*column.texts, ""]]
            lists = [np.sort(codes[codes != UNKNOWN]) for codes in found]
            counts, codes = np.array([*map(len, lists)]), np.concatenate(lists)
        else:
            rows = self.codes(column)
            counts, codes = np.append(np.ones(self.width, int), 0), np.arange(self.width)
        weights = np.repeat(np.maximum(counts, 1) ** -0.5, counts).astype(np.float32)
        return csr_array((weights, codes, offsets_of(counts)), (len(counts), self.width))[rows]


def attributes_of(table: SideTable | None, ids: IdMap, counts: Array) -> tuple[Attribute, ...]:
    """The columns that can teach something, given how many ratings each id has."""
    if table is None:
        return ()
    rows = table.ids.numbers(ids.array[counts > 0])
    rows = rows[rows != UNKNOWN]
    # A column of years says more exactly what the titles' years would.
    has_years = any(name.strip().casefold() == "year" for name in table.columns)
    found = (
        Attribute.of(name, column, rows)
        for name, column in table.columns.items()
        if not (has_years and _holds_titles(column))
    )
    return tuple(filter(None, found))


@dataclass(frozen=True, eq=False)
class Encoded:
    """The attributes of some users or items."""

    count: int
    matrices: tuple["csr_array", ...] = ()  # [id, category], for each attribute


def encode(attributes: Sequence[Attribute], table: SideTable | None, ids: Sequence[str]) -> Encoded:
    """An id that the table lacks is in no category. A column that it lacks is empty."""
    if not attributes:
        return Encoded(len(ids))
    if table is None or not len(table.ids):
        table = SideTable(IdMap([""]), {})  # UNKNOWN must index some row
    rows = table.ids.numbers(ids)
    matrices = []
    for attribute in attributes:
        column = table.columns.get(attribute.name)
        column = column.take(rows) if column else Column("category", np.full(len(ids), MISSING))
        matrix = attribute.encode(column)
        matrix.data *= np.repeat(rows != UNKNOWN, np.diff(matrix.indptr))
        matrix.eliminate_zeros()
        matrices.append(matrix)
    return Encoded(len(ids), tuple(matrices))


def _holds_titles(column: Column) -> bool:
    """A label, or a column by any other name whose texts mostly end with a year in brackets."""
    dated = sum(_YEAR.search(text) is not None for text in column.texts)
    return column.kind == "label" or 2 * dated > len(column.texts)


def _entries(text: str, kind: str) -> list[str]:
    return list(filter(None, text.split(LIST_SEPARATOR))) if kind == "list" else [text]


def _numbers(column: Column, kind: str) -> Array:
    if column.kind == "number":
        return column.values if kind == "number" else np.full(len(column.values), np.nan)

    def number(text: str) -> float:
        if kind == "year":
            return float(found[1]) if (found := _YEAR.search(text)) else np.nan
        try:
            return float(text)
        except ValueError:
            return np.nan

    return np.asarray(np.array([*map(number, column.texts), np.nan])[column.values])
