"""From a rating column to an ordered scale, under the options `levels`, `step` and `missing`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ordrec_cli._kernels.limits import MAX_LEVELS
from ordrec_cli.data.arrays import Array, gather, occurring
from ordrec_cli.data.scale import Scale, same_rating
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.cells import Cells
from ordrec_cli.io.database import literal
from ordrec_cli.io.options import ReadOptions, listed
from ordrec_cli.io.tables import Problem, RawTable


@dataclass(frozen=True)
class LevelRule:
    """Gives each rating a value: its number or, on a scale of names, its position."""

    declared: Scale | None = None
    step: float | None = None
    missing: tuple[str, ...] = ()  # the cells that mean "not rated"

    @classmethod
    def of(cls, options: ReadOptions) -> Self:
        declared, step = None, options.step
        if options.levels is not None:
            if not all(labels := listed(options.levels)):
                raise OrdrecError(
                    f"{option('levels', options.levels)} has an empty level. "
                    "Write them as in F,D,C,B,A."
                )
            numbers = _numbers(labels)
            declared = Scale(tuple(labels)) if numbers is None else Scale.of_numbers(numbers)
        if step is not None and not 0 < step < math.inf:
            raise OrdrecError(f"{option('step')} must be a number above zero, not {step:g}.")
        if step is not None and declared is not None and not declared.numeric:
            raise OrdrecError(
                f"{option('step')} rounds numbers, but {option('levels')} lists names. "
                "Leave one out."
            )
        return cls(declared, step, tuple(listed(options.missing)))

    def following(self, cells: Cells) -> Self:
        """An ordered categorical column brings its own levels, unless an option says otherwise."""
        if cells.levels is None or self.declared is not None or self.step is not None:
            return self
        codes = {code.casefold() for code in self.missing}
        labels = [label for label in listed(cells.levels) if label.casefold() not in codes]
        numbers = _numbers(labels)
        if numbers is not None and all(low < high for low, high in pairwise(numbers)):
            return replace(self, declared=Scale.of_numbers(numbers))
        return replace(self, declared=Scale(tuple(labels)))

    def unrated(self, table: RawTable, cells: Cells) -> tuple[Array, list[str]]:
        """The rows whose rating is one of `missing`, and a line that counts them."""
        if not self.missing:
            return np.zeros(len(cells.coded.codes), bool), []
        # As with levels, letter case is ignored unless it tells a code from a level.
        labels = set(self.declared.labels if self.declared else ()) - set(self.missing)
        words, numbers = {code.casefold() for code in self.missing}, cells.distinct.numbers()
        texts = cells.coded.texts
        found = np.array([one.casefold() in words and one not in labels for one in texts], bool)
        for code in self.missing:
            with suppress(ValueError):
                if math.isfinite(number := float(code)):
                    found |= same_rating(numbers, np.array(number), 0)
        rows, codes = found[cells.coded.codes], " or ".join(map(repr, self.missing))
        count = np.count_nonzero(rows)
        return rows, [f"Left out {count:,} row(s) of {table.name} whose rating is {codes}."]

    def values(
        self, table: RawTable, cells: Cells, earlier: Sequence[Problem], unrated: Array
    ) -> tuple[Array, Problem]:
        """Each distinct text's value, and the rows that have none. `earlier` are bad anyway."""
        values = self.distinct_values(cells)
        reason = f'is not a number (a code for "not rated" goes in {option("missing")})'
        if self.declared is not None:
            reason = f"is not one of {option('levels', ','.join(self.declared.labels))}"
        rows = gather(np.isnan(values), cells.coded.codes)
        problem = Problem(rows, lambda row: f"the rating '{cells.text(row)}' {reason}")
        if self.declared is not None:
            return values, problem
        rated = table.good_rows(earlier) & ~unrated
        # The order of a column of mostly words is known only to the user.
        if 2 * np.count_nonzero(problem.rows & rated) > np.count_nonzero(rated):
            codes, first_rows = np.unique(cells.coded.codes[rated], return_index=True)
            words = [cells.coded.texts[code] for code in codes[np.argsort(first_rows)[:20]]]
            raise OrdrecError(
                f"The ratings in {table.name} are not numbers: "
                f"{', '.join(repr(word[:40]) for word in words)}{', …' * (len(codes) > 20)}. "
                f"List them from worst to best with {option('levels')}, or choose another column "
                f'with {option("columns")}. Words for "not rated" go in {option("missing")}.'
            )
        return values, problem

    def levels(self, parts: Sequence[tuple[Array, Array]]) -> tuple[Scale, Array]:
        """The declared scale or else that of the rows, and each row's position on it.

        A part has the `values` of a table, and the codes of its good rows.
        """
        if self.declared is not None:
            scale, bounds = self.declared, self.declared.points[1:]
        else:
            used = [values[occurring(codes, len(values))] for values, codes in parts]
            scale, bounds = self._scale_of(np.unique(np.concatenate(used)))
        levels = [
            gather(np.searchsorted(bounds, values, "right").astype(np.uint8), codes)
            for values, codes in parts
        ]
        return scale, np.concatenate(levels)

    def _scale_of(self, distinct: Array) -> tuple[Scale, Array]:
        """Also the least value of each level but the first."""
        same = same_rating(distinct[1:], distinct[:-1], np.abs(distinct).max())
        starts = np.flatnonzero(np.append(True, ~same))
        self._check_count(distinct[starts])
        # Of numbers that differ only by rounding, the shortest to write is the one that was meant.
        groups = np.split(distinct, starts[1:])
        scale = Scale.of_numbers(min(one.tolist(), key=lambda n: len(repr(n))) for one in groups)
        return scale, distinct[starts[1:]]

    def _check_count(self, values: Array) -> None:
        if len(values) > MAX_LEVELS:
            some = ", ".join(f"{value:.12g}" for value in values[:5])
            raise OrdrecError(
                f"There are {len(values):,} distinct ratings ({some}, … {values[-1]:.12g}), and a "
                f"scale has at most {MAX_LEVELS} levels. Round them with "
                f"{'a larger ' if self.step else ''}{option('step')}, or choose the right column "
                f"with {option('columns')}."
            )

    def distinct_values(self, cells: Cells) -> Array:
        """The value of each of the column's distinct texts, or NaN."""
        if self.declared is not None and self.step is None:
            points = {"": np.nan} | dict(
                zip(self.declared.labels, self.declared.points, strict=True)
            )
            if points.keys() >= set(cells.coded.texts):  # a frame then needs no database
                return np.array([points[text] for text in cells.coded.texts])
        distinct = cells.distinct
        values = distinct.evaluate(self._sql(distinct.number_sql))
        return values if self.declared is None else self.declared.nearest(values)

    def _sql(self, number: str) -> str:
        """SQL for the value of `text`, NULL where it has none."""
        if self.declared is not None and not self.declared.numeric:
            labels, rating = self.declared.labels, "text"
            if len({label.lower() for label in labels}) == len(labels):
                labels, rating = tuple(label.lower() for label in labels), "lower(text)"
            return f"list_position([{', '.join(map(literal, labels))}], {rating})"
        if self.step is not None:
            # The nudge lifts halves that binary fractions leave just short, such as 0.35 / 0.1.
            step = f"'{self.step}'::DOUBLE"
            number = f"round(floor({number} / {step} + 0.5 + 1e-9) * {step}, 12)"
        return number


def excused(problems: Sequence[Problem], unrated: Array) -> list[Problem]:
    """A row that holds no rating is left out, whatever its other cells are."""
    if not unrated.any():
        return list(problems)
    return [Problem(one.rows & ~unrated, one.describe) for one in problems]


def _numbers(labels: Sequence[str]) -> list[float] | None:
    try:
        return [float(label) for label in labels]
    except ValueError:
        return None
