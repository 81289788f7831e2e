"""The restricted Boltzmann machine of Salakhutdinov, Mnih and Hinton (ICML 2007).

    P(h_j = 1 | ratings) = σ(c_j + Σ_{i in R(u)} W[i, r_ui, j])
    P(item i at level r | h) = softmax_r(d[u, r] + b[i, r] + W[i, r]·h)

d is ours: the user's tilt, from `tilts.py`, which is fitted first and then held still. With it,
h − ½ takes the place of h.
It learns by contrastive divergence on batches of users, and predicts by one mean-field pass.
"""

from typing import Self

import numpy as np
from pydantic import Field

from ordrec_cli import _kernels
from ordrec_cli._kernels.limits import MAX_STRIPES
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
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
from ordrec_cli.models.sgd.tilts import Tilts, item_tilts, standard_positions

BATCH_USERS = 100  # which the default rates suit
LEAST_STEPS, MOST_MERGED = 128, 10  # an epoch's steps with merged batches, and batches in one


def merged_batches(ratings: Ratings) -> int:
    """A step rewrites all the rows of each item in it, so a rating costs less in a larger one."""
    users = np.count_nonzero(ratings.counts)
    return int(np.clip(users // (BATCH_USERS * LEAST_STEPS), 1, MOST_MERGED))


def weights_by_count(users: int, merged: int) -> Array:
    """[n]: the weights of an item's summed gradient and of its penalty, if a step has n ratings.

    A batch divides the sum by the root of its ratings. That gives every item the same noise, so one
    rate suits both rare items and those that everyone rates. A step that merges k batches stands
    for the m = k·(1 − (1 − 1/k)^n) of them that would hold the item, with n/m ratings in each.
    """
    counts = np.arange(users + 1).clip(1)
    batches = merged * (1 - (1 - 1 / merged) ** counts)
    return np.column_stack([1 / np.sqrt(counts / batches), batches]).astype(np.float32)


class RBMSettings(Settings):
    weights: RateAndPenalty = RateAndPenalty(rate=0.01, penalty=0.01)
    visible_bias: RateAndPenalty = RateAndPenalty(rate=0.0002, penalty=0)
    hidden_bias: RateAndPenalty = RateAndPenalty(rate=0.02, penalty=0)
    momentum: float = Field(default=0.8, ge=0, lt=1)
    decay: float = Field(default=0.95, gt=0, le=1)
    initial_stdev: float = Field(default=0.03, ge=0, le=100)
    shrunk_biases: bool = True  # add d, start b from the items' tilts, and centre h
    # Without shrunk biases, how strongly W's start leans on the order of the levels
    initial_tilt: float = Field(default=1.0, ge=0, le=10)
    epochs_per_gibbs_step: int = Field(default=30, ge=1)  # the chain grows by one step this often
    max_gibbs_steps: int = Field(default=3, ge=1, le=100)
    # None is 100, and then large data merges batches.
    batch_users: int | None = Field(default=None, ge=1, le=schedule.MAX_BATCH_USERS)
    stripes: int = Field(default=16, ge=1, le=MAX_STRIPES)
    search_ranges = Settings.search_ranges | {"decay": (0.92, 1)}

    @property
    def centre(self) -> float:
        """Subtracted from h. Else the units' common half would learn unshrunk item biases in W."""
        return 0.5 * self.shrunk_biases


class RBM(Model[RBMSettings], Refreshes, Updatable, Settles, FoldsIn, HasFactorRows):
    title = "RBM"
    settings_class = RBMSettings

    def __init__(self, settings: RBMSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        zeros, units = _kernels.active.aligned_zeros, settings.factors
        # Lane `units` of a row of weights is the visible bias, and of a hidden vector a fixed 1.
        self.weights = zeros(shape.items + 1, len(shape.scale), units + 1)
        self.hidden_bias = zeros(units + 1)
        self.tilts = Tilts(shape)
        self.pace = 1.0  # see WarmStart
        self._new_users()

    def _new_users(self) -> None:
        self.hidden = _kernels.active.aligned_zeros(self.shape.users + 1, self.settings.factors + 1)
        self.hidden[:, self.settings.factors] = 1

    @property
    def parameters(self) -> dict[str, Array]:
        """The rows for unknown ids are not zero here, so they are saved too."""
        units = self.settings.factors
        return {
            "weights": self.weights[..., :units],
            "visible_bias": self.weights[..., units],
            "hidden_bias": self.hidden_bias[:units],
            "user_vectors": self.hidden[:, :units],
        } | (self.tilts.parameters if self.settings.shrunk_biases else {})

    @classmethod
    def memory(cls, settings: RBMSettings, shape: Shape, ratings: int) -> int:
        rows = 3 * shape.items * len(shape.scale) + 2 * shape.users
        size, batch_users = row_bytes(settings.factors), settings.batch_users
        return rows * size + schedule.memory(
            shape.users, settings.stripes, batch_users or BATCH_USERS * MOST_MERGED, size
        )

    def initialise(self, data: TrainingSet) -> None:
        settings, ratings = self.settings, data.ratings
        nothing = Ratings.empty(ratings.user_count)
        self.merged = 1 if settings.batch_users else merged_batches(ratings)
        batch_users = settings.batch_users or BATCH_USERS * self.merged
        self.schedule = schedule.Schedule(
            ratings, nothing, data.item_counts, batch_users, settings.stripes
        )
        self.training_state = {
            "velocity": _kernels.active.aligned_zeros(*self.weights.shape),
            "hidden_velocity": np.zeros_like(self.hidden_bias),
        }
        weights = self.parameters["weights"]
        fill_normal(weights[:-1], settings.initial_stdev, self.random())
        weights[:-1][data.item_counts == 0] = 0
        if settings.shrunk_biases:
            tilts = self.tilts
            tilts.fit(data)
            self.parameters["visible_bias"][:] = tilts.level_bias + np.outer(tilts.items, tilts.z)
        else:
            self._start_ordered(data)

    def _start_ordered(self, data: TrainingSet) -> None:
        """With no user biases, the hidden units must do their job."""
        settings, units = self.settings, self.settings.factors
        weights, positions = self.parameters["weights"], standard_positions(data)
        tilts = np.append(item_tilts(data), 0)
        self.parameters["visible_bias"][:] = np.log(data.level_shares) + np.outer(tilts, positions)
        if units > 1:
            # Pairs of opposite units, each switching at its own mean rating, read a user's
            # generosity from the start. Alone, every item would have to learn that separately.
            pairs = units // 2
            switches = 3 * ((np.arange(pairs) + 0.5) / pairs - 0.5)
            pattern = settings.initial_tilt / pairs * (positions[:, None] - switches)
            weights[..., :pairs] += pattern
            weights[..., pairs : 2 * pairs] -= pattern

    def warm_start(self, earlier: Self, start: WarmStart, data: TrainingSet, threads: int) -> bool:
        """As in `FactorModel`. Users have nothing to keep, since their ratings give all of it."""
        kept, self.pace = start.kept(self.settings.decay), start.pace
        blend(self.weights, start.items, earlier.weights[start.items], kept)
        self.hidden_bias[:] = earlier.hidden_bias
        return True

    def settle(self, earlier: Self, start: WarmStart, threads: int) -> None:
        weights = self.parameters["weights"]
        rescale_factors(earlier.parameters["weights"], weights, start.items, [weights])
        self.refresh(threads)

    def train_epoch(self, epoch: int, threads: int) -> None:
        settings, units = self.settings, self.settings.factors
        decay = self.pace * settings.decay**epoch
        rate, shrink = _kernels.active.aligned_zeros(2, units + 1)
        for lanes, step in [(slice(units), settings.weights), (units, settings.visible_bias)]:
            rate[lanes], shrink[lanes] = decay * step.rate, decay * step.rate * step.penalty
        gibbs_steps = min(1 + epoch // settings.epochs_per_gibbs_step, settings.max_gibbs_steps)
        hidden_rate = settings.hidden_bias.decayed(decay * self.merged)
        by_count = weights_by_count(self.schedule.batch_users, self.merged)
        _kernels.active.RbmEpoch(
            rate, shrink, by_count, hidden_rate, settings.momentum, gibbs_steps, self.tilts
        ).run(
            self.schedule.plan(self.random(1, epoch)),
            self.weights,
            self.training_state["velocity"],
            self.hidden_bias,
            self.training_state["hidden_velocity"],
            units,
            settings.centre,
            threads,
        )

    def refresh(self, threads: int) -> None:
        self._infer_hidden(self.schedule.rated, threads)

    def fold_in(self, ratings: Ratings, epochs: int, threads: int) -> Self:
        folded = self.for_users(ratings.user_count)
        folded._new_users()
        folded._infer_hidden(ratings, threads)
        if self.settings.shrunk_biases:
            folded.tilts = self.tilts.fold_in(ratings)
        return folded

    def _infer_hidden(self, rated: Ratings, threads: int) -> None:
        units = self.settings.factors
        for ratings, out in [(rated, self.hidden), (Ratings.empty(1), self.hidden[-1:])]:
            _kernels.active.hidden_vectors(
                ratings, self.weights, self.hidden_bias, units, self.settings.centre, out, threads
            )

    def factor_rows(self, users: Array, items: Array) -> tuple[Array, Array]:
        units = self.settings.factors
        return self.hidden[users, :units], self.weights[items, :, :units]

    def predict(self, query: Query, threads: int) -> Prediction:
        users, items = self.shape.rows_of(query)
        scores = _kernels.active.pair_scores(self.hidden, self.weights, users, items, threads)
        if self.settings.shrunk_biases:
            scores += np.outer(self.tilts.users[users], self.tilts.z)
        return self.from_distribution(_kernels.active.softmax(scores, threads))
