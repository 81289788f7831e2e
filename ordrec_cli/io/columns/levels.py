"""From a rating column to an ordered scale, under the options `levels`, `step` and `missing`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import Self

import numpy as np

from ordrec_cli._kernels.limits import MAX_LEVELS
from ordrec_cli.data.arrays import Array, count_values, gather, occurring
from ordrec_cli.data.dataset import ReadRules
from ordrec_cli.data.scale import Scale, folded, same_rating
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.columns.cells import Cells
from ordrec_cli.io.columns.ids import ENOUGH_ROWS
from ordrec_cli.io.columns.tables import Problem, Table
from ordrec_cli.io.options import ReadOptions, listed
from ordrec_cli.io.sources.frames import to_arrow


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
        codes = {folded(code) for code in self.missing}
        labels = [label for label in listed(cells.levels) if folded(label) not in codes]
        numbers = _numbers(labels)
        if numbers is not None and all(low < high for low, high in pairwise(numbers)):
            return replace(self, declared=Scale.of_numbers(numbers))
        return replace(self, declared=Scale(tuple(labels)))

    def unrated(self, table: str, cells: Cells) -> tuple[Array, list[str]]:
        """The rows whose rating is one of `missing`, and a line that counts them."""
        if not self.missing:
            return np.zeros(len(cells.coded.codes), bool), []
        # As with levels, letter case is ignored unless it tells a code from a level.
        labels = set(self.declared.labels if self.declared else ()) - set(self.missing)
        words, numbers = {folded(code) for code in self.missing}, cells.distinct.numbers()
        texts = cells.coded.texts
        found = np.array([folded(one) in words and one not in labels for one in texts], bool)
        for code in self.missing:
            with suppress(ValueError):
                if math.isfinite(number := float(code)):
                    found |= same_rating(numbers, np.array(number), 0)
        rows, codes = found[cells.coded.codes], " or ".join(map(repr, self.missing))
        line = f"Left out {np.count_nonzero(rows):,} row(s) of {table} whose rating is {codes}."
        return rows, [line] if rows.any() else []

    def values(
        self, table: Table, cells: Cells, earlier: Sequence[Problem], unrated: Array
    ) -> tuple[Array, Problem]:
        """Each distinct text's value, and the rows that have none. `earlier` are bad anyway."""
        values = self.distinct_values(cells)
        reason = f'is not a number (a code for "not rated" goes in {option("missing")})'
        if self.declared is not None:
            reason = f"is not one of {option('levels', ','.join(self.declared.labels))}"
        bad = np.isnan(values)
        rows = gather(bad, cells.coded.codes) if bad.any() else np.zeros(len(cells), bool)
        problem = Problem(rows, lambda row: f"the rating '{cells.text(row)}' {reason}")
        if self.declared is not None or not bad.any():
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
        return scale, np.concatenate(levels) if levels[1:] else levels[0]

    def check_found(self, scale: Scale, levels: Array, headed: bool) -> None:
        """Refuse a scale that was not declared, and is a counter or has a code for "not rated"."""
        if self.declared is not None:
            return
        if not headed and _is_counter(scale, levels):
            raise OrdrecError(
                f"The ratings run from {scale.labels[0]} to {scale.labels[-1]} like a counter. If "
                f"the wrong column was taken, choose another with {option('columns')}. If not, "
                f"list the scale with {option('levels')}."
            )
        shares = count_values(levels, len(scale)) / len(levels)
        # A 0 is no code if rounding may have made it, or if the codes have been named.
        if odd := _odd_levels(scale.points, shares, not (self.step or self.missing)):
            usual = [label for level, label in enumerate(scale.labels) if level not in odd]
            shown = " and ".join(f"{scale.labels[n]} ({100 * shares[n]:.3g}% of them)" for n in odd)
            codes = ",".join([*self.missing, *(scale.labels[n] for n in odd)])
            raise OrdrecError(
                f"The ratings include {shown} beside {usual[0]} to {usual[-1]}. If that means "
                f'"not rated", pass {option("missing", None if self.step else codes)}. If it is a '
                f"true rating, pass {option('levels', ','.join(scale.labels))}."
            )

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
                f"with {option('columns')}. A log's counts or times are named as in "
                f"{option('columns', 'count=3')} or {option('columns', 'time=3')}."
            )

    def distinct_values(self, cells: Cells) -> Array:
        """The value of each of the column's distinct texts, or NaN."""
        if self.declared is not None and not self.declared.numeric:
            levels = map(self.declared.level_named, cells.coded.texts)
            return np.array([np.nan if level is None else level + 1 for level in levels], float)
        values = cells.distinct.numbers()
        if self.step is not None:
            # The nudge lifts halves that binary fractions leave just short, such as 0.35 / 0.1.
            steps = (value / self.step + 0.5 + 1e-9 for value in values.tolist())
            values = np.array([round(step // 1 * self.step, 12) for step in steps], float)
        return values if self.declared is None else self.declared.nearest(values)


def levels_of(ratings: Sequence[object], scale: Scale, rules: ReadRules) -> tuple[Array, Array]:
    """The positions of a few ratings on a model's scale, and which of them say "not rated"."""
    if not (rules.step or rules.missing) or not ratings:
        codes: dict[str, int] = {}  # each spelling is looked up once
        whole = ".0" if scale.numeric else ""  # which its labels are without
        texts = [str(x).removesuffix(whole) if isinstance(x, float) else str(x) for x in ratings]
        rows = [codes.setdefault(text, len(codes)) for text in texts]
        return scale.positions(codes)[rows], np.zeros(len(ratings), bool)
    rule = LevelRule(scale, rules.step, rules.missing or ())
    cells = Cells(to_arrow(ratings, "ratings"))
    unrated = rule.unrated("ratings", cells)[0]
    values = rule.distinct_values(cells)[cells.coded.codes]
    scale.positions(compress(ratings, np.isnan(values) & ~unrated))  # which refuses them
    return np.searchsorted(scale.points[1:], values, "right").astype(np.uint8), unrated


def _is_counter(scale: Scale, levels: Array) -> bool:
    if len(scale) < ENOUGH_ROWS or (scale.points % 1).any():
        return False
    rises = np.diff(levels[:10_000].astype(int)) == 1
    return len(scale) == len(levels) or bool(rises.mean() > 0.9)


def _odd_levels(points: Array, shares: Array, suspect_zero: bool) -> list[int]:
    """A few levels at the ends that do not belong with the others."""
    negative, positive = np.count_nonzero(points < 0), np.count_nonzero(points > 0)
    low = int(negative) if negative <= 3 and positive - negative >= 2 else 0
    low = max(low, min(int(negative), _far_out(-points[::-1])))
    high = len(points) - max(_far_out(points[low:]), _survey_codes(points[low:]))
    # Scales that end at 5 or 7 nearly always begin above 0, unlike those that end at 4 or 10.
    if suspect_zero and points[low] == 0 and high - low > 3:
        low += bool(points[high - 1] in (5, 7) or (shares[low] > 0.5 and high - low > 5))
    return [*range(low), *range(high, len(points))]


def _survey_codes(points: Array) -> int:
    """How many of 7, 8 and 9 follow a gap after four or more whole numbers from 0 or 1."""
    run = 1 + int(np.cumprod(np.diff(points) == 1).sum())
    is_usual = run >= 4 and points[0] in (0, 1) and np.isin(points[run:], (7, 8, 9)).all()
    return len(points) - run if is_usual else 0


def _far_out(points: Array) -> int:
    """How many of the last three points lie beyond a gap wider than all that comes before it."""
    for first in range(max(2, len(points) - 3), len(points)):
        gaps = np.diff(points[: first + 1])
        if gaps[-1] >= gaps[:-1].sum() and gaps[-1] > 3 * gaps[:-1].max():
            return len(points) - first
    return 0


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
