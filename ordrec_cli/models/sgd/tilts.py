"""User and item biases for the models that treat levels as unordered classes.

    P(r | u, i) = softmax_r(m_r + (a_u + a_i)·z_r)

z is the scale, stretched to run from −½ to ½. So a user or an item has one number, its tilt a, in
place of a bias for each level. Tilts maximise the likelihood by Newton steps, under penalties that
shrink them as much as the model `biases` shrinks its own.

The setting `shrunk_biases`, which turns them on, lowers the RBM's validation RMSE on
MovieLens-small from 0.916 to 0.888. It lowers MultiMF's only on sparser data: from 0.883 to 0.848
on invented users with six ratings each.
"""

from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np

from ordrec_cli.data.arrays import CHUNK, Array, einsum
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.base import Shape, TrainingSet
from ordrec_cli.models.biases import Biases
from ordrec_cli.system.late import special

SWEEPS = 6
MAX_STEP = 3.0  # on a lopsided scale, a whole Newton step overshoots far
GRID = np.linspace(-40, 40, 4001)  # of a_u + a_i, on which the distribution is tabulated
BLOCK = 1 << 20  # ratings
PRIOR_RATINGS = 6  # an item's mean is shrunk as if it had this many more average ratings


class Tilts:
    def __init__(self, shape: Shape) -> None:
        points = shape.scale.points
        self.z = (points - points[0]) / np.ptp(points) - 0.5
        self.level_bias = np.zeros(len(points))  # m
        self.users, self.items = np.zeros(shape.users + 1), np.zeros(shape.items + 1)
        self.penalties = np.zeros(2)  # on users' and on items' tilts

    @property
    def parameters(self) -> dict[str, Array]:
        return {
            "tilt_level_bias": self.level_bias,
            "user_tilts": self.users[:-1],
            "item_tilts": self.items[:-1],
            "tilt_penalties": self.penalties,
        }

    def fit(self, data: TrainingSet) -> None:
        ratings, shares = data.ratings, data.level_shares
        shrinkage = Biases.fitted(data).penalties
        self.level_bias[:] = np.log(shares)
        cells = np.bincount([len(GRID) // 2], minlength=len(GRID)) * len(ratings)
        table = self._table()
        moments = self._moments(table)
        for sweep in range(SWEEPS):
            if sweep < SWEEPS - 1:  # by iterative scaling; the last sweep lets the tilts catch up
                expected = np.sum(cells * table, axis=1)
                self.level_bias += np.log(shares * len(ratings) / expected)
            # A small tilt moves the mean of z by the variance. On a lopsided scale the move soon
            # grows exponentially, at the rate third/variance, and a second term holds it back.
            variance, third = np.average(moments[1:], axis=1, weights=cells)
            self.penalties[:] = shrinkage * variance + (third / variance) ** 2 / 2
            table = self._table()
            means, variances, _ = moments = self._moments(table)
            self._step(ratings, means, variances, by_user=False)
            cells = self._step(ratings, means, variances, by_user=True)

    def fold_in(self, ratings: Ratings) -> Self:
        """The tilts of other users, with the same items."""
        folded = copy(self)
        folded.users = np.zeros(ratings.user_count + 1)
        means, variances, _ = self._moments(self._table())
        for _ in range(SWEEPS):
            folded._step(ratings, means, variances, by_user=True)
        return folded

    def _table(self) -> Array:
        """[level, place in GRID] of P(r)"""
        return np.asarray(
            special.softmax(self.level_bias[:, None] + np.outer(self.z, GRID), axis=0)
        )

    def _moments(self, table: Array) -> tuple[Array, Array, Array]:
        """The mean, the variance and the third central moment of z, at each place in GRID."""
        means = einsum("sg,s->g", table, self.z)
        centred = self.z[:, None] - means
        squares = table * centred * centred
        return means, squares.sum(axis=0), einsum("sg,sg->g", squares, centred)

    def _cells(self, ratings: Ratings) -> Iterator[tuple[Array, Array, Array, Array]]:
        """For each block of ratings: their users, items, levels and places in GRID."""
        for span in ratings.spans(BLOCK):
            offsets = ratings.offsets[span.start : span.stop + 1]
            rows = slice(offsets[0], offsets[-1])
            users = np.repeat(np.arange(span.start, span.stop), np.diff(offsets))
            items = ratings.items[rows].astype(np.intp)
            places = (self.users[users] + self.items[items] - GRID[0]) / (GRID[1] - GRID[0])
            yield (
                users,
                items,
                ratings.levels[rows],
                places.round().clip(0, len(GRID) - 1).astype(int),
            )

    def _step(self, ratings: Ratings, means: Array, variances: Array, by_user: bool) -> Array:
        """a += (Σ (z − E z) − λ·a)/(Σ Var z + λ). Returns the ratings' histogram over GRID."""
        tilts = self.users if by_user else self.items
        penalty = self.penalties[0 if by_user else 1]
        gradient, curvature = -penalty * tilts, np.full(len(tilts), max(penalty, 1e-12))
        histogram = np.zeros(len(GRID), np.int64)
        for users, items, levels, cells in self._cells(ratings):
            entities = users if by_user else items
            gradient += np.bincount(entities, self.z[levels] - means[cells], len(tilts))
            curvature += np.bincount(entities, variances[cells], len(tilts))
            histogram += np.bincount(cells, minlength=len(GRID))
        tilts += (gradient / curvature).clip(-MAX_STEP, MAX_STEP)
        return histogram


def standard_positions(data: TrainingSet) -> Array:
    """z_r: the level positions, with mean 0 and variance 1 over the training ratings."""
    positions = np.arange(len(data.level_shares), dtype=np.float64)
    positions -= data.level_shares @ positions
    return np.asarray(positions / np.sqrt(data.level_shares @ positions**2))


def item_tilts(data: TrainingSet) -> Array:
    """Each item's shrunken mean of z, after taking out its raters' own shrunken means."""
    positions, ratings = standard_positions(data), data.ratings
    totals = np.zeros(data.shape.items)
    for span in ratings.spans(CHUNK):
        part = ratings.of_users(np.arange(span.start, span.stop))
        users, values = part.users, positions[part.levels]
        means = np.bincount(users, values, part.user_count) / (part.counts + PRIOR_RATINGS)
        totals += np.bincount(part.items, values - means[users], len(totals))
    return np.asarray(totals / (data.item_counts + PRIOR_RATINGS))
