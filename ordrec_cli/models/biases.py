"""Biases only: the baseline that every other model should beat.

    prediction = μ + b_u + b_i

It minimises Σ error² + λ_U·Σ b_u² + λ_I·Σ b_i² by alternating least squares. Each λ is the noise's
variance over that of its biases, and is estimated along the way by MacKay's rule:

    γ = Σ n/(n + λ)        variance of biases = Σ b²/γ        noise = Σ error²/(N − γ_U − γ_I)

Here n counts one user's or item's ratings, and N all of them.
"""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field, field_validator

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import CHUNK, Array, gather
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.base import MAX_EPOCHS, Model, Settings, Shape, TrainingSet
from ordrec_cli.models.protocols import FoldsIn, HasDiagnostics, ScoresItems, Updatable, WarmStart

# Where the ratings cannot tell, as with one for each user, λ stays near the usual value.
USUAL_PENALTY, PRIOR_WEIGHT = 5.0, 2.0
PENALTY_RANGE = 1e-2, 1e5


class BiasesSettings(Settings):
    factors: int = Field(default=0, ge=0)
    epochs: int = Field(default=10, ge=1, le=MAX_EPOCHS)
    search_ranges: ClassVar[dict[str, tuple[float, float]]] = {"epochs": (1, 30)}

    @field_validator("factors")
    @classmethod
    def _no_factors(cls, factors: int) -> int:
        """One size may be given to several models, and this one reports that it has none."""
        return 0


class Biases(Model[BiasesSettings], Updatable, FoldsIn, ScoresItems, HasDiagnostics):
    title = "Biases only"
    settings_class = BiasesSettings
    has_distribution = False
    chooses_epochs = False
    fixed_factors = True

    def __init__(self, settings: BiasesSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.mean = np.zeros(1)
        self.user_bias, self.item_bias = np.zeros(shape.users + 1), np.zeros(shape.items + 1)
        self.penalties = np.full(2, USUAL_PENALTY)  # λ_U and λ_I

    @classmethod
    def fitted(cls, data: TrainingSet) -> Self:
        """With the default settings, for another model to start from or be compared with."""
        model = cls.start(BiasesSettings(model="biases"), data)
        for epoch in range(model.settings.epochs):
            model.train_epoch(epoch, threads=1)
        return model

    @property
    def parameters(self) -> dict[str, Array]:
        return {
            "mean": self.mean,
            "user_bias": self.user_bias[:-1],
            "item_bias": self.item_bias[:-1],
            "penalties": self.penalties,
        }

    @classmethod
    def memory(cls, settings: BiasesSettings, shape: Shape, ratings: int) -> int:
        return 48 * (shape.users + shape.items) + 18 * min(ratings, CHUNK)

    def initialise(self, data: TrainingSet) -> None:
        """Ratings enter an epoch only through their totals, which are taken about their mean."""
        self.ratings, self.counts = data.ratings, (data.ratings.counts, data.item_counts)
        points, level_counts = (
            self.shape.scale.points,
            data.ratings.level_counts(len(self.shape.scale)),
        )
        self.mean[0] = self.centre = np.average(points, weights=level_counts)
        self.squares = _dot(level_counts, (points - self.centre) ** 2)
        self.totals = _totals(data.ratings, points - self.centre, self.shape.items)

    def warm_start(self, earlier: Self, start: WarmStart, data: TrainingSet, threads: int) -> bool:
        """An epoch solves the users first, so it needs only the items and the penalties."""
        self.item_bias[start.items] = earlier.item_bias[start.items]
        self.penalties[:] = earlier.penalties.clip(*PENALTY_RANGE)
        return True

    def train_epoch(self, epoch: int, threads: int) -> None:
        users, items = self.user_bias[:-1], self.item_bias[:-1]
        raters = np.zeros(len(items))
        users[:] = self._solve(0, self.totals[0] - kernels.sums_by_user(self.ratings, items))
        for span in self.ratings.spans(CHUNK):
            raters += kernels.sums_by_item(self.ratings, span, users, len(items))
        items[:] = self._solve(1, self.totals[1] - raters)

        shifted = items + (self.mean - self.centre)
        errors = (
            self.squares
            + _dot(users, self.counts[0] * users - 2 * self.totals[0])
            + _dot(shifted, self.counts[1] * shifted - 2 * (self.totals[1] - raters))
        )
        if errors > 1e-12 * self.squares:  # else there is no noise to measure
            self._estimate_penalties(errors)

    def _solve(self, side: int, totals: Array) -> Array:
        """One side's biases together with μ, given the totals that the other side leaves."""
        counts = self.counts[side]
        weights = 1 / (counts + self.penalties[side])
        shift = _dot(weights, totals) / _dot(weights, counts)
        self.mean[0] = self.centre + shift
        return np.asarray(weights * (totals - counts * shift))

    def _estimate_penalties(self, errors: float) -> None:
        sides = zip(self.counts, self.penalties, strict=True)
        freedoms = np.array([np.sum(counts / (counts + penalty)) for counts, penalty in sides])
        noise = errors / max(len(self.ratings) - freedoms.sum(), 1)
        squares = np.array([_dot(bias, bias) for bias in (self.user_bias, self.item_bias)])
        found = (freedoms + PRIOR_WEIGHT) / (squares / noise + PRIOR_WEIGHT / USUAL_PENALTY)
        self.penalties[:] = found.clip(*PENALTY_RANGE)

    def fold_in(self, ratings: Ratings, epochs: int, threads: int) -> Self:
        folded = self.for_users(ratings.user_count)
        totals, _ = _totals(ratings, self.shape.scale.points - self.mean, self.shape.items)
        totals -= kernels.sums_by_user(ratings, self.item_bias)
        penalty = self.penalties[0].clip(*PENALTY_RANGE)
        folded.user_bias = np.append(totals / (ratings.counts + penalty), 0)
        return folded

    def predict(self, query: Query, threads: int) -> Prediction:
        score = self.mean + self.user_bias[query.users] + self.item_bias[query.items]
        points = self.shape.scale.points
        return Prediction(score.clip(points[0], points[-1]), score)

    def ranking_scores(self, users: Array) -> Array | None:
        return np.tile(self.item_bias[:-1], (len(users), 1))

    def diagnostics(self) -> dict[str, float]:
        return {"user_penalty": float(self.penalties[0]), "item_penalty": float(self.penalties[1])}


def _dot(first: Array, second: Array) -> float:
    return float(np.sum(first * second))  # not BLAS, whose rounding depends on its threads


def _totals(ratings: Ratings, points: Array, items: int) -> tuple[Array, Array]:
    """The sum of the ratings' points, for each user and for each item."""
    by_user, by_item = np.zeros(ratings.user_count), np.zeros(items)
    for span in ratings.spans(CHUNK):
        offsets = ratings.offsets[span.start : span.stop + 1]
        rows, raters = slice(offsets[0], offsets[-1]), np.flatnonzero(np.diff(offsets))
        values = gather(points, ratings.levels[rows])
        by_user[span][raters] = np.add.reduceat(values, offsets[raters] - offsets[0])
        by_item += np.bincount(ratings.items[rows], values, items)
    return by_user, by_item
