"""What SVD++, OrdRec and MultiMF share: scores b_i + q_i·v_u, learned by stochastic gradients.

v_u = p_u + |R(u)|^(-1/2)·Σ_{j in R(u)} x_j
"""

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass
from functools import reduce
from math import ceil
from typing import Self, TypeVar

import numpy as np
from pydantic import Field

from ordrec_cli import _kernels
from ordrec_cli._kernels.limits import MAX_RATINGS_PER_STEP
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.base import (
    Model,
    RateAndPenalty,
    Settings,
    Shape,
    TrainingSet,
    blend,
    fill_normal,
    row_bytes,
)
from ordrec_cli.models.protocols import (
    FoldsIn,
    HasFactorRows,
    Refreshes,
    Settles,
    Updatable,
    WarmStart,
)
from ordrec_cli.models.sgd import schedule
from ordrec_cli.models.sgd.rescaling import rescale_factors
from ordrec_cli.system.blas import inner_products

# Of the missed rates, as large factors learn faster than small ones did. After 30 updates on 4,000
# users of Jester, OrdRec's validation RMSE is 4.108 with these passes and 4.112 without.
CATCH_UP = 0.4


class FactorSettings(Settings):
    user_factors: RateAndPenalty
    item_factors: RateAndPenalty
    implicit_factors: RateAndPenalty
    item_bias: RateAndPenalty
    decay: float = Field(default=0.96, gt=0, le=1)  # every rate is multiplied by it each epoch
    initial_stdev: float = Field(default=0.02, ge=0, le=100)
    scale_to_data: bool = True  # multiply item-side rates and factor penalties by `sparsity`
    held_out_pairs: bool = False  # count the pairs of validation and test in R(u)
    ratings_per_step: int = Field(default=16, ge=1, le=MAX_RATINGS_PER_STEP)
    batch_users: int | None = Field(default=None, ge=1, le=schedule.MAX_BATCH_USERS)
    stripes: schedule.Stripes | None = None
    search_ranges = Settings.search_ranges | {"decay": (0.92, 1)}

    @property
    def rates(self) -> dict[str, RateAndPenalty]:
        steps = super().rates
        return {name: steps[name] for name in steps if self.factors or not name.endswith("factors")}


@dataclass(frozen=True)
class FactorLayout:
    item_rows: int = 1  # the scores that an item has
    user_terms: int = 1  # what a user has beside their factors
    item_terms: int = 0  # what an item has beside its rows


class Factors:
    """The arrays in the kernels' layout: padded rows, whose lane `count` is the item's bias."""

    OF_USERS = "users", "vectors", "user_terms"
    OF_ITEMS = "items", "implicit", "item_terms"

    def __init__(self, count: int, shape: Shape, layout: FactorLayout) -> None:
        zeros = _kernels.active.aligned_zeros
        self.count, self.layout = count, layout
        self.items = zeros(shape.items + 1, layout.item_rows, count + 1)
        self.implicit = zeros(shape.items + 1, count + 1)
        self.item_terms = zeros(shape.items + 1, layout.item_terms)
        self._new_users(shape.users)

    def _new_users(self, users: int) -> None:
        self.users = _kernels.active.aligned_zeros(users + 1, self.count + 1)
        self.vectors = _kernels.active.aligned_zeros(users + 1, self.count + 1)
        self.user_terms = np.zeros((users + 1, self.layout.user_terms), dtype=np.float32)
        self.users[:, self.count] = self.vectors[:, self.count] = 1

    def for_users(self, users: int) -> Self:
        """New users, with the same item arrays."""
        twin = copy(self)
        twin._new_users(users)
        return twin

    def extended(self, users: int, items: int) -> Self:
        """Copies of the arrays, with more rows like the unknown one."""
        twin = copy(self)
        for names, more in ((self.OF_USERS, users), (self.OF_ITEMS, items)):
            for name in names if more else ():
                old = getattr(self, name)
                shape = len(old) + more, *old.shape[1:]
                padded = name != "user_terms"
                new = _kernels.active.aligned_zeros(*shape) if padded else np.zeros(shape, "f4")
                new[: len(old)], new[len(old) :] = old, old[-1]
                setattr(twin, name, new)
        return twin


def sparsity(data: TrainingSet) -> float:
    """2.5·(√(users/ratings) + √(items/ratings)), at most 1. Netflix's is 0.2.

    The strongest pattern that pure noise shows in a rating matrix is in proportion to this. Dense
    data therefore needs weaker penalties, and its items, each visited more often, smaller steps.
    """
    counts = np.count_nonzero(data.ratings.counts), np.count_nonzero(data.item_counts)
    return min(1.0, 2.5 * float(np.sqrt(np.divide(counts, len(data.ratings))).sum()))


def _per_user(ratings: Ratings) -> float:
    return len(ratings) / int(np.count_nonzero(ratings.counts))


FactorSettingsT = TypeVar("FactorSettingsT", bound=FactorSettings)


class FactorModel(Model[FactorSettingsT], Refreshes, Updatable, Settles, FoldsIn, HasFactorRows):
    def __init__(self, settings: FactorSettingsT, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.factors = Factors(settings.factors, shape, self.layout(settings, shape))
        self.sparsity = np.ones(1)
        self.pace = 1.0  # see WarmStart

    @property
    def parameters(self) -> dict[str, Array]:
        count, items = self.factors.count, self.factors.items[:-1]
        items = items[:, 0] if items.shape[1] == 1 else items
        return {
            "user_factors": self.factors.users[:-1, :count],
            "item_factors": items[..., :count],
            "implicit_factors": self.factors.implicit[:-1, :count],
            "item_bias": items[..., count],
            "user_vectors": self.factors.vectors[:-1, :count],
            "sparsity": self.sparsity,
        }

    @classmethod
    @abstractmethod
    def layout(cls, settings: FactorSettingsT, shape: Shape) -> FactorLayout: ...

    @abstractmethod
    def kernel(self, decay: float, users_only: bool = False) -> "_kernels.active.FactorEpoch":
        """This model's FactorEpoch, with its own rates multiplied by `decay`."""

    @classmethod
    def memory(cls, settings: FactorSettingsT, shape: Shape, ratings: int) -> int:
        layout = cls.layout(settings, shape)
        rows = 2 * shape.users + (layout.item_rows + 1) * shape.items
        terms = layout.user_terms * shape.users + layout.item_terms * shape.items
        batch_users = settings.batch_users or schedule.largest_batch(shape.users, ratings)
        per_user = ratings / max(shape.users, 1)
        stripes = settings.stripes or schedule.choose_stripes(per_user, batch_users)
        return 2 * (rows * row_bytes(settings.factors) + 4 * terms) + schedule.memory(
            shape.users, stripes, batch_users, row_bytes(settings.factors)
        )

    def initialise(self, data: TrainingSet) -> None:
        settings, ratings = self.settings, data.ratings
        held_out = data.held_out if settings.held_out_pairs else ()
        unrated = reduce(Ratings.joined, held_out, Ratings.empty(ratings.user_count))
        batch_users = settings.batch_users or schedule.choose_batch(ratings)
        stripes = settings.stripes or schedule.choose_stripes(_per_user(ratings), batch_users)
        self.schedule = schedule.Schedule(ratings, unrated, data.item_counts, batch_users, stripes)
        self.sparsity[:] = sparsity(data) if settings.scale_to_data else 1.0
        random = self.random()
        for name, counts in [
            ("user_factors", ratings.counts),
            ("item_factors", data.item_counts),
            ("implicit_factors", data.item_counts),
        ]:
            fill_normal(self.parameters[name], settings.initial_stdev, random)
            self.parameters[name][counts == 0] = 0  # never trained, so as good as unknown

    def warm_start(self, earlier: Self, start: WarmStart, data: TrainingSet, threads: int) -> bool:
        """θ = θ_start + kept·(θ_earlier − θ_start), and then some passes over the new ratings.

        Stopping early is part of the penalty, so more epochs alone would overfit. A parameter that
        few ratings bear on grows with the sum of the rates, and this takes back as much as the
        repeated epochs will add. The others soon return to where their ratings hold them.
        """
        own, old, kept = self.factors, earlier.epoch_factors(), start.kept(self.settings.decay)
        self.pace = start.pace
        for name in ("users", "user_terms", *Factors.OF_ITEMS):
            rows = start.users if name in Factors.OF_USERS else start.items
            blend(getattr(own, name), rows, getattr(old, name)[rows], kept)
        if len(start.new):
            self._catch_up(start.new, ceil(CATCH_UP * kept * self._passes(start.epochs)), threads)
        return True

    def epoch_factors(self) -> Factors:
        """The arrays as the last epoch left them, before `finish`."""
        return self.factors

    def _catch_up(self, new: Ratings, passes: int, threads: int) -> None:
        """Steps on the new ratings alone, for the epochs that they missed.

        x is held still, since it would cost a visit to every old rating. p takes its steps too.
        """
        self.refresh(threads)
        own, part = self.factors, copy(self.factors)
        part.users, part.implicit = own.vectors, _kernels.active.aligned_zeros(*own.implicit.shape)
        kernel, rates = self.kernel(0.5, users_only=True), self._lane_rates(0.5)
        rates[2] += rates[4]
        rates[4:] = 0
        nothing, counts = Ratings.empty(new.user_count), new.item_counts(self.shape.items)
        batch = schedule.USUAL_BATCH_USERS
        stripes = schedule.choose_stripes(_per_user(new), batch)
        alone = schedule.Schedule(new, nothing, counts, batch, stripes)
        own.users -= own.vectors
        for number in range(passes):
            plan = alone.plan(self.random(7, number))
            kernel.run(plan, part, rates, self.settings.ratings_per_step, threads)
        own.users += own.vectors

    def settle(self, earlier: Self, start: WarmStart, threads: int) -> None:
        old, own = earlier.parameters, self.parameters
        for measured, rows, stretched in [
            ("user_vectors", start.users, ["user_factors", "implicit_factors"]),
            ("item_factors", start.items, ["item_factors"]),
        ]:
            rescale_factors(old[measured], own[measured], rows, [own[name] for name in stretched])
        self.refresh(threads)

    def _passes(self, epochs: int) -> int:
        """How many, at half the first epoch's rate, add up to the rates of this many epochs."""
        decay = self.settings.decay
        return round(2 * (epochs if decay == 1 else (1 - decay**epochs) / (1 - decay)))

    def train_epoch(self, epoch: int, threads: int) -> None:
        decay = self.pace * self.settings.decay**epoch
        plan = self.schedule.plan(self.random(1, epoch))
        self.kernel(decay).run(
            plan, self.factors, self._lane_rates(decay), self.settings.ratings_per_step, threads
        )

    def fold_in(self, ratings: Ratings, epochs: int, threads: int) -> Self:
        """Repeat training's steps on the users' side only.

        A user's x moves as it would have in training, but for that user alone, so no user affects
        another. The passes are at half the first epoch's rate, and add up to training's total.
        """
        folded = self.for_users(ratings.user_count)
        folded.factors = self.factors.for_users(ratings.user_count)
        folded.start_users(ratings)
        kernel, rates = self.kernel(0.5, users_only=True), self._lane_rates(0.5)
        per_step, passes = self.settings.ratings_per_step, self._passes(epochs)
        _kernels.active.fold_in(kernel, ratings, folded.factors, rates, per_step, passes, threads)
        return folded

    def start_users(self, ratings: Ratings) -> None:
        """Give the users who are being folded in their starting values, if those are not zero."""

    def _lane_rates(self, decay: float) -> Array:
        """Rows: η and 1 − η·λ for items, η and η·λ for p, η and η·λ for x."""
        settings, count, sparsity = self.settings, self.settings.factors, float(self.sparsity[0])
        rates = _kernels.active.aligned_zeros(6, count + 1)
        for row, lanes, step, rate_scale, penalty_scale in [
            (0, slice(count), settings.item_factors, sparsity, sparsity),
            (0, count, settings.item_bias, sparsity, 1),
            (2, slice(count), settings.user_factors, 1, sparsity),
            (4, slice(count), settings.implicit_factors, sparsity, sparsity),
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
        return _kernels.active.pair_scores(
            self.factors.vectors, self.factors.items, user_rows, item_rows, threads
        )

    def factor_rows(self, users: Array, items: Array) -> tuple[Array, Array]:
        count = self.factors.count
        return self.factors.vectors[users, :count], self.factors.items[items, :, :count]

    def all_scores(self, users: Array) -> Array:
        """[user, item] of b_i + q_i·v_u, for a model with one score per item."""
        lanes = slice(self.factors.count + 1)
        return inner_products(self.factors.vectors[users, lanes], self.factors.items[:-1, 0, lanes])
