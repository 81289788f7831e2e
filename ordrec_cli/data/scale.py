"""The ordered levels of a rating scale."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ordrec_cli._kernels.limits import MAX_LEVELS
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import abridged
from ordrec_cli.errors import OrdrecError, option

ONLY_LEVEL = "event"  # that of a log without levels
MAX_RATING = 1e18  # in size, so that sums of squared errors stay finite


def same_rating(a: Array, b: Array, size: float) -> Array:
    """Whether numbers differ only by rounding, as 0.3 does from 0.1 + 0.2 or from its float32.

    `size` is that of the largest rating, which sets how near to zero counts as zero.
    """
    near = np.abs(a - b) <= np.maximum(1e-7 * np.abs(a), 1e-14 * size)
    return np.asarray((a == b) | (near & ((a != np.rint(a)) | (b != np.rint(b)))))


def folded(text: str) -> str:
    """Without letter case. Turkish has two pairs of i, which count as one."""
    return (
        unicodedata.normalize("NFD", text).casefold().replace("i\u0307", "i").replace("\u0131", "i")
    )


@dataclass(frozen=True)
class Scale:
    """The ordered rating levels, worst first. `values` is None when they are only names."""

    labels: tuple[str, ...]
    values: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if len(self.labels) < 2 and self.labels != (ONLY_LEVEL,):
            raise OrdrecError(
                "A scale needs at least two levels, but there is only "
                f"{', '.join(self.labels) or 'none'}. Check {option('columns')}, or list them "
                f"with {option('levels')}."
            )
        if len(self.labels) > MAX_LEVELS:
            raise OrdrecError(
                f"A scale has at most {MAX_LEVELS} levels, not {len(self.labels)}. "
                f"Round the ratings with {option('step')}."
            )
        if len(set(self.labels)) < len(self.labels):
            raise OrdrecError(f"The levels {', '.join(self.labels)} name one level twice.")
        if self.values is not None and not (
            len(self.values) == len(self.labels)
            and np.isfinite(self.values).all()
            and all(low < high for low, high in pairwise(self.values))
        ):
            raise OrdrecError(f"The levels {', '.join(self.labels)} must be rising numbers.")
        if np.abs(self.points).max() > MAX_RATING:
            raise OrdrecError(
                f"A rating must lie within ±{MAX_RATING:g}. Check {option('columns')}."
            )

    @classmethod
    def of_numbers(cls, values: Iterable[float]) -> Self:
        numbers = tuple(float(value) + 0.0 for value in values)  # adding zero turns -0 into 0
        return cls(tuple(repr(number).removesuffix(".0") for number in numbers), numbers)

    def __repr__(self) -> str:
        return f"<Scale of {len(self)} levels: {abridged(self.labels, ' < ')}>"

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def numeric(self) -> bool:
        return self.values is not None

    @property
    def points(self) -> Array:
        """What each level counts for in an expected rating: its value, else its position from 1."""
        return np.array(self.values or range(1, len(self) + 1), dtype=np.float64)

    @property
    def heights(self) -> Array:
        """How far up the scale each level is, from 0 to 1. An only level is at the top."""
        points = self.points
        return (points - points[0]) / np.ptp(points) if len(self) > 1 else np.ones(1)

    def nearest(self, numbers: Array) -> Array:
        """The value of the level that each number stands for, or NaN."""
        points = self.points
        above = np.searchsorted(points, numbers).clip(1, len(points) - 1)
        found = points[above - (numbers - points[above - 1] < points[above] - numbers)]
        return np.where(same_rating(found, numbers, np.abs(points).max()), found, np.nan)

    def level_named(self, text: str) -> int | None:
        """In any letter case, unless that fits two levels."""
        if text in self.labels:
            return self.labels.index(text)
        plain = folded(text).removesuffix(".0")
        found = [level for level, label in enumerate(self.labels) if folded(label) == plain]
        return found[0] if len(found) == 1 else None

    def positions(self, ratings: Iterable[Any]) -> Array:
        """Each rating's level. Numbers match by value, and names as in `level_named`."""
        found = []
        for rating in ratings:
            text = str(rating).strip()
            level = self.level_named(text)
            if level is None and self.values is not None:
                with suppress(ValueError):
                    level = self.values.index(self.nearest(np.array([float(text)]))[0])
            if level is None:
                raise OrdrecError(f"The rating {text} is not one of {', '.join(self.labels)}.")
            found.append(level)
        return np.array(found, np.uint8)


NO_LEVELS = Scale((ONLY_LEVEL,))
