"""OrdRec (the paper's eq. 3–13), fitted by log-likelihood.

    y = b_i + q_i·v_u        P(rating ≤ r) = σ(t_r − y)        t_{r+1} = t_r + exp(β_r)

A user's t_1 and β are offsets from global values, and the penalty pulls the offsets to zero, so a
user with few ratings has the population's scale.
"""

from typing import Any

import numpy as np
from pydantic import Field

from ordrec_cli import _kernels
from ordrec_cli.metrics import Prediction
from ordrec_cli.models.base import Shape, Step, TrainingSet
from ordrec_cli.models.factor_model import FactorModel, FactorSettings
from ordrec_cli.ratings import Array


class OrdRecSettings(FactorSettings):
    user_factors: Step = Step(rate=0.007, penalty=0.2)
    item_factors: Step = Step(rate=0.08, penalty=0.006)
    implicit_factors: Step = Step(rate=0.006, penalty=0.08)
    item_bias: Step = Step(rate=0.02, penalty=0.003)
    first_threshold: Step = Step(rate=0.012, penalty=0.005)
    gaps: Step = Step(rate=0.003, penalty=0.003)
    # The global thresholds are the logits of the cumulative level frequencies, times this:
    # once scores explain part of the spread, the same frequencies need wider thresholds.
    widening: float = Field(default=1.1, gt=0, le=10)
    ratings_per_gap_step: int = Field(default=32, ge=1, le=1000)


class OrdRec(FactorModel[OrdRecSettings]):
    title = "OrdRec"
    settings_class = OrdRecSettings

    def __init__(self, settings: OrdRecSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.first_threshold = np.zeros(1, dtype=np.float32)
        self.log_gaps = np.zeros(len(shape.scale) - 2, dtype=np.float32)
        self.parameters |= {
            "global_first_threshold": self.first_threshold,
            "global_gaps": self.log_gaps,
            "first_threshold": self.factors.user_terms[:-1, 0],
            "gaps": self.factors.user_terms[:-1, 1:],
        }

    @classmethod
    def layout(cls, settings: OrdRecSettings, shape: Shape) -> tuple[int, int]:
        return 1, len(shape.scale) - 1

    def start(self, data: TrainingSet) -> None:
        super().start(data)
        below = np.cumsum(data.level_shares)[:-1]
        thresholds = self.settings.widening * np.log(below / (1 - below))
        self.first_threshold[:] = thresholds[0]
        self.log_gaps[:] = np.log(np.diff(thresholds))

    def kernel(self, decay: float) -> Any:
        return _kernels.active.UserGapsEpoch(
            self.first_threshold[0],
            self.log_gaps,
            self.settings.first_threshold.decayed(decay),
            self.settings.gaps.decayed(decay),
            self.settings.ratings_per_gap_step,
        )

    def predict(self, users: Array, items: Array, threads: int) -> Prediction:
        users, items = self.rows_of(users, items)
        scores = self.pair_scores(users, items, threads)[:, 0]
        return self.from_distribution(
            _kernels.active.ordinal_probabilities(
                scores,
                users,
                self.first_threshold[0],
                self.log_gaps,
                self.factors.user_terms,
                threads,
            )
        )
