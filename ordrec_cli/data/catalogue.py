"""A model's items as users know them: by id, by title and by attribute."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import LIST_SEPARATOR, MISSING, Column, SideTable, spelled_as
from ordrec_cli.data.ids import IdMap
from ordrec_cli.errors import OrdrecError, logger, option

log = logger(__name__)

MOST_NAMED = 25  # values in a message


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """The items that can be listed. Every array over them, here and in lists, follows `ids`."""

    ids: IdMap
    table: SideTable | None

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The table's columns, with an empty cell for an item that it lacks."""
        if self.table is None:
            return {}
        rows = self.table.ids.numbers(self.ids.ids)
        return {name: column.take_or_empty(rows) for name, column in self.table.columns.items()}

    @cached_property
    def titles(self) -> Array | None:
        """The first column of labels, with the empty text for a gap."""
        label = next((one for one in self.columns.values() if one.kind == "label"), None)
        return None if label is None else np.array([*label.texts, ""], object)[label.values]

    def names(self, items: Array) -> Array:
        """Titles where they are known, and otherwise ids."""
        ids = self.ids.array[items]
        titles = ids if self.titles is None else self.titles[items]
        return np.where(titles == "", ids, titles)

    def matching(self, name: str, values: Sequence[str]) -> Array:
        """Whether each item has one of these values in the named column. Some item must."""
        column = self._column(name)
        hits = {value: _has_value(column, value) for value in values}
        if lacking := [value for value in hits if not hits[value].any()]:
            note = f"No item has {lacking[0]!r} in {name!r}. {_held(column, lacking[0])}"
            if len(lacking) == len(hits):
                raise OrdrecError(note)
            log.warning(note)
        return np.asarray(sum(hits.values(), np.zeros(len(self.ids), bool)))

    def _column(self, name: str) -> Column:
        if not self.columns:
            raise OrdrecError(
                f"{option('where')} needs the items' attributes, and this model has none. Give a "
                f"table of them with {option('items')}."
            )
        alike = [one for one in self.columns if one.casefold() == name.casefold()]
        if not alike:
            raise OrdrecError(f"The items have no column {name!r}, only {_named([*self.columns])}.")
        return self.columns[name if name in alike else alike[0]]


def _has_value(column: Column, value: str) -> Array:
    if column.kind == "number":
        try:
            return np.asarray(column.values == float(value))
        except ValueError:
            return np.zeros(len(column.values), bool)
    wanted = spelled_as([value], column.texts)[0].casefold()
    hits = [wanted in _members(column, text.casefold()) for text in column.texts]
    return np.asarray(np.array([*hits, False])[column.values])


def _members(column: Column, text: str) -> list[str]:
    return text.split(LIST_SEPARATOR) if column.kind == "list" else [text]


def _held(column: Column, value: str) -> str:
    """A sentence on the values that items do have, or on those nearest to `value`."""
    if column.kind == "number":
        numbers = np.unique(column.values[~np.isnan(column.values)])
        if len(numbers) > MOST_NAMED:
            return f"Its numbers run from {numbers[0]:.12g} to {numbers[-1]:.12g}."
        held = [f"{number:.12g}" for number in numbers]
    else:
        codes = np.unique(column.values[column.values != MISSING])
        held = sorted({one for code in codes for one in _members(column, column.texts[code])})
    if len(held) > MOST_NAMED and (near := get_close_matches(value, held)):
        return f"The nearest of its {len(held):,} values are {_named(near)}."
    return f"Its values are {_named(held)}." if held else "The column is empty."


def _named(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - MOST_NAMED:,} more" if len(texts) > MOST_NAMED else ""
    return ", ".join(repr(text[:60]) for text in texts[:MOST_NAMED]) + more
