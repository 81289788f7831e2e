"""Putting later ratings over earlier ones, of the same users and items."""

import numpy as np

from ordrec_cli.data.arrays import Array, find_keys
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.io.later_tables import overlaid


def find(old: Ratings, new: Ratings) -> tuple[Array, Array]:
    """For each new rating: its place among the old ones, and whether its pair is there already."""
    return find_keys(old.pair_keys(), new.pair_keys())


def without(old: Ratings, new: Ratings) -> Ratings:
    """The old ratings whose pairs are not among the new."""
    return old.where(~find(new, old)[1])


def merged(old: Ratings, new: Ratings, known: tuple[Array, Array] | None = None) -> Ratings:
    """Both, where a new rating replaces an old one of its pair. `known` is what `find` gave."""
    places, found = known or find(old, new)
    rows = places + np.cumsum(~found) - ~found  # of the new ratings in the result

    def both(earlier: Array, later: Array) -> Array:
        result = np.insert(earlier, places[~found], 0)
        result[rows] = later
        return result

    times = None
    if old.columns.times is not None or new.columns.times is not None:
        times = both(_times(old), _times(new))
    context = {}
    if old.columns.context or new.columns.context:
        old_rows = both(np.arange(len(old)), np.full(len(new), -1))
        new_rows = both(np.full(len(old), -1), np.arange(len(new)))
        context = {name: one.take_or_empty(old_rows) for name, one in old.columns.context.items()}
        for name, column in new.columns.context.items():
            spread = column.take_or_empty(new_rows)
            context[name] = overlaid(context[name], spread, name) if name in context else spread
    return Ratings(
        old.offsets + new.where(~found).offsets,
        both(old.items, new.items),
        both(old.levels, new.levels),
        RatingColumns(times, context),
    )


def _times(ratings: Ratings) -> Array:
    times = ratings.columns.times
    return np.full(len(ratings), np.nan) if times is None else np.asarray(times, np.float64)
