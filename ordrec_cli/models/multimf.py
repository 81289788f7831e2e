"""MultiMF (the paper's eq. 19–22): levels as unordered classes, fitted by log-likelihood.

    s_r = μ_r + b_u^r + b_i^r + q_i^r·v_u        P(r) = softmax(s)_r

μ_r is the log frequency of level r.
"""

from typing import Any

import numpy as np
from pydantic import Field

from ordrec_cli import _kernels
from ordrec_cli.metrics import Prediction
from ordrec_cli.models.base import Shape, Step, TrainingSet
from ordrec_cli.models.factor_model import FactorModel, FactorSettings
from ordrec_cli.models.level_prior import item_tilts, standard_positions
from ordrec_cli.ratings import Array


class MultiMFSettings(FactorSettings):
    user_factors: Step = Step(rate=0.02, penalty=0.1)
    item_factors: Step = Step(rate=0.03, penalty=0.01)
    implicit_factors: Step = Step(rate=0.004, penalty=0.05)
    item_bias: Step = Step(rate=0.01, penalty=0.01)
    user_bias: Step = Step(rate=0.01, penalty=0.02)
    # How strongly the start leans on the order of the levels. 0 starts from noise alone.
    initial_tilt: float = Field(default=0.3, ge=0, le=10)
    item_tilt: float = 1


class MultiMF(FactorModel[MultiMFSettings]):
    title = "MultiMF"
    settings_class = MultiMFSettings

    def __init__(self, settings: MultiMFSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.level_bias = np.zeros(len(shape.scale), dtype=np.float32)
        self.parameters["level_bias"] = self.level_bias
        self.parameters["user_bias"] = self.factors.user_terms[:-1]

    @classmethod
    def layout(cls, settings: MultiMFSettings, shape: Shape) -> tuple[int, int]:
        return len(shape.scale), len(shape.scale)

    def start(self, data: TrainingSet) -> None:
        super().start(data)
        self.level_bias[:] = np.log(data.level_shares)
        if self.settings.initial_tilt:
            # Alone, each item would have to discover from its few ratings that levels are ordered.
            positions = standard_positions(data)
            self.parameters["item_factors"][:, :, :1] += self.settings.initial_tilt * positions[:, None]
            self.parameters["item_bias"][:] = self.settings.item_tilt * np.outer(item_tilts(data), positions)

    def kernel(self, decay: float) -> Any:
        return _kernels.active.MultimfEpoch(self.level_bias, self.settings.user_bias.decayed(decay))

    def predict(self, users: Array, items: Array, threads: int) -> Prediction:
        users, items = self.rows_of(users, items)
        scores = self.pair_scores(users, items, threads)
        scores += self.factors.user_terms[users]
        scores += self.level_bias
        return self.from_distribution(_kernels.active.softmax(scores, threads))
