"""Conditions on a column of attributes, such as genres=Comedy or price<20."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import MISSING, Column, spelled_as
from ordrec_cli.errors import OrdrecError, logger

log = logger(__name__)

RANGES = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
MOST_NAMED = 25  # values in a message
SHORTEST_MISSPELLED = 5  # shorter values, such as XL and XXL, are often one letter apart


@dataclass(frozen=True)
class Condition:
    """= asks for any of the values, and != for none. An empty cell meets only !=."""

    name: str  # of the column
    operator: str
    values: tuple[str, ...]

    def met_by(self, column: Column) -> Array:
        """Whether each cell meets it. Perhaps none does, as stock runs out."""
        if not column.present().any():
            return np.full(len(column.values), self.operator == "!=")
        if self.operator in RANGES:
            return self._in_range(column)
        hits = self._has_number(column) if column.kind == "number" else self._has_text(column)
        return hits if self.operator == "=" else ~hits

    def _in_range(self, column: Column) -> Array:
        if column.kind != "number":
            raise OrdrecError(
                f"{self.operator} compares numbers, but {self.name!r} holds text. "
                f"{_held(column, '')}"
            )
        if len(self.values) != 1 or math.isnan(bound := _number(self.values[0])):
            raise OrdrecError(
                f"{self.name}{self.operator} takes one number, such as 19.5, not "
                f"{named(self.values)}."
            )
        return np.asarray(RANGES[self.operator](column.values, bound))

    def _has_number(self, column: Column) -> Array:
        numbers = {value: _number(value) for value in self.values}
        if wrong := [value for value in numbers if math.isnan(numbers[value])]:
            hint = f" A range is written as {self.name + '<20'!r}."
            self._object(column, wrong[0], refuse=len(wrong) == len(numbers), hint=hint)
        return np.isin(column.values, [*numbers.values()])

    def _has_text(self, column: Column) -> Array:
        entries = [column.entries(text.casefold()) for text in column.texts]
        wanted = dict(
            zip(map(str.casefold, spelled_as(self.values, column.texts)), self.values, strict=True)
        )
        known = {one for cell in entries for one in cell}
        if unknown := [one for one in wanted if one not in known]:
            refuse = len(unknown) == len(wanted) and _is_misspelled(unknown[0], known)
            self._object(column, wanted[unknown[0]], refuse)
        hits = [not wanted.keys().isdisjoint(cell) for cell in entries]
        return np.asarray(np.array([*hits, False])[column.values])

    def _object(self, column: Column, value: str, refuse: bool, hint: str = "") -> None:
        note = f"No item has {value[:60]!r} in {self.name!r}. {_held(column, value)}{hint}"
        if refuse:
            raise OrdrecError(note)
        log.warning(note)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _is_misspelled(value: str, known: Collection[str]) -> bool:
    """Whether one slip would make it a known value. Other digits make another value, not a slip."""

    def shortened(text: str) -> set[str]:
        return {text[:n] + text[n + 1 :] for n in range(len(text) + 1)}

    if len(value) > 60:
        return False
    variants, letters = shortened(value), re.sub(r"\d", "", value)
    return any(
        abs(len(one) - len(value)) <= 1
        and max(len(one), len(value)) >= SHORTEST_MISSPELLED
        and not variants.isdisjoint(shortened(one))
        and re.sub(r"\d", "", one) != letters
        for one in known
    )


def _held(column: Column, value: str) -> str:
    """A sentence on the values that items do have, or on those nearest to `value`."""
    if column.kind == "number":
        numbers = np.unique(column.values[~np.isnan(column.values)])
        if len(numbers) > MOST_NAMED:
            return f"Its numbers run from {numbers[0]:.12g} to {numbers[-1]:.12g}."
        held = [f"{number:.12g}" for number in numbers]
    else:
        codes = np.unique(column.values[column.values != MISSING])
        held = sorted({one for code in codes for one in column.entries(column.texts[code])})
    if len(held) > MOST_NAMED and (near := get_close_matches(value, held)):
        return f"The nearest of its {len(held):,} values are {named(near)}."
    return f"Its values are {named(held)}."


def named(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - MOST_NAMED:,} more" if len(texts) > MOST_NAMED else ""
    return ", ".join(repr(text[:60]) for text in texts[:MOST_NAMED]) + more
