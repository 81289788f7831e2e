"""The choice model: which items a user would pick at all, whatever they would then make of them.

It is EASE (Steck, 2019) on a matrix X that holds ½ for a rated pair and 1 for a liked one, in a
low-rank form. With XᵀX ≈ V·diag(s)·Vᵀ and L = V·diag(s/(s + λ))·Vᵀ,

    choice(u, i) = trend_i^τ · (Σ_{j in R(u)} w_uj · L_ji/(1 − L_ii) + κ·popularity_i)
                   · (1 + α·profile_u·tags_i)

where w_uj is X_uj, times 0.1 + ½^(k/h) if j is the user's k-th latest rating, counted from 0.
tags_i is a unit vector of the item's categories, and profile_u the mean of those in R(u), by w_uj.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from ordrec_cli.data.arrays import CHUNK, Array
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.system.blas import inner_products
from ordrec_cli.system.settings import Checked

OLD_WEIGHT = 0.1  # what is left of a rating's weight, however old it is
FLOOR = 1e-6  # times its popularity, an item's least choice, so that unlikely items keep an order


class ChoiceSettings(Checked):
    penalty: float = Field(default=300, gt=0, le=1e9)  # λ
    half_life: float | None = Field(default=None, gt=0)  # h, in ratings; None ignores their order
    trend: float = Field(default=0, ge=0, le=10)  # τ
    popularity: float = Field(default=0.01, gt=0, le=1e3)  # κ
    affinity: float = Field(default=3, ge=0, le=1e3)  # α
    liking: float = Field(default=1, ge=0, le=100)  # γ, the power of P(liked) in a list's score


@dataclass(frozen=True, eq=False, repr=False)
class ChoiceModel:
    settings: ChoiceSettings
    liked: int  # the lowest level that counts as liked
    eigenvectors: Array  # V: [item, rank], in float16, which halves the file and moves no list
    eigenvalues: Array  # s
    popularity: Array  # the share of users who like each item
    trends: Array  # each item's share of the newest ratings, over its share of all
    tags: Array  # [item, category] in float16; it has no columns if items have no categories
    support: Array  # the ratings of each item that it learned from
    splits: tuple[str, ...]  # whose ratings it learned from, and which make up R(u)
    # Not stored: [user + 1, category] and [category, rank], for users with only attributes
    cold_users: tuple["csr_array", Array] | None = None

    def with_settings(self, settings: ChoiceSettings) -> Self:
        twin = replace(self, settings=settings)
        vars(twin)["_basis"] = self._basis  # which does not depend on them
        return twin

    def for_users(self, splits: tuple[str, ...]) -> Self:
        """The same items, for other users, who have their ratings in these splits."""
        twin = replace(self, splits=splits, cold_users=None)
        vars(twin).update(_basis=self._basis, _tags=self._tags, _item_scales=self._item_scales)
        return twin

    def weights(self, histories: Histories, users: Array) -> "csr_array":
        """[user, item] of w_uj. An UNKNOWN user's row is empty."""
        ratings = histories.joined(self.splits, users)
        weights = pair_weights(ratings.levels, self.liked)
        if half_life := self.settings.half_life:
            weights *= OLD_WEIGHT + np.exp2(recency_of(ratings) / np.float32(-half_life))
        shape = len(users), len(self.popularity)
        return csr_array((weights, ratings.items, ratings.offsets), shape=shape)

    def user_vectors(self, histories: Histories, users: Array) -> Array:
        """Each row has the user's place among the eigenvectors, and then their profile."""
        history = self.weights(histories, users)
        profiles = history @ self._tags / np.maximum(history.sum(axis=1), 1e-6)[:, None]
        vectors = np.hstack([history @ self._basis * self._shrinkage, profiles], dtype=np.float32)
        if self.cold_users and len(users):
            vectors += self.cold_users[0][users] @ self.cold_users[1]
        return np.asarray(vectors)

    def all_scores(self, vectors: Array) -> Array:
        """[user, item] of choice(u, i), for items outside R(u). It may be off by rounding."""
        places, profiles = np.split(vectors, [len(self.eigenvalues)], axis=1)
        scores = self._finished(inner_products(places, self._basis), slice(None))
        if profiles.size:
            scores *= 1 + inner_products(self.settings.affinity * profiles, self._tags)
        return scores

    def pair_scores(self, vectors: Array, items: Array) -> Array:
        """The same for pairs. Not by BLAS, whose rounding depends on the batch and the threads."""
        places, profiles = np.split(vectors, [len(self.eigenvalues)], axis=1)
        scores = self._finished(np.einsum("nk,nk->n", places, self._basis[items]), items)
        matches = np.einsum("nk,nk->n", profiles, self._tags[items])
        return np.asarray(scores * (1 + self.settings.affinity * matches))

    def contributions(self, histories: Histories, user: int, items: Array) -> tuple[Array, Array]:
        """The items j of R(u), and [i, j] of their terms in the sum for each item i."""
        history = self.weights(histories, np.array([user]))
        own = self._basis[history.indices] * self._shrinkage * history.data[:, None]
        terms = np.einsum("ik,jk->ij", self._basis[items], own)
        return history.indices, terms * self._item_scales[0][items, None]

    def item_vectors(self) -> Array:
        """Rows whose products are L_ij."""
        return np.asarray(self._basis * np.sqrt(self._shrinkage))

    def _finished(self, products: Array, items: Array | slice) -> Array:
        scales, prior, floor = (values[items] for values in self._item_scales)
        products *= scales
        products += prior
        return np.asarray(np.maximum(products, floor, out=products))

    @cached_property
    def _basis(self) -> Array:
        return self.eigenvectors.astype(np.float32)

    @cached_property
    def _tags(self) -> Array:
        return self.tags.astype(np.float32)

    @property
    def _shrinkage(self) -> Array:
        return (self.eigenvalues / (self.eigenvalues + self.settings.penalty)).astype(np.float32)

    @cached_property
    def _item_scales(self) -> Array:
        """Rows: what multiplies Σ w·L, what is added to that, and the least choice."""
        diagonal = np.einsum("ik,ik,k->i", self._basis, self._basis, self._shrinkage)
        trends = self.trends**self.settings.trend
        scales = trends / np.maximum(1 - diagonal, 1e-3)
        prior = self.settings.popularity * self.popularity * trends
        return np.array([scales, prior, FLOOR * self.popularity], np.float32)


def pair_weights(levels: Array, liked: int) -> Array:
    """X_uj"""
    return np.where(levels >= liked, np.float32(1), np.float32(0.5))


def recency_of(ratings: Ratings) -> Array:
    """How many of its user's ratings are later than each rating.

    An unreadable time is the oldest, and every rating whose time is +∞ counts as the latest.
    """
    recency, times = np.zeros(len(ratings), np.uint16), ratings.columns.times
    if times is None or np.isnan(times).all():
        return recency
    for users in ratings.spans(CHUNK):
        offsets = ratings.offsets[users.start : users.stop + 1]
        rows, counts = slice(offsets[0], offsets[-1]), np.diff(offsets)
        starts, counts = (offsets[:-1] - offsets[0])[counts > 0], counts[counts > 0]
        own = np.where(np.isinf(times[rows]), np.nan, times[rows])
        last, first = (np.repeat(one.reduceat(own, starts), counts) for one in (np.fmax, np.fmin))
        ages = np.nan_to_num((last - own) / np.where(last > first, last - first, 1), nan=1)
        # One key sorts several times faster than three. Equal times are scattered by a hash, or
        # the items' numbers would pass for their order in time.
        keys = np.repeat(np.arange(len(counts)) << 40, counts)
        keys |= np.where(np.isinf(times[rows]), 0, 1 + ages * (2**32 - 2)).astype(np.int64) << 8
        keys |= ratings.items[rows].astype(np.uint32) * np.uint32(2654435761) >> 24
        places = np.arange(len(keys)) - np.repeat(starts, counts)
        recency[rows][np.argsort(keys, kind="stable")] = np.minimum(places, 2**16 - 1)
    recency[np.isinf(times)] = 0
    return recency
