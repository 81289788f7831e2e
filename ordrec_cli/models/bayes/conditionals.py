"""Bayesian OrdRec's unknowns, each with the draw from its conditional distribution.

Sums go through einsum and not BLAS, whose rounding depends on its threads.
"""

import math
from dataclasses import dataclass

import numpy as np

from ordrec_cli import _kernels
from ordrec_cli.data.arrays import Array
from ordrec_cli.data.ratings import Ratings

PRIOR_RATE = 0.5  # precisions have the prior Gamma(1, this rate)
SCANT_PRIOR_RATE, SCANT_RATINGS, SCANT_PER_ROW = 0.05, 40_000, 15
MEAN_PRECISION = 0.01  # of the prior on a side's mean: vague
WISHART_SCALE = 0.25  # Ψ = this·I, in the inverse-Wishart prior on the log gaps' covariance
MIN_MEAN_RATINGS = 4  # per row of a side, for it to have implicit factors
RIDGE_TOLERANCE, RIDGE_STEPS = 0.05, 60  # a tolerance of 0.1 already shifts the precisions


def normals(random: np.random.Generator, *shape: int, threads: int = 1) -> Array:
    key = int(random.integers(2**63))
    return _kernels.active.normals(key, math.prod(shape), threads).reshape(shape)


@dataclass(frozen=True)
class Links:
    """The ratings, grouped by the rows of one side."""

    pairs: Ratings
    indices: Array  # of each pair's latent score
    norms: Array  # n^(-1/2) of each row's n pairs, or 0 with none
    diagonal: Array  # for each row j of the other side, Σ 1/n over the rows that list it

    @classmethod
    def by_user(cls, ratings: Ratings, item_count: int) -> "Links":
        """One more row, with no ratings, stands for an unknown id."""
        pairs = Ratings(np.append(ratings.offsets, len(ratings)), ratings.items, ratings.levels)
        return cls._of(pairs, np.arange(len(ratings), dtype=np.uint32), item_count)

    @classmethod
    def by_item(cls, ratings: Ratings, item_count: int) -> "Links":
        # NumPy sorts 16 bits in linear time.
        keys = ratings.items.astype(np.uint16) if item_count < 2**16 else ratings.items
        indices = np.argsort(keys, kind="stable").astype(np.uint32)
        offsets = np.append(0, np.cumsum(ratings.item_counts(item_count + 1)))
        return cls._of(
            Ratings(offsets, ratings.users[indices], ratings.levels), indices, ratings.user_count
        )

    @classmethod
    def _of(cls, pairs: Ratings, indices: Array, others: int) -> "Links":
        norms = (pairs.counts > 0) / np.sqrt(np.maximum(pairs.counts, 1))
        diagonal = np.bincount(pairs.items, np.repeat(norms**2, pairs.counts), others + 1)
        return cls(pairs, indices, norms.astype(np.float32), diagonal.astype(np.float32))


def prior_rate(*sides: Links) -> float:
    """The prior keeps each factor's variance from falling far below its rate.

    Scant ratings cannot overrule that, and the factors would fit noise, so they get a lower rate.
    They are scant if few in all, or if the average rating's user or item has few.
    On invented users with six ratings each, that lowers the validation RMSE from 0.8494 to 0.8477.
    """
    total = len(sides[0].pairs)
    per_row = min(np.sum(side.pairs.counts**2) / total for side in sides)
    return SCANT_PRIOR_RATE if total < SCANT_RATINGS or per_row < SCANT_PER_ROW else PRIOR_RATE


class Side:
    """The users, or the items: row ~ N(mean + n^(-1/2)·Σ x_j, 1/precision), lane by lane.

    With Adler's over-relaxation a, an unknown θ whose conditional is N(μ, Σ) moves to

        μ − a·(θ − μ) + √(1 − a²)·N(0, Σ)  =  θ + (1 + a)·(μ + √((1 − a)/(1 + a))·N(0, Σ) − θ)

    That keeps the distribution, and the errors of successive draws cancel in their average.
    """

    def __init__(self, links: Links, factors: int) -> None:
        zeros = _kernels.active.aligned_zeros
        self.links, self.size = links, factors + 1
        self.rows = zeros(links.pairs.user_count, factors + 2)
        self.implicit = zeros(len(links.diagonal), factors + 2)  # x_j for each j of the other side
        self.sums = zeros(*self.rows.shape)  # n^(-1/2)·Σ x_j, with the shifts
        self.shifts: Array | None = None  # what attributes add to each row's prior mean
        self.mean = zeros(factors + 2)
        self.over_relaxation = 0.0  # of the rows and the implicit factors
        # In a row with one rating, x_j is a second bias of j. It would take over a part of the
        # first, which every other row then lacks. So x stays 0 where rows have so few. With one
        # rating for each invented user, that lowers the validation RMSE from 1.0817 to 1.0805.
        self.has_implicit = len(links.pairs) >= MIN_MEAN_RATINGS * np.count_nonzero(links.norms)
        self.precision, self.implicit_precision = np.ones((2, len(self.mean)), np.float32)

    @property
    def _noise_scale(self) -> float:
        return math.sqrt((1 - self.over_relaxation) / (1 + self.over_relaxation))

    def add_up_implicit(self, threads: int) -> None:
        links = self.links
        _kernels.active.scaled_sums(links.pairs, links.norms, self.implicit, self.sums, threads)
        if self.shifts is not None:
            self.sums += self.shifts

    def draw_rows(self, others: Array, latents: Array, noise: Array, threads: int) -> None:
        """A Bayesian linear regression of each row's latent scores on the other side's rows."""
        pairs, indices, means = self.links.pairs, self.links.indices, self.sums + self.mean
        if a := self.over_relaxation:
            earlier, noise = a * self.rows, self._noise_scale * noise
        _kernels.active.draw_rows(
            pairs, indices, latents, others, means, self.precision, noise, self.rows, threads
        )
        if a:
            self.rows *= 1 + a
            self.rows -= earlier

    def draw_implicit(
        self, transposed: Links, row_noise: Array, prior_noise: Array, threads: int
    ) -> int:
        """With sums = A·x and ρ = implicit_precision/precision, x solves

        (AᵀA + ρ)·x = Aᵀ(rows − mean + ε/√precision) + ρ·ε'/√implicit_precision

        for standard normal ε and ε'. `transposed` is the other side's links.
        Returns the solver's steps.
        """
        kernels, norms = _kernels.active, self.links.norms
        ratio = self.implicit_precision / self.precision
        errors = np.subtract(self.rows, self.mean, out=kernels.aligned_zeros(*self.rows.shape))
        stdevs = self._noise_scale * self.precision**-0.5
        kernels.perturb(errors, self.sums, -np.ones_like(ratio), row_noise, stdevs)
        errors *= norms[:, None]
        ones = np.ones(len(self.implicit), np.float32)
        residuals = kernels.scaled_sums(
            transposed.pairs, ones, errors, np.empty_like(self.implicit), threads
        )
        stdevs = self._noise_scale * ratio / np.sqrt(self.implicit_precision)
        kernels.perturb(residuals, self.implicit, -ratio, prior_noise, stdevs)
        residuals *= 1 + self.over_relaxation  # and so the step that solves them
        return kernels.solve_ridge(
            self.links.pairs,
            transposed.pairs,
            norms**2,
            self.links.diagonal,
            ratio,
            residuals,
            self.implicit,
            self.sums,
            RIDGE_TOLERANCE,
            RIDGE_STEPS,
            threads,
        )

    def draw_prior(self, transposed: Links, rate: float, random: np.random.Generator) -> None:
        """The mean, and then both precisions. Unrated rows tell nothing."""
        lanes, moments = slice(self.size), _kernels.active.moments
        count = np.count_nonzero(self.links.norms)
        total, squares = moments(self.rows, self.links.norms, self.sums)[:, lanes]
        mean_precision = count * self.precision[lanes] + MEAN_PRECISION
        mean = random.normal(self.precision[lanes] * total / mean_precision, mean_precision**-0.5)
        self.mean[lanes] = mean
        for precision, rows, scatter in [
            (self.precision, count, squares - mean * (2 * total - count * mean)),
            (
                self.implicit_precision,
                np.count_nonzero(transposed.norms),
                moments(self.implicit, transposed.norms)[1, lanes],
            ),
        ]:
            precision[lanes] = random.gamma(1 + rows / 2, 1 / (rate + scatter / 2))


class Gaps:
    """Each user's log gaps β ~ N(mean, rootᵀ·root), in the kernels' lanes: r for level r."""

    def __init__(self, counts: Array, levels: int) -> None:
        zeros = _kernels.active.aligned_zeros
        self.lanes = slice(1, levels - 1)
        self.log_gaps = zeros(len(counts), levels)
        self.thresholds = np.zeros((len(counts), levels - 1), np.float32)
        self.mean, self.root = zeros(levels), zeros(levels - 2, levels)
        # Of each user's Metropolis proposal
        self.step_sizes = np.minimum(1, 3 / np.sqrt(1 + counts)).astype(np.float32)

    def set_root(self, root: Array) -> None:
        """Of the covariance. The kernels need the triangular one."""
        self.root[:, self.lanes] = np.linalg.qr(root, mode="r")

    def draw_prior(self, rated: Array, random: np.random.Generator) -> None:
        """Covariance ~ inverse Wishart(d + 2 + n − 1, Ψ + scatter), and then the mean, whose prior
        is flat. With Ψ + scatter = CCᵀ and Bartlett's upper triangle T, its root is T⁻¹Cᵀ.
        """
        count, size = np.count_nonzero(rated), len(self.root)
        total, products = _kernels.active.cross_moments(self.log_gaps, rated, size + 1)
        centre = total[1:] / count
        scatter = WISHART_SCALE * np.eye(size) + products[1:, 1:] - count * np.outer(centre, centre)
        triangle = np.triu(random.standard_normal((size, size)), 1)
        triangle += np.diag(np.sqrt(random.chisquare(2 + count + np.arange(size))))
        root = np.linalg.solve(triangle, np.linalg.cholesky(scatter).T)
        self.root[:, self.lanes] = root
        self.mean[self.lanes] = centre + random.standard_normal(size) @ root / np.sqrt(count)
