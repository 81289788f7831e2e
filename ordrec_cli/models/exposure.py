"""Correcting a distribution for the fact that users choose what they rate.

People rate what they expect to like, so a model of their ratings is too hopeful about an item that
is drawn at random. With a sample of ratings of such items,

    P'(r) ∝ P(r) · exp(f · (τ·log P(r) + w_r + z_r·(a + b·f + c·s)))

z_r is the level's height on the scale, and s the logarithm of the item's number of ratings. f is
log(k/10), or 0 for k ≤ 10, where k is the item's rank in the user's own list: the top of a list is
what the user would choose, and needs no correction. f is scaled to a mean of 1 in the sample.

The weights have normal priors around 0, with one width for a and one for the others. They are
averaged over a grid of widths by each pair's evidence, in Laplace's approximation. So a sample that
shows no bias changes next to nothing.
"""

from dataclasses import dataclass
from itertools import product
from typing import Literal, Self

import numpy as np

from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.data.scale import Scale
from ordrec_cli.system.late import special

Exposure = Literal["chosen", "random"]  # how the items that are asked about came before the user
SHIFT_WIDTHS, OTHER_WIDTHS = (0.01, 0.3, 1), (0.01, 0.1, 0.3)
SHARED_WEIGHTS = 4  # a, b, c and τ, which each level's w follows
MOST_FADE = 3


@dataclass(frozen=True, eq=False)
class Pairs:
    """What the correction knows of some pairs."""

    probabilities: Array  # [pair, level], by the rating model
    depths: Array  # f before it is scaled
    support: Array  # the item's number of ratings


@dataclass(frozen=True, eq=False)
class Correction:
    weights: Array
    moments: Array  # in the sample: the mean depth, and the mean and deviation of s

    @classmethod
    def fit(cls, pairs: Pairs, levels: Array, scale: Scale) -> Self:
        """BLAS must be held to one thread."""
        sizes = np.log1p(pairs.support)
        moments = np.array([max(pairs.depths.mean(), 0.1), sizes.mean(), max(sizes.std(), 0.1)])
        start, shared, fades = _terms(pairs, scale, moments)
        terms = np.concatenate([shared, fades[:, None, None] * np.eye(len(scale))], axis=2)
        fits = [
            _posterior(start, terms, levels, np.append(shift, [other] * (terms.shape[2] - 1)))
            for shift, other in product(SHIFT_WIDTHS, OTHER_WIDTHS)
        ]
        weights, evidence = map(np.array, zip(*fits, strict=True))
        return cls(special.softmax(evidence) @ weights, moments)

    def apply(self, pairs: Pairs, scale: Scale) -> Array:
        start, shared, fades = _terms(pairs, scale, self.moments)
        start += einsum("nsk,k->ns", shared, self.weights[:SHARED_WEIGHTS])
        corrected = special.softmax(start + fades[:, None] * self.weights[SHARED_WEIGHTS:], axis=1)
        return np.where(fades[:, None] > 0, corrected, pairs.probabilities)


def _terms(pairs: Pairs, scale: Scale, moments: Array) -> tuple[Array, Array, Array]:
    """log P, [pair, level, weight] of what multiplies each shared weight, and f."""
    logs = np.log(pairs.probabilities.clip(1e-12), dtype=float)
    fades = (pairs.depths / moments[0]).clip(0, MOST_FADE)
    sizes = ((np.log1p(pairs.support) - moments[1]) / moments[2]).clip(-3, 3)
    heights = 4 * scale.heights - 2  # a step on a scale of five levels is 1
    by_pair = np.column_stack([np.ones(len(fades)), fades - 1, sizes])
    shared = np.dstack([by_pair[:, None] * heights[:, None], logs])
    return logs, fades[:, None, None] * shared, fades


def _posterior(start: Array, terms: Array, levels: Array, widths: Array) -> tuple[Array, float]:
    """The most probable weights by Newton's method, and the logarithm of the evidence."""
    rows, weights = np.arange(len(levels)), np.zeros(len(widths))

    def density(tried: Array) -> float:
        likelihood = special.log_softmax(start + terms @ tried, axis=1)[rows, levels].sum()
        return float(likelihood - np.square(tried / widths).sum() / 2)

    for _ in range(50):
        chances = special.softmax(start + terms @ weights, axis=1)
        centred = terms - einsum("ns,nsk->nk", chances, terms)[:, None]
        spread = (centred * np.sqrt(chances)[:, :, None]).reshape(-1, len(widths))
        hessian = spread.T @ spread + np.diag(widths**-2.0)
        step = np.linalg.solve(hessian, centred[rows, levels].sum(axis=0) - weights / widths**2)
        while density(weights + step) < density(weights) - 1e-9:
            step /= 2
        weights = weights + step
        if np.abs(step).max() < 1e-6:
            break
    return weights, density(weights) - np.log(widths).sum() - np.linalg.slogdet(hessian)[1] / 2
