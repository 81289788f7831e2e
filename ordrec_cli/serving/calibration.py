"""Wrapping another recommender: per-user thresholds that turn its scores into distributions.

    P(rating ≤ r) = σ(t_r^u − a·s)        s is the score, standardised

The slope a, the global thresholds and each user's offsets maximise the log-likelihood, less
λ/2 times the squares of the offsets. With no factors to learn, L-BFGS can find that maximum.
"""

from dataclasses import dataclass, replace

import numpy as np

from ordrec_cli import _kernels
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ids import IdMap
from ordrec_cli.data.prediction import Prediction
from ordrec_cli.data.scale import Scale
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.io.readers.scores import ScoredRatings
from ordrec_cli.system.late import special

PENALTIES = (1000.0, 100.0, 30.0, 10.0, 3.0, 1.0)
GLOBAL_PENALTY = 0.01  # keeps the maximum finite when a level is unused or scores are perfect
CHOOSING_ROWS = 100_000  # about how many rows choose the penalties


@dataclass(frozen=True, eq=False)
class Calibration:
    users: IdMap
    scale: Scale
    score_map: Array  # y = score_map[0]·(score − score_map[1])
    global_terms: Array  # t_1, then β
    user_terms: Array  # offsets from those; the last row, of zeros, is an unknown user's
    penalties: Array  # λ of the offsets of t_1, and of β

    def __repr__(self) -> str:
        return f"<Calibration: {len(self.users):,} users, {len(self.scale)} levels>"

    def predict(self, users: Array, scores: Array) -> Prediction:
        slope, centre = self.score_map
        probabilities = _kernels.active.ordinal_probabilities(
            slope * (scores - centre),
            (users % len(self.user_terms)).astype(np.int32),
            self.global_terms[0],
            self.global_terms[1:],
            self.user_terms,
            1,
        )
        return Prediction.of(probabilities, self.scale, self.scale.points)


def calibrate(rows: ScoredRatings, seed: int = 0) -> Calibration:
    """The two penalties are chosen in turn, by the likelihood of a random quarter of the rows."""
    if not 0 < rows.scores.std() < np.inf:
        raise OrdrecError(
            f"The scores are all equal, or too large to use. Check {option('columns')}."
        )
    random = np.random.default_rng(seed)
    sampled = random.random(len(rows.user_ids)) * len(rows.users) < CHOOSING_ROWS
    sample = np.flatnonzero(sampled[rows.users])
    held = random.random(len(sample)) < 0.25
    learning, held_out = _part(rows, sample[~held]), _part(rows, sample[held])

    def loss(penalties: tuple[float, float]) -> float:
        probabilities = (
            _fit(learning, penalties).predict(held_out.users, held_out.scores).probabilities
        )
        assert probabilities is not None
        return float(-np.log(probabilities[np.arange(len(probabilities)), held_out.levels]).sum())

    first = gaps = 10.0
    if held.any() and not held.all():
        first = min(PENALTIES, key=lambda penalty: loss((penalty, gaps)))
        gaps = min(PENALTIES, key=lambda penalty: loss((first, penalty)))
    return _fit(rows, (first, gaps))


def _part(rows: ScoredRatings, at: Array) -> ScoredRatings:
    return replace(rows, users=rows.users[at], scores=rows.scores[at], levels=rows.levels[at])


def _fit(rows: ScoredRatings, penalties: tuple[float, float]) -> Calibration:
    level_count, centre, stdev = len(rows.scale), rows.scores.mean(), rows.scores.std() or 1.0
    present, users = np.unique(rows.users, return_inverse=True)
    standard = (rows.scores - centre) / stdev
    counts = np.bincount(rows.levels, minlength=level_count) + 0.5
    thresholds = special.logit(np.cumsum(counts)[:-1] / counts.sum())
    start = np.append(thresholds[0], np.log(np.diff(thresholds)))
    # Row 0 holds the slope, row 1 the global terms' distance from `start`, and the rest the users'.
    weights = np.full((2 + len(present), level_count - 1), GLOBAL_PENALTY)
    weights[2:, 0], weights[2:, 1:] = penalties
    # L-BFGS needs every unknown to have about the same curvature.
    sizes = np.append([len(users)] * 2, np.bincount(users))
    units = (weights + sizes[:, None] / 4) ** -0.5

    def objective(flat: Array) -> tuple[float, Array]:
        values = flat.reshape(units.shape) * units
        terms, scores = start + values[1] + values[2:], values[0, 0] * standard
        likelihood, by_score, by_term = log_likelihood(terms, users, scores, rows.levels)
        gradient = np.vstack([np.zeros_like(start), by_term.sum(axis=0), by_term])
        gradient[0, 0] = np.sum(by_score * standard)
        loss = np.sum(weights * values**2) / 2 - likelihood
        return loss, ((weights * values - gradient) * units).ravel()

    from scipy.optimize import minimize  # slow to import, and predicting does not need it

    found = minimize(objective, np.zeros(units.size), jac=True, method="L-BFGS-B", tol=1e-7)
    values = found.x.reshape(units.shape) * units
    user_terms = np.zeros((len(rows.user_ids) + 1, level_count - 1), np.float32)
    user_terms[present] = values[2:]
    score_map = np.array([values[0, 0] / stdev, centre])
    return Calibration(
        rows.user_ids, rows.scale, score_map, start + values[1], user_terms, np.array(penalties)
    )


def log_likelihood(
    terms: Array, users: Array, scores: Array, levels: Array
) -> tuple[float, Array, Array]:
    """Σ log P, and its gradients in the scores and in terms[user] = (t_1, β...)."""
    gaps = np.exp(terms[:, 1:].clip(-12, 4))
    thresholds = np.cumsum(np.hstack([terms[:, :1], gaps]), axis=1)
    bounds = np.pad(thresholds, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    at = users * bounds.shape[1] + levels
    lower, upper = bounds.take(at) - scores, bounds.take(at + 1) - scores
    share = -np.expm1(lower - upper)
    total = np.sum(special.log_expit(upper) + special.log_expit(-lower) + np.log(share))
    push = 1 / share - 1  # 1/expm1(Δ)
    by_upper, by_lower = special.expit(-upper) + push, -special.expit(lower) - push
    by_bound = np.bincount(at + 1, by_upper, bounds.size) + np.bincount(at, by_lower, bounds.size)
    # A term moves every later threshold too.
    onwards = np.cumsum(by_bound.reshape(bounds.shape)[:, -2:0:-1], axis=1)[:, ::-1]
    return float(total), -by_upper - by_lower, np.hstack([onwards[:, :1], onwards[:, 1:] * gaps])
