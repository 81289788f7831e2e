"""Ranking by the rating model alone: by the expected rating, or another sum w·P of the levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import weighted
from ordrec_cli.errors import OrdrecError
from ordrec_cli.models.liking import Predictor, query_for
from ordrec_cli.models.protocols import ScoresItemGroups, ScoresItems
from ordrec_cli.rankers.base import Exclusions, Scored, Scorer, Users

ROUNDING = 1e-4  # items this near the cut are judged by the exact prediction


@dataclass(frozen=True, eq=False)
class ByRating(Scorer):
    predictor: Predictor
    rank: str  # expected, learned, safe or daring

    def __post_init__(self) -> None:
        model = self.predictor.model
        if self.rank != "expected" and not model.has_distribution:
            raise OrdrecError(
                f"{model.title} predicts no distribution, so it can only rank by `expected` "
                "or `best`."
            )

    @cached_property
    def follows_score(self) -> bool:
        """Whether the model's one score per item gives this order, as it does the others."""
        model = self.predictor.model
        rising = self.rank != "learned" or bool((np.diff(model.level_weights) > 0).all())
        return rising and not self.predictor.correct and self._keys(np.zeros(0, int)) is not None

    @property
    def has_one_order(self) -> bool:
        """Whether that score orders all the items, and not only those within each group."""
        return self.follows_score and len(self._groups) == 1

    def _keys(self, users: Array) -> Array | None:
        model = self.predictor.model
        return model.ranking_scores(users) if isinstance(model, ScoresItems) else None

    def scores(self, users: Users) -> Array:
        count = users.item_count
        pairs = np.repeat(users.numbers, count), np.tile(np.arange(count), len(users))
        return self._pair_scores(*pairs).reshape(len(users), count)

    def best(self, users: Users, exclusions: Exclusions, top: int) -> Scored:
        """The model's one score per item, where it has one, spares most of the predictions."""
        model, count = self.predictor.model, users.item_count
        if not self.follows_score:
            return super().best(users, exclusions, top)
        keys = self._keys(query_for(model, users.numbers, users.numbers[:0]).users)
        assert keys is not None
        own = keys.shape[1]
        if own < count:
            keys = np.pad(keys, ((0, 0), (0, count - own)), constant_values=np.inf)
        exclusions.apply(keys)
        # Items that the model has no row for are all alike to it, so only the first can be listed.
        keys[:, own:][np.cumsum(keys[:, own:] > 0, axis=1) > top] = -np.inf
        rows, columns = np.nonzero(keys[:, own:] > 0)
        found, numbers = [(rows, own + columns)], np.arange(count)
        for group in self._groups:
            part = keys[:, group] if isinstance(group, slice) else keys.take(group, axis=1)
            last = max(part.shape[1] - top, 0)
            cut = np.partition(part, last)[:, last]
            cut = np.maximum(cut - ROUNDING * (1 + np.abs(cut)), np.finfo(keys.dtype).min)
            rows, columns = np.divmod(np.flatnonzero(part >= cut[:, None]), part.shape[1])
            found.append((rows, numbers[group][columns]))
        rows, items = map(np.concatenate, zip(*found, strict=True))
        return rows, items, self._pair_scores(users.numbers[rows], items)

    def floats_per_user(self, top: int, item_count: int, level_count: int) -> int:
        predicted = min(top * len(self._groups), item_count) if self.follows_score else item_count
        return super().floats_per_user(predicted, item_count, level_count)

    @cached_property
    def _groups(self) -> list[Array | slice]:
        """The model's own items, in groups within which its scores compare."""
        model = self.predictor.model
        labels = model.ranking_groups() if isinstance(model, ScoresItemGroups) else np.zeros(0)
        groups: list[Array | slice] = [np.flatnonzero(labels == one) for one in np.unique(labels)]
        return groups if len(groups) > 1 else [slice(model.shape.items)]

    def _pair_scores(self, users: Array, items: Array) -> Array:
        model, prediction = self.predictor.model, self.predictor.predict(users, items)
        if prediction.probabilities is None:
            return prediction.score
        levels = np.arange(len(model.shape.scale))
        weights = {
            "expected": model.shape.scale.points,
            "learned": model.level_weights,
            "safe": levels > 0,  # the chance of not getting the lowest level
            "daring": levels == levels[-1],
        }[self.rank]
        return weighted(prediction.probabilities, weights.astype(float))
