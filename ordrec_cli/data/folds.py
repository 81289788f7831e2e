"""Cross-validation: K splits of the same ratings, which together test each rating once."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option

MAX_FOLDS = 100
VALIDATION_PARTS = 8  # an eighth of the training ratings validate, so 5 folds are 70/10/20


def fold_of(data: Dataset, folds: int, number: int, seed: int = 0) -> Dataset:
    """Fold `number`, counted from 1. The data's own split has no effect on it.

    The folds' test parts are drawn at random, and their sizes differ by at most one rating.
    """
    if data.events is not None:
        raise OrdrecError(
            f"A log takes no {option('folds')}, since each fold would train on what came after its "
            "test. Split it by time instead."
        )
    ratings = reduce(Ratings.joined, data.splits.values())
    if len(ratings) < folds:
        raise OrdrecError(f"{len(ratings):,} ratings are too few for {option('folds', folds)}.")
    tested = _shuffled_parts(len(ratings), folds, [seed, 0]) == number - 1
    rest = ratings.where(~tested)
    validates = _shuffled_parts(len(rest), VALIDATION_PARTS, [seed, number]) == VALIDATION_PARTS - 1
    train, validation, test = rest.where(~validates), rest.where(validates), ratings.where(tested)
    line = (
        f"Split (fold {number} of {folds} with seed {seed}): {len(train):,} train, "
        f"{len(validation):,} validation, {len(test):,} test."
    )
    origin = replace(data.origin, summary=(*data.origin.summary[:-1], line))
    return replace(data, train=train, validation=validation, test=test, origin=origin)


def _shuffled_parts(count: int, parts: int, seed: list[int]) -> Array:
    labels = np.tile(np.arange(parts, dtype=np.uint8), count // parts + 1)[:count]
    np.random.default_rng(seed).shuffle(labels)
    return labels
