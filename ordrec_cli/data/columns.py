"""What is known beside the ratings: times, context, and the attributes of users and items."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self, get_args

import numpy as np

from ordrec_cli.data.arrays import Array, gather
from ordrec_cli.data.ids import IdMap, abridged
from ordrec_cli.errors import logger

if TYPE_CHECKING:
    from scipy.sparse import csr_array

log = logger(__name__)

Part = Literal["time", "attributes", "context"]  # what data may hold beside the ratings
PARTS: tuple[Part, ...] = get_args(Part)
Kind = Literal["number", "category", "list", "label"]
MISSING = -1  # the code of an empty cell
LIST_SEPARATOR = "|"


def spelled_as(texts: Sequence[str], known: Collection[str]) -> list[str]:
    """Categories, or lists of them, as an earlier table spells them, by the rule for ids."""
    if not known:
        return list(texts)
    entries = IdMap(sorted({one for text in known for one in text.split(LIST_SEPARATOR)}))
    return [LIST_SEPARATOR.join(entries.spelled(text.split(LIST_SEPARATOR))) for text in texts]


@dataclass(frozen=True, eq=False)
class Column:
    """One column of attributes or context.

    Numbers are float64, with NaN for an empty cell. The other kinds hold int32 positions in
    `texts`. A list is one text, such as "Comedy|Drama". A label is shown and not learned from.
    """

    kind: Kind
    values: Array
    texts: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<Column of {len(self.values):,} cells ({self.kind})>"

    def take(self, rows: Array | slice) -> Self:
        return replace(self, values=gather(self.values, rows))

    def take_or_empty(self, rows: Array) -> Self:
        """`take`, where the row −1 gives an empty cell."""
        gap = np.array([np.nan if self.kind == "number" else MISSING], self.values.dtype)
        return replace(self, values=np.concatenate([self.values, gap])[rows])

    def present(self) -> Array:
        """Which cells are not empty."""
        if self.kind == "number":
            return ~np.isnan(self.values)
        return np.asarray(self.values != MISSING)

    def overlaid(self, new: "Column", name: str) -> "Column":
        """With the filled cells of `new`. This kind holds, as a few rows may look like another."""
        if not self.present().any():
            return new
        if self.kind == "number":
            numbers = new._as_numbers(name)
            return Column("number", np.where(np.isnan(numbers), self.values, numbers))
        new = new.as_texts()
        spelled = spelled_as(new.texts, () if self.kind == "label" else self.texts)
        texts = tuple(dict.fromkeys([*self.texts, *spelled]))
        codes = np.append(IdMap(texts).numbers(spelled), np.int32(MISSING))[new.values]
        kind = "list" if (self.kind, new.kind) == ("category", "list") else self.kind
        return Column(kind, np.where(codes == MISSING, self.values, codes).astype(np.int32), texts)

    def _as_numbers(self, name: str) -> Array:
        if self.kind == "number":
            return self.values
        numbers = np.full(len(self.texts) + 1, np.nan)  # the last is for MISSING
        for code, text in enumerate(self.texts):
            with suppress(ValueError):
                numbers[code] = float(text)
        numbers[np.isinf(numbers)] = np.nan
        for code in np.flatnonzero(np.isnan(numbers[:-1]))[:1]:
            log.warning(
                f"The model's column {name!r} holds numbers, so a cell such as "
                f"{self.texts[code][:40]!r} counts as empty."
            )
        return np.asarray(numbers[self.values])

    def as_texts(self) -> "Column":
        """Numbers as categories, spelled as a table would have them. Other kinds are unchanged."""
        if self.kind != "number":
            return self
        values, codes = np.unique(self.values, return_inverse=True)
        texts = tuple(repr(one).removesuffix(".0") for one in values[~np.isnan(values)].tolist())
        return Column("category", np.where(np.isnan(self.values), MISSING, codes), texts)

    def entries(self, text: str) -> list[str]:
        """The categories in one of its cells."""
        return text.split(LIST_SEPARATOR) if self.kind == "list" else [text]

    def indicators(self) -> "csr_array":
        """[cell, value], with a 1 for each value that a cell has. Letter case is ignored."""
        from scipy.sparse import csr_array  # slow to import

        column = self.as_texts()
        cells = [sorted(set(self.entries(text.casefold()))) for text in column.texts]
        entries = [one for cell in cells for one in cell]
        values = IdMap(sorted(set(entries)))
        offsets = np.cumsum([0, *map(len, cells), 0])  # the last row is for MISSING
        parts = np.ones(len(entries), np.float32), values.numbers(entries), offsets
        return csr_array(parts, shape=(len(cells) + 1, len(values)))[column.values]

    def with_only(self, categories: Collection[str]) -> Self:
        """Without any other category, even among its texts."""

        def kept(text: str) -> str:
            return LIST_SEPARATOR.join(one for one in self.entries(text) if one in categories)

        narrowed = [*map(kept, self.texts), ""]  # the last is for MISSING
        texts = tuple(dict.fromkeys(filter(None, narrowed)))
        return replace(self, values=IdMap(texts).numbers(narrowed)[self.values], texts=texts)

    def cells(self) -> Array:
        """The numbers, or else the texts as objects, with None for an empty cell."""
        if self.kind == "number":
            return self.values
        return np.asarray(np.array([*self.texts, None], dtype=object)[self.values])


@dataclass(frozen=True, eq=False)
class SideTable:
    """One row per id. It may lack ids that have ratings, and hold ids that have none."""

    ids: IdMap
    columns: Mapping[str, Column]

    def __repr__(self) -> str:
        kinds = [f"{name} ({column.kind})" for name, column in self.columns.items()]
        return f"<SideTable of {len(self.ids):,} ids: {abridged(kinds)}>"


@dataclass(frozen=True, eq=False)
class RatingColumns:
    """What belongs to single ratings, in arrays parallel to them."""

    # Seconds since 1970: float64 with NaN where unreadable, or uint32 if the source has only such
    times: Array | None = None
    context: Mapping[str, Column] = field(default_factory=dict)
    source_rows: Array | None = None  # each rating's place in the source, which a split depends on

    @property
    def arrays(self) -> list[Array]:
        """Those that are present, in a fixed order."""
        arrays = [self.times, *(c.values for c in self.context.values()), self.source_rows]
        return [array for array in arrays if array is not None]

    def take(self, rows: Array | slice) -> Self:
        return type(self)(
            None if self.times is None else gather(self.times, rows),
            {name: column.take(rows) for name, column in self.context.items()},
            None if self.source_rows is None else self.source_rows[rows],
        )

    def only(self, context: Collection[str] = ()) -> Self:
        """The times, and these columns of context."""
        return type(self)(self.times, {n: one for n, one in self.context.items() if n in context})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Parts of one data set, which have the same columns with the same texts."""

        def joined(arrays: list[Array | None]) -> Array | None:
            present = [array for array in arrays if array is not None]
            return np.concatenate(present) if len(present) == len(arrays) else None

        context = {
            name: replace(column, values=np.concatenate([p.context[name].values for p in parts]))
            for name, column in parts[0].context.items()
            if all(name in part.context for part in parts)
        }
        times = joined([part.times for part in parts])
        return cls(times, context, joined([part.source_rows for part in parts]))


NO_COLUMNS = RatingColumns()
