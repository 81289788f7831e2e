"""SVD++ (the paper's eq. 1), fitted by squared error.

    prediction = μ + s·(b_u + b_i + q_i·v_u)

s is the ratings' standard deviation, so that one set of rates suits a scale of any width.
"""

import numpy as np

from ordrec_cli import _kernels
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError, setting
from ordrec_cli.models.base import RateAndPenalty, Shape, TrainingSet
from ordrec_cli.models.protocols import ChecksScale
from ordrec_cli.models.sgd.bias_start import start_biases
from ordrec_cli.models.sgd.factor_model import FactorLayout
from ordrec_cli.models.sgd.feature_model import FeatureModel, FeatureSettings
from ordrec_cli.models.sgd.heavy_users import HeavyUsers


class SVDppSettings(FeatureSettings):
    user_factors: RateAndPenalty = RateAndPenalty(rate=0.01, penalty=0.1)
    item_factors: RateAndPenalty = RateAndPenalty(rate=0.02, penalty=0.03)
    implicit_factors: RateAndPenalty = RateAndPenalty(rate=0.004, penalty=0.02)
    item_bias: RateAndPenalty = RateAndPenalty(rate=0.006, penalty=0.003)
    user_bias: RateAndPenalty = RateAndPenalty(rate=0.005, penalty=0.02)
    shrunk_biases: bool = True  # start from them, on data too sparse to learn them in time
    bias_start: bool = False  # start from them on any data
    use_positions: bool = False  # on a scale without numbers, count the levels as 1, 2, 3...


class SVDpp(FeatureModel[SVDppSettings], ChecksScale):
    title = "SVD++"
    settings_class = SVDppSettings
    has_distribution = False

    def __init__(self, settings: SVDppSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.moments = np.zeros(2)

    @property
    def parameters(self) -> dict[str, Array]:
        return super().parameters | {
            "user_bias": self.factors.user_terms[:-1, 0],
            "mean_and_stdev": self.moments,
        }

    @classmethod
    def layout(cls, settings: SVDppSettings, shape: Shape) -> FactorLayout:
        return FactorLayout()

    @classmethod
    def check_scale(cls, settings: SVDppSettings, scale: Scale) -> None:
        if not scale.numeric and not settings.use_positions:
            raise OrdrecError(
                f"SVD++ needs numbers, and the levels are {', '.join(scale.labels)}. "
                "Choose another model, or count them as 1, 2, 3... with "
                f"{setting('use_positions', True)}."
            )

    def initialise(self, data: TrainingSet) -> None:
        super().initialise(data)
        points = self.shape.scale.points
        mean = data.level_shares @ points
        self.moments[:] = mean, np.sqrt(data.level_shares @ (points - mean) ** 2)
        self.heavy_users = HeavyUsers(data)
        if self.settings.shrunk_biases:
            slopes = dict.fromkeys(["user_bias", "item_bias"], self.moments[1])
            heavy = bool(self.heavy_users.users)
            self.moments[0] += start_biases(self, data, slopes, curvature=1, heavy=heavy)

    def train_epoch(self, epoch: int, threads: int) -> None:
        super().train_epoch(epoch, threads)
        self.heavy_users.clear_rare_items(self)
        mean, stdev = self.moments
        for user, scores, shares in self.heavy_users.summaries(self, threads):
            target = (np.sum(shares * self.shape.scale.points) - mean) / stdev
            self.factors.user_terms[user] = target - scores.mean()

    def kernel(self, decay: float, users_only: bool = False) -> "_kernels.active.FactorEpoch":
        mean, stdev = self.moments
        targets = ((self.shape.scale.points - mean) / stdev).astype(np.float32)
        return _kernels.active.SvdppEpoch(targets, self.settings.user_bias.decayed(decay))

    def predict(self, query: Query, threads: int) -> Prediction:
        mean, stdev = self.moments
        standard = self.scores(query, threads)[0] + self.factors.user_terms[query.users, 0]
        score = mean + stdev * standard
        points = self.shape.scale.points
        return Prediction(score.clip(points[0], points[-1]), score)

    def gradients(
        self, query: Query, scores: Array, levels: Array, threads: int
    ) -> tuple[Array, Array]:
        mean, stdev = self.moments
        targets = (self.shape.scale.points[levels] - mean) / stdev
        return targets - scores - self.factors.user_terms[query.users, 0], np.ones(len(query))

    def ranking_scores(self, users: Array) -> Array | None:
        return self.scores_now(users)
