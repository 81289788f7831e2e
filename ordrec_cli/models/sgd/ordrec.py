"""OrdRec (the paper's eq. 3–13), fitted by log-likelihood.

    y = b_i + q_i·v_u        P(rating ≤ r) = σ(t_r − y)        t_{r+1} = t_r + exp(β_r)

A user's t_1 and β are offsets from global values, and the penalty pulls the offsets to zero, so a
user with few ratings has the population's scale. The same holds for an item's β, in the schemes
that have one.
"""

from typing import Literal, Self

import numpy as np
from pydantic import Field

from ordrec_cli import _kernels
from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.query import Query
from ordrec_cli.models.base import RateAndPenalty, Shape, TrainingSet
from ordrec_cli.models.protocols import HasThresholds, WarmStart
from ordrec_cli.models.sgd.bias_start import start_biases
from ordrec_cli.models.sgd.factor_model import FactorLayout
from ordrec_cli.models.sgd.feature_model import FeatureModel, FeatureSettings
from ordrec_cli.models.sgd.heavy_users import HeavyUsers, matching_thresholds
from ordrec_cli.system.late import special


class OrdRecSettings(FeatureSettings):
    user_factors: RateAndPenalty = RateAndPenalty(rate=0.007, penalty=0.2)
    item_factors: RateAndPenalty = RateAndPenalty(rate=0.08, penalty=0.006)
    implicit_factors: RateAndPenalty = RateAndPenalty(rate=0.006, penalty=0.08)
    item_bias: RateAndPenalty = RateAndPenalty(rate=0.02, penalty=0.003)
    first_threshold: RateAndPenalty = RateAndPenalty(rate=0.012, penalty=0.005)
    gaps: RateAndPenalty = RateAndPenalty(rate=0.003, penalty=0.003)
    # The global thresholds are the logits of the cumulative level frequencies, times this:
    # once scores explain part of the spread, the same frequencies need wider thresholds.
    widening: float = Field(default=1.1, gt=0, le=10)
    shrunk_biases: bool = True  # start from them, on data too sparse to learn them in time
    bias_start: bool = False  # start from them on any data
    ratings_per_gap_step: int = Field(default=32, ge=1, le=1000)
    # Who owns the gaps. `product` is eq. 14, exp(β_u + β_i); `sum` is eq. 15, exp(β_u) + exp(β_i).
    thresholds: Literal["global", "user", "item", "product", "sum"] = "user"

    @property
    def user_gaps(self) -> bool:
        return self.thresholds not in ("global", "item")

    @property
    def item_gaps(self) -> bool:
        return self.thresholds not in ("global", "user")

    @property
    def rates(self) -> dict[str, RateAndPenalty]:
        steps = super().rates
        return {
            name: steps[name] for name in steps if name != "gaps" or self.thresholds != "global"
        }


class OrdRec(FeatureModel[OrdRecSettings], HasThresholds):
    title = "OrdRec"
    settings_class = OrdRecSettings
    user_bias_sign = -1  # a higher first threshold means lower ratings

    def __init__(self, settings: OrdRecSettings, shape: Shape) -> None:
        super().__init__(settings, shape)
        self.first_threshold = np.zeros(1, dtype=np.float32)
        self.log_gaps = np.zeros(len(shape.scale) - 2, dtype=np.float32)

    @property
    def parameters(self) -> dict[str, Array]:
        parameters = super().parameters | {
            "global_first_threshold": self.first_threshold,
            "global_gaps": self.log_gaps,
            "first_threshold": self.factors.user_terms[:-1, 0],
        }
        if self.settings.user_gaps:
            parameters["gaps"] = self.factors.user_terms[:-1, 1:]
        if self.settings.item_gaps:
            parameters["item_gaps"] = self.factors.item_terms[:-1, 1 : 1 + len(self.log_gaps)]
        return parameters

    @classmethod
    def layout(cls, settings: OrdRecSettings, shape: Shape) -> FactorLayout:
        levels = len(shape.scale)
        return FactorLayout(user_terms=levels - 1, item_terms=levels * settings.item_gaps)

    def initialise(self, data: TrainingSet) -> None:
        super().initialise(data)
        self.level_counts = data.level_shares * len(data.ratings)
        below = np.cumsum(data.level_shares)[:-1]
        thresholds = self.settings.widening * np.log(below / (1 - below))
        self.first_threshold[:] = thresholds[0]
        self.log_gaps[:] = np.log(np.diff(thresholds))
        self.heavy_users = HeavyUsers(data)
        if self.settings.shrunk_biases:
            slope = np.sum(np.diff(self.shape.scale.points) * below * (1 - below))
            slopes = {"first_threshold": -slope, "item_bias": slope}
            curvature = (1 - np.sum(data.level_shares**3)) / 3  # the Fisher information in y
            shift = start_biases(self, data, slopes, curvature, heavy=bool(self.heavy_users.users))
            self.first_threshold -= shift / slope

    def warm_start(self, earlier: Self, start: WarmStart, data: TrainingSet, threads: int) -> bool:
        if self.settings.thresholds == "global":  # the one scheme that learns them
            self.log_gaps[:] = earlier.log_gaps
        return super().warm_start(earlier, start, data, threads)

    def kernel(self, decay: float, users_only: bool = False) -> "_kernels.active.FactorEpoch":
        settings, kernels = self.settings, _kernels.active
        shared = self.first_threshold[0], self.log_gaps, settings.first_threshold.decayed(decay)
        user_gaps = settings.gaps.decayed(decay * settings.user_gaps)
        if settings.item_gaps:
            item_gaps = settings.gaps.decayed(0 if users_only else decay)
            return kernels.PairGapsEpoch(
                *shared, user_gaps, item_gaps, settings.thresholds == "sum"
            )
        if settings.thresholds == "global" and not users_only:
            # One step of rate 1 at the end leaves each user's summed gradient in their offsets.
            return kernels.UserGapsEpoch(*shared, {"rate": 1, "penalty": 0}, 2**31 - 1)
        return kernels.UserGapsEpoch(*shared, user_gaps, settings.ratings_per_gap_step)

    def train_epoch(self, epoch: int, threads: int) -> None:
        super().train_epoch(epoch, threads)
        if self.settings.thresholds == "global":
            self._step_global_gaps()
        self.heavy_users.clear_rare_items(self)
        for user, scores, shares in self.heavy_users.summaries(self, threads):
            self._set_thresholds(user, matching_thresholds(scores, shares), shares)

    def _set_thresholds(self, user: int, thresholds: Array, shares: Array) -> None:
        """Come as near as the scheme allows, for an item with no gaps of its own."""
        terms, gaps = self.factors.user_terms[user], np.exp(self.log_gaps)
        if self.settings.user_gaps:
            ratios = np.diff(thresholds) / gaps
            additive = self.settings.thresholds == "sum"
            offsets = np.maximum(2 * ratios - 1 if additive else ratios, 1e-4)
            terms[1:] = np.log(offsets)
            gaps = gaps * ((offsets + 1) / 2 if additive else offsets)
        misses = thresholds - self.first_threshold - np.append(0, np.cumsum(gaps))
        terms[0] = np.average(misses, weights=shares[:-1] + shares[1:])

    def _step_global_gaps(self) -> None:
        """Newton's step, with a bound on the curvature that lets all gaps move at once."""
        gradients, gaps = self.factors.user_terms[:, 1:], np.exp(self.log_gaps)
        higher = np.cumsum(self.level_counts[::-1])[::-1][2:]
        curvature = 1 + self.level_counts[1:-1] + gaps * gaps.sum() * higher / 3
        self.log_gaps += gradients.sum(axis=0, dtype=np.float64) / curvature
        gradients[:] = 0

    def predict(self, query: Query, threads: int) -> Prediction:
        scores, variances = self.scores(query, threads)
        probabilities = self._probabilities(query, scores, threads)
        if variances is not None:  # average over the unknown effects, by Gauss-Hermite's 3 points
            probabilities *= 2 / 3
            for step in (-np.sqrt(3 * variances), np.sqrt(3 * variances)):
                probabilities += self._probabilities(query, scores + step, threads) / 6
        return self.from_distribution(probabilities)

    def gradients(
        self, query: Query, scores: Array, levels: Array, threads: int
    ) -> tuple[Array, Array]:
        """g = P(a lower level) − P(a higher level), and w = (1 − Σ P³)/3."""
        chances = self._probabilities(query, scores, threads)
        sides = np.sign(np.subtract.outer(*[np.arange(chances.shape[1], dtype=float)] * 2))
        cubes = einsum("ns,ns,ns->n", chances, chances, chances)
        gradients = einsum("ns,ns->n", chances, sides.take(levels, axis=0))
        return gradients, np.maximum(1 - cubes, 1e-6) / 3

    def whole_user_bias(self) -> Array:
        """A wider gap raises the thresholds above it, for the ratings that lie next to those."""
        near = self.level_counts[:-1] + self.level_counts[1:]
        raised = 1 - np.cumsum(near)[:-1] / near.sum()
        gaps = np.exp(self.log_gaps) / (2 if self.settings.thresholds == "sum" else 1)
        widened = np.expm1(self.factors.user_terms[:, 1:])
        return np.asarray(self._user_bias - einsum("us,s->u", widened, gaps * raised))

    def _probabilities(self, query: Query, scores: Array, threads: int) -> Array:
        users, items = self.shape.rows_of(query)
        return _kernels.active.ordinal_probabilities(
            scores,
            users,
            self.first_threshold[0],
            self.log_gaps,
            self.factors.user_terms,
            threads,
            items,
            self.factors.item_terms,
            additive=self.settings.thresholds == "sum",
        )

    def user_thresholds(self, item_counts: Array) -> Array:
        factors, shares = self.factors, item_counts[: self.shape.items] / item_counts.sum()
        own, items = factors.user_terms[:-1].astype(float), np.zeros(1)
        if self.settings.item_gaps:
            items = einsum("i,is->s", shares, self.parameters["item_gaps"])
        users, items = np.exp(own[:, 1:]), np.exp(items)
        widths = (users + items) / 2 if self.settings.thresholds == "sum" else users * items
        average = einsum("i,if->f", shares, factors.items[:-1, 0])
        own[:, 0] += self.first_threshold - einsum("uf,f->u", factors.vectors[:-1], average)
        own[:, 1:] = np.exp(self.log_gaps) * widths
        return own.cumsum(axis=1)

    def noise_cdf(self, distances: Array) -> Array:
        return np.asarray(special.expit(distances))

    def ranking_scores(self, users: Array) -> Array | None:
        # An item with no rating in the present period has a wider distribution than the others.
        uneven = self.settings.item_gaps or self.items_drift
        return None if uneven else self.scores_now(users)
