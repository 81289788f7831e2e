"""The probability that a user likes an item, from any model's prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli._kernels.limits import MAX_LEVELS
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.prediction import Prediction, weighted
from ordrec_cli.data.query import Query
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.models.base import Model
from ordrec_cli.models.none import NoRatings
from ordrec_cli.system.late import special

USUAL_ERROR = 0.22  # of the scale's width: about the RMSE of a good model on real ratings
_ONES = np.ones(MAX_LEVELS)


@lru_cache(16)
def default_liked(scale: Scale) -> int:
    """The lowest level that is at least three quarters of the way up the scale."""
    return int(np.searchsorted(scale.heights, 0.75 - 1e-9))


def liked_level(scale: Scale, liked: str | float | None) -> int:
    """The position of the level that a user names as the lowest liked one, or else the default."""
    return default_liked(scale) if liked is None else named_level(scale, "liked", liked)


def named_level(scale: Scale, key: str, level: str | float) -> int:
    """The position of the level that the option `key` names."""
    if len(scale) == 1:
        raise OrdrecError(f"This log has no levels, so leave out {option(key)}.")
    try:
        return int(scale.positions([level])[0])
    except OrdrecError as error:
        raise OrdrecError(f"Cannot use {option(key, level)}. {error}") from error


def at_least_probability(probabilities: Array, level: int) -> Array:
    above = probabilities[:, level:]
    return np.asarray(np.minimum(weighted(above, _ONES[: above.shape[1]]), 1.0))


@dataclass(frozen=True, eq=False)
class Predictor:
    """A rating model as lists use it, which are for the end of its training data."""

    model: Model[Any]
    rmse: float | None  # on validation
    threads: int
    correct: Callable[[Array, Array, Prediction], Prediction] | None = None  # for random items

    @property
    def has_levels(self) -> bool:
        return not isinstance(self.model, NoRatings)

    def predict(self, users: Array, items: Array) -> Prediction:
        now = self.model.shape.features.now
        columns = NO_COLUMNS if now is None else RatingColumns(np.full(len(users), now))
        found = self.model.predict(query_for(self.model, users, items, columns), self.threads)
        return self.correct(users, items, found) if self.correct else found

    def liking(self, prediction: Prediction, liked: int) -> Array:
        """P(level ≥ liked). A model without a distribution is taken to have normal errors."""
        if prediction.probabilities is not None:
            return at_least_probability(prediction.probabilities, liked)
        points = self.model.shape.scale.points
        error = USUAL_ERROR * np.ptp(points)
        if self.rmse is not None:
            error = max(self.rmse, error / 10)
        boundary = points[liked - 1 : liked + 1].mean() if liked else -np.inf
        return np.asarray(special.ndtr((prediction.score - boundary) / error))


def query_for(
    model: Model[Any], users: Array, items: Array, columns: RatingColumns = NO_COLUMNS
) -> Query:
    """To the model, an id that was added without giving it a row is UNKNOWN."""
    users = kernels.within(users, model.shape.users, UNKNOWN)
    return Query(users, kernels.within(items, model.shape.items, UNKNOWN), columns)
