"""What SVD++, OrdRec and MultiMF share: scores b_i + q_i·v_u, learned by stochastic gradients.

v_u = p_u + |R(u)|^(-1/2)·Σ_{j in R(u)} x_j
"""

from abc import abstractmethod
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from pydantic import Field

from ordrec_cli import _kernels
from ordrec_cli.models import schedule
from ordrec_cli.models.base import Model, Settings, Shape, Step, TrainingSet, fill_normal, row_bytes
from ordrec_cli.ratings import Array, Ratings


class FactorSettings(Settings):
    user_factors: Step
    item_factors: Step
    implicit_factors: Step
    item_bias: Step
    decay: float = Field(default=0.96, gt=0, le=1)  # every rate is multiplied by it each epoch
    initial_stdev: float = Field(default=0.02, ge=0, le=100)
    scale_to_data: bool = True  # multiply item-side rates and factor penalties by `sparsity`
    held_out_pairs: bool = False  # count the pairs of validation and test in R(u)
    ratings_per_step: int = Field(default=16, ge=1, le=16)
    batch_users: int | None = Field(default=None, ge=1, le=schedule.MAX_BATCH_USERS)
    stripes: schedule.Stripes | None = None

    @property
    def steps(self) -> dict[str, Step]:
        steps = super().steps
        return {name: steps[name] for name in steps if self.factors or not name.endswith("factors")}


class Factors:
    """The arrays in the kernels' layout: padded rows, whose lane `count` is the item's bias."""

    def __init__(self, count: int, shape: Shape, item_rows: int, user_terms: int) -> None:
        zeros = _kernels.active.aligned_zeros
        self.count = count
        self.users = zeros(shape.users + 1, count + 1)
        self.vectors = zeros(shape.users + 1, count + 1)
        self.items = zeros(shape.items + 1, item_rows, count + 1)
        self.implicit = zeros(shape.items + 1, count + 1)
        self.user_terms = np.zeros((shape.users + 1, user_terms), dtype=np.float32)
        self.users[:, count] = self.vectors[:, count] = 1


def sparsity(data: TrainingSet) -> float:
    """2.5·(√(users/ratings) + √(items/ratings)), at most 1. Netflix's is 0.2.

    The strongest pattern that pure noise shows in a rating matrix is in proportion to this. Dense
    data therefore needs weaker penalties, and its items, each visited more often, smaller steps.
    """
    counts = np.count_nonzero(data.ratings.counts), np.count_nonzero(data.item_counts)
    return min(1.0, 2.5 * float(np.sqrt(np.divide(counts, len(data.ratings))).sum()))


FactorSettingsT = TypeVar("FactorSettingsT", bound=FactorSettings)


class FactorModel(Model[FactorSettingsT]):
    def __init__(self, settings: FactorSettingsT, shape: Shape) -> None:
        super().__init__(settings, shape)
        count = settings.factors
        self.factors = Factors(count, shape, *self.layout(settings, shape))
        items = self.factors.items[:-1]
        items = items[:, 0] if items.shape[1] == 1 else items
        self.parameters = {
            "user_factors": self.factors.users[:-1, :count],
            "item_factors": items[..., :count],
            "implicit_factors": self.factors.implicit[:-1, :count],
            "item_bias": items[..., count],
            "user_vectors": self.factors.vectors[:-1, :count],
        }

    @classmethod
    @abstractmethod
    def layout(cls, settings: FactorSettingsT, shape: Shape) -> tuple[int, int]:
        """How many scores an item has, and how many terms a user has beside their factors."""

    @abstractmethod
    def kernel(self, decay: float) -> Any:
        """This model's FactorEpoch, with its own rates multiplied by `decay`."""

    @classmethod
    def memory(cls, settings: FactorSettingsT, shape: Shape, ratings: int) -> int:
        item_rows, user_terms = cls.layout(settings, shape)
        rows = 2 * shape.users + (item_rows + 1) * shape.items
        return 2 * (rows * row_bytes(settings.factors) + 4 * user_terms * shape.users)

    def start(self, data: TrainingSet) -> None:
        settings, ratings = self.settings, data.ratings
        held_out = data.held_out if settings.held_out_pairs else ()
        unrated = reduce(Ratings.joined, held_out, Ratings.empty(ratings.user_count))
        batch_users = settings.batch_users or schedule.choose_batch(ratings)
        stripes = settings.stripes or schedule.choose_stripes(ratings, batch_users)
        self.schedule = schedule.Schedule(ratings, unrated, data.item_counts, batch_users, stripes)
        self.sparsity = sparsity(data) if settings.scale_to_data else 1.0
        random = self.random()
        for name, counts in [
            ("user_factors", ratings.counts),
            ("item_factors", data.item_counts),
            ("implicit_factors", data.item_counts),
        ]:
            fill_normal(self.parameters[name], settings.initial_stdev, random)
            self.parameters[name][counts == 0] = 0  # never trained, so as good as unknown

    def train_epoch(self, epoch: int, threads: int) -> None:
        decay = self.settings.decay**epoch
        plan = self.schedule.plan(self.random(1, epoch))
        self.kernel(decay).run(
            plan, self.factors, self._lane_rates(decay), self.settings.ratings_per_step, threads
        )

    def _lane_rates(self, decay: float) -> Array:
        """Rows: η and 1 − η·λ for items, η and η·λ for p, η and η·λ for x."""
        settings, count = self.settings, self.settings.factors
        rates: Array = _kernels.active.aligned_zeros(6, count + 1)
        for row, lanes, step, rate_scale, penalty_scale in [
            (0, slice(count), settings.item_factors, self.sparsity, self.sparsity),
            (0, count, settings.item_bias, self.sparsity, 1),
            (2, slice(count), settings.user_factors, 1, self.sparsity),
            (4, slice(count), settings.implicit_factors, self.sparsity, self.sparsity),
        ]:
            rate = decay * rate_scale * step.rate
            rates[row][lanes], rates[row + 1][lanes] = rate, rate * penalty_scale * step.penalty
        rates[1] = 1 - rates[1]
        return rates

    def refresh(self, threads: int) -> None:
        _kernels.active.user_vectors(
            self.schedule.rated, self.schedule.unrated, self.factors, threads
        )

    def pair_scores(self, user_rows: Array, item_rows: Array, threads: int) -> Array:
        """[pair, row] of b_i + q_i·v_u"""
        scores: Array = _kernels.active.pair_scores(
            self.factors.vectors, self.factors.items, user_rows, item_rows, threads
        )
        return scores
