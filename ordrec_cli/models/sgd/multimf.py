"""MultiMF (the paper's eq. 19–22): levels as unordered classes, fitted by log-likelihood.

    s_r = μ_r + b_u^r + b_i^r + q_i^r·v_u        P(r) = softmax(s)_r

μ_r is fixed. It and the starting biases come from `tilts.py`, or else from the levels' frequencies.
"""

import numpy as np
from pydantic import Field

from ordrec_cli import _kernels
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.base import RateAndPenalty, Shape, TrainingSet
from ordrec_cli.models.sgd.factor_model import FactorLayout, FactorModel, FactorSettings
from ordrec_cli.models.sgd.tilts import Tilts, item_tilts, standard_positions

MAX_POSITION = 2.5  # a rare level lies many standard deviations out, which would magnify each step


class MultiMFSettings(FactorSettings):
    user_factors: RateAndPenalty = RateAndPenalty(rate=0.04, penalty=0.12)
    item_factors: RateAndPenalty = RateAndPenalty(rate=0.035, penalty=0.02)
    implicit_factors: RateAndPenalty = RateAndPenalty(rate=0.008, penalty=0.05)
    item_bias: RateAndPenalty = RateAndPenalty(rate=0.003, penalty=0.001)
    user_bias: RateAndPenalty = RateAndPenalty(rate=0.007, penalty=0.02)
    shrunk_biases: bool = True  # start the biases from the users' and items' tilts
    # How strongly the start leans on the order of the levels. 0 starts from noise alone.
    initial_tilt: float = Field(default=0.5, ge=0, le=10)


class MultiMF(FactorModel[MultiMFSettings]):
    title = "MultiMF"
    settings_class = MultiMFSettings

    def __init__(self, settings: MultiMFSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.level_bias = np.zeros(len(shape.scale), dtype=np.float32)
        self.tilts = Tilts(shape)

    @property
    def parameters(self) -> dict[str, Array]:
        return (
            super().parameters
            | {
                "level_bias": self.level_bias,
                "unknown_item_factors": self.factors.items[-1, :, : self.settings.factors],
                "user_bias": self.factors.user_terms[:-1],
            }
            | (self.tilts.parameters if self.settings.shrunk_biases else {})
        )

    @classmethod
    def layout(cls, settings: MultiMFSettings, shape: Shape) -> FactorLayout:
        return FactorLayout(item_rows=len(shape.scale), user_terms=len(shape.scale))

    def initialise(self, data: TrainingSet) -> None:
        super().initialise(data)
        positions, tilts = standard_positions(data), self.tilts
        self.level_bias[:] = np.log(data.level_shares)
        if self.settings.shrunk_biases:
            tilts.fit(data)
            self.level_bias[:] = tilts.level_bias
            np.outer(tilts.users, tilts.z, out=self.factors.user_terms)
            self.parameters["item_bias"][:] = np.outer(tilts.items[:-1], tilts.z)
            limited = positions * min(1, MAX_POSITION / np.abs(positions).max())
            self._start_factors(data, limited, tilts.items[:-1] / np.ptp(positions))
        elif self.settings.initial_tilt:
            means = item_tilts(data)
            self.parameters["item_bias"][:] = np.outer(means, positions)
            self._start_factors(data, positions, means)

    def start_users(self, ratings: Ratings) -> None:
        if self.settings.shrunk_biases:
            self.tilts = self.tilts.fold_in(ratings)
            np.outer(self.tilts.users, self.tilts.z, out=self.factors.user_terms)

    def _start_factors(self, data: TrainingSet, positions: Array, means: Array) -> None:
        """Alone, each item would have to discover from its few ratings that levels are ordered.

        Three factors start as a user's generosity, their agreement with the item's mean rating,
        and their taste for popular items.
        """
        counts = np.append(data.item_counts, 0)  # the last row is the unknown item's
        popularity = np.log1p(counts) - np.average(np.log1p(counts), weights=counts)
        traits = [np.ones(len(counts)), np.append(means, 0), popularity / 3]
        for factor, trait in enumerate(traits[: self.settings.factors]):
            self.factors.items[..., factor] += self.settings.initial_tilt * np.outer(
                trait, positions
            )

    def kernel(self, decay: float, users_only: bool = False) -> "_kernels.active.FactorEpoch":
        return _kernels.active.MultimfEpoch(self.level_bias, self.settings.user_bias.decayed(decay))

    def predict(self, query: Query, threads: int) -> Prediction:
        users, items = self.shape.rows_of(query)
        scores = self.pair_scores(users, items, threads)
        scores += self.factors.user_terms[users]
        scores += self.level_bias
        return self.from_distribution(_kernels.active.softmax(scores, threads))
