"""Section 4.1: one weight per level, so that w·P ranks a user's items with no numeric scale.

For pairs of one user's ratings with r_ui > r_uj, and D = P(·|u,i) − P(·|u,j), maximise Σ σ(w·D)
by stochastic ascent (eq. 16–18).
"""

from typing import Any

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.data.prediction import weighted
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.base import Model

SAMPLED_PAIRS, BATCH, PASSES, RATE = 20_000, 200, 3, 1.0


def learn_weights(model: Model[Any], ratings: Ratings, threads: int) -> Array:
    """The ascent starts from the levels' positions."""
    random = model.random(2)
    users, better, worse = sample_ordered_pairs(ratings, random)
    sides = [model.predict(Query(users, ratings.items[rows]), threads) for rows in (better, worse)]
    assert sides[0].probabilities is not None and sides[1].probabilities is not None
    differences = sides[0].probabilities - sides[1].probabilities
    weights = np.arange(len(model.shape.scale), dtype=np.float64)
    for _ in range(PASSES):
        shuffled = differences.take(random.permutation(len(differences)), axis=0)
        for first in range(0, len(shuffled), BATCH):
            batch = shuffled[first : first + BATCH]
            right = kernels.logistic(weighted(batch, weights))
            weights += RATE / BATCH * einsum("n,ns->s", right * (1 - right), batch)
    return weights


def sample_ordered_pairs(
    ratings: Ratings, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Users, and the rows of their better and worse rating. Pairs that tie are dropped."""
    one = np.sort(random.integers(len(ratings), size=min(SAMPLED_PAIRS, 10 * len(ratings))))
    users = np.searchsorted(ratings.offsets, one, side="right") - 1
    other = random.integers(ratings.offsets[users], ratings.offsets[users + 1])
    rises = np.sign(ratings.levels[one].astype(int) - ratings.levels[other])
    better, worse = np.where(rises > 0, (one, other), (other, one))
    return users[rises != 0], better[rises != 0], worse[rises != 0]
