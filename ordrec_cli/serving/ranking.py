"""Each user's best items, a block of users at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.prediction import Prediction, weighted
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError
from ordrec_cli.models.base import Model
from ordrec_cli.models.trained import TrainedModel

Rank = Literal["expected", "learned", "safe", "daring"]
BLOCK_FLOATS = 1 << 22
ROUNDING = 1e-4  # items this near the cut are judged by the exact prediction


def fewest_rows(trained: TrainedModel, users: list[str] | None, top: int, min_support: int) -> int:
    """How long these users' lists are together, at the least, found without ranking anything."""
    rated = np.append(np.sum([pairs.counts for pairs in trained.pairs.values()], axis=0), 0)
    rated = rated[:-1] if users is None else rated[trained.users.numbers(users)]
    allowed = int(np.count_nonzero(trained.item_support[:-1] >= min_support))
    return int(np.clip(allowed - rated, 0, min(top, allowed)).sum())


@dataclass(frozen=True)
class Ranked:
    """Parallel arrays: a block of users' lists, one after another."""

    places: Array  # of each user among those asked for
    ranks: Array  # from 1
    items: Array
    prediction: Prediction  # whose score is what was ranked by


@dataclass(frozen=True)
class Ranker:
    model: Model[Any]
    rank: Rank
    top: int
    left_out: Sequence[Ratings]  # pairs not to recommend
    allowed: Array  # by item
    threads: int

    def __post_init__(self) -> None:
        if self.rank not in get_args(Rank):
            raise OrdrecError(f"rank is one of {', '.join(get_args(Rank))}, not {self.rank}.")
        if self.top < 1:
            raise OrdrecError(f"top must be at least 1, not {self.top}.")
        if self.rank != "expected" and not self.model.has_distribution:
            raise OrdrecError(
                f"{self.model.title} predicts no distribution, so it can only rank by `expected`."
            )

    @property
    def follows_score(self) -> bool:
        """Whether the model's one score per item gives this order, as it does the others."""
        rising = self.rank != "learned" or bool((np.diff(self.model.level_weights) > 0).all())
        return rising and self.model.ranking_scores(np.zeros(0, int)) is not None

    def blocks(self, users: Array) -> Iterator[Ranked]:
        """Always at least one block, which may be empty."""
        shape, quick = self.model.shape, self.follows_score
        predicted = min(self.top, shape.items) if quick else shape.items
        size = max(1, BLOCK_FLOATS // max(shape.items, predicted * (4 + len(shape.scale))))
        for first in range(0, max(len(users), 1), size):
            block = users[first : first + size]
            keys = self.model.ranking_scores(block) if quick else self._all_scores(block)
            assert keys is not None
            places, items = self._candidates(block, keys)
            scores = self._predict(block[places], items).score
            order = np.lexsort((items, -scores, places))  # a tie goes to the earlier item
            ranks = 1 + np.arange(len(order)) - np.searchsorted(places, places)
            kept = order[ranks <= self.top]
            places, items = places[kept], items[kept]
            prediction = self._predict(block[places], items)
            yield Ranked(first + places, ranks[ranks <= self.top], items, prediction)

    def _all_scores(self, users: Array) -> Array:
        count = self.model.shape.items
        pairs = np.repeat(users, count), np.tile(np.arange(count), len(users))
        return self._predict(*pairs).score.reshape(len(users), count)

    def _candidates(self, users: Array, keys: Array) -> tuple[Array, Array]:
        """The places and items of the keys that reach, or nearly reach, their user's top."""
        keys[:, np.flatnonzero(~self.allowed)] = -np.inf
        known = np.flatnonzero(users != UNKNOWN)
        for pairs in self.left_out:
            rated = pairs.of_users(users[known])
            keys[known[rated.users], rated.items] = -np.inf
        count = keys.shape[1]
        cut = np.partition(keys, max(count - self.top, 0))[:, max(count - self.top, 0)]
        cut = np.maximum(cut - ROUNDING * (1 + np.abs(cut)), np.finfo(keys.dtype).min)
        return np.divmod(np.flatnonzero(keys >= cut[:, None]), count)

    def _predict(self, users: Array, items: Array) -> Prediction:
        prediction = self.model.predict(Query(users, items), self.threads)
        if (probabilities := prediction.probabilities) is None:
            return prediction
        places = np.arange(probabilities.shape[1])
        weights = {
            "expected": self.model.shape.scale.points,
            "learned": self.model.level_weights,
            "safe": places > 0,  # the chance of not getting the lowest level
            "daring": places == places[-1],
        }[self.rank]
        return Prediction(
            prediction.expected, weighted(probabilities, weights.astype(float)), probabilities
        )
