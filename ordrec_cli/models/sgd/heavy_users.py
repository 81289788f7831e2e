"""Users who have a large part of the catalogue almost to themselves.

Stochastic gradients fail them in two ways. Their own terms take so many steps in an epoch that they
describe only the last few hundred ratings. And the factors of items that hardly anyone else rated
memorise their ratings, which widens their thresholds unseen by the validation RMSE.

So after each epoch those items' factors are cleared, and the users' terms are solved from all their
ratings at once. Data without such users trains as if this module were not here.

For one invented user with 8,000 ratings, it lowers OrdRec's validation NLL after 60 epochs from
1.334 to 1.281 (`tests/models/test_sparse_and_heavy.py` makes the data).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.models.base import TrainingSet
from ordrec_cli.models.sgd.factor_model import FactorModel

MIN_OWN_ITEMS = 1000  # of Σ 1/n_i over a user's items, where item i has n_i ratings
MAX_RARE_RATINGS = 3  # an item with no more than these is rare
QUANTILES = 256


class HeavyUsers:
    def __init__(self, data: TrainingSet) -> None:
        self.ratings, counts = data.ratings, data.item_counts
        self.levels = len(data.shape.scale)
        candidates = np.flatnonzero(self.ratings.counts >= MIN_OWN_ITEMS).tolist()
        self.users = [
            user
            for user in candidates
            if np.sum(1 / counts[self.ratings.items[self._rows(user)]]) >= MIN_OWN_ITEMS
        ]
        theirs = np.zeros(len(counts), dtype=bool)
        for user in self.users:
            theirs[self.ratings.items[self._rows(user)]] = True
        self.rare_items = np.flatnonzero(theirs & (counts <= MAX_RARE_RATINGS))

    def _rows(self, user: int) -> slice:
        return slice(*self.ratings.offsets[user : user + 2])

    def clear_rare_items(self, model: FactorModel[Any]) -> None:
        model.parameters["item_factors"][self.rare_items] = 0

    def summaries(
        self, model: FactorModel[Any], threads: int
    ) -> Iterator[tuple[int, Array, Array]]:
        """Each user, with the scores of their items and the smoothed shares of their levels."""
        if self.users:
            model.refresh(threads)
        for user in self.users:
            rows = self._rows(user)
            items = self.ratings.items[rows]
            scores = model.pair_scores(np.full(len(items), user, np.int32), items, threads)
            counts = np.bincount(self.ratings.levels[rows], minlength=self.levels) + 0.5
            yield user, scores[:, 0].astype(float), counts / counts.sum()


def matching_thresholds(scores: Array, shares: Array) -> Array:
    """The t_r at which the mean of σ(t_r − y) over the scores is the share of levels up to r."""
    scores = np.quantile(scores, (np.arange(QUANTILES) + 0.5) / QUANTILES)
    below = np.cumsum(shares)[:-1]
    logits = np.log(below / (1 - below))
    low, high = logits + scores[0], logits + scores[-1]
    for _ in range(40):  # bisection
        middle = (low + high) / 2
        over = np.mean(1 + np.tanh((middle[:, None] - scores) / 2), axis=1) / 2 > below
        low, high = np.where(over, low, middle), np.where(over, middle, high)
    return np.asarray(low)
