"""MF-IPS (Schnabel et al., 2016): the usual baseline for a test on ratings of random items.

    prediction = μ + b_u + b_i + p_u·q_i

Alternating least squares minimises Σ w_r·error² + λ·(Σ |p_u|² + Σ |q_i|²) + λ_b·(Σ b_u² + Σ b_i²).
A rating's weight is the inverse of its naive-Bayes propensity, scaled to a mean of 1:

    w_r = P(r) / P(r | chosen)

P(r) comes from the random sample. The rank and the penalties are those with the least squared
error on validation, weighted in the same way.
"""

from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import product

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError
from ordrec_cli.evaluation.metrics import rating_sums
from ordrec_cli.evaluation.names import applicable_metrics
from ordrec_cli.experiment.checkpoints import Checkpoint
from ordrec_cli.experiment.measures import Measures, measure_slices
from ordrec_cli.experiment.samples import Sample
from ordrec_cli.experiment.tasks import Task
from ordrec_cli.models.liking import liked_level
from ordrec_cli.trained import FitOn

RANKS = (5, 10, 20, 40)
PENALTIES = (1, 2, 4, 8, 12, 16, 24, 32, 64)
SWEEPS = 10


@dataclass(frozen=True)
class Choice:
    rank: int
    penalty: float
    bias_penalty: float


def inverse_propensities(chosen: Ratings, sample: Ratings, levels: int) -> Array:
    """By level. One is added to each count, since a small sample may lack a level."""
    random, seen = sample.level_counts(levels) + 1, chosen.level_counts(levels) + 1
    return np.asarray(random / random.sum() / (seen / seen.sum()))


def predicted(
    data: Dataset, fitted: Ratings, asked: Ratings, level_weights: Array, choice: Choice, seed: int
) -> Array:
    """Fit on some ratings, and predict others."""
    from scipy.sparse import csr_array  # slow to import

    points, shape = data.scale.points, (len(data.users), len(data.items))
    values, weights = points[fitted.levels], level_weights[fitted.levels]
    mean = np.average(values, weights=weights)
    w = csr_array((weights, fitted.items, fitted.offsets), shape)
    wr = csr_array((weights * (values - mean), fitted.items, fitted.offsets), shape)
    ridge = np.diag([choice.bias_penalty, *[choice.penalty] * choice.rank])

    def solved(w: csr_array, wr: csr_array, other: Array) -> Array:
        """One side, given the other. Each row is a bias and then the factors."""
        x = np.column_stack([np.ones(len(other)), other[:, 1:]])
        grams = np.stack([w @ (x * column[:, None]) for column in x.T], axis=1) + ridge
        return np.linalg.solve(grams, (wr @ x - w @ (x * other[:, :1]))[..., None])[..., 0]

    items = np.random.default_rng(seed).normal(0, 0.1, (shape[1], 1 + choice.rank))
    for _ in range(SWEEPS):
        users = solved(w, wr, items)
        items = solved(w.T, wr.T, users)
    p, q = users[asked.users], items[asked.items]
    scores = mean + p[:, 0] + q[:, 0] + np.sum(p[:, 1:] * q[:, 1:], axis=1)
    return np.asarray(scores.clip(points[0], points[-1]))


def chosen_on_validation(data: Dataset, level_weights: Array, seed: int) -> Choice:
    """The biases' penalty, then the rank with the factors' penalty, then the first again."""
    held = data.validation
    if not len(held):
        raise OrdrecError("The row mf-ips chooses its settings on validation, which is empty.")

    @cache
    def error(choice: Choice) -> float:
        found = predicted(data, data.train, held, level_weights, choice, seed)
        return float(level_weights[held.levels] @ (found - data.scale.points[held.levels]) ** 2)

    best = min((Choice(0, 0, one) for one in PENALTIES), key=error)
    best = min((Choice(*one, best.bias_penalty) for one in product(RANKS, PENALTIES)), key=error)
    return min((replace(best, bias_penalty=one) for one in PENALTIES), key=error)


@dataclass(frozen=True)
class IpsRun:
    choice: Choice
    measures: Measures


@dataclass(frozen=True, kw_only=True)
class IpsTask(Task[IpsRun]):
    """Choose the settings on validation, fit, and measure on the test split less the sample."""

    result_class = IpsRun
    sample: Sample
    fit_on: FitOn
    by: tuple[str, ...]
    liked: str | float | None

    def key_parts(self) -> object:
        columns = self.data.columns_fingerprint if self.by else ""
        return asdict(self.sample), self.fit_on, self.by, self.liked, columns

    def work(self, threads: int, checkpoint: Checkpoint) -> IpsRun:
        (data, sample), seed = self.sample.drawn_from(self.data.load()), self.settings.seed
        fitted = data.train if self.fit_on == "train" else data.train.joined(data.validation)
        weights = inverse_propensities(fitted, sample.train, len(data.scale))
        choice = chosen_on_validation(data, weights, seed)
        expected = predicted(data, fitted, data.test, weights, choice, seed)
        prediction = Prediction(expected, expected)
        metrics, liked = applicable_metrics(distribution=False), liked_level(data.scale, self.liked)
        sums = rating_sums(data.test, prediction, data.scale, metrics, liked)
        slices = measure_slices(data, prediction, self.fit_on, self.by, self.liked)
        return IpsRun(choice, Measures(sums, slices))
