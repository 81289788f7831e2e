"""The choice model: which items a user would pick at all, whatever they would then make of them.

It is EASE (Steck, 2019) on a matrix X that holds ½ for a rated pair and 1 for a liked one, in a
low-rank form. With XᵀX ≈ V·diag(s)·Vᵀ and L = V·diag(s/(s + λ))·Vᵀ,

    choice(u, i) = trend_i^τ · (Σ_{j in R(u)} w_uj · L_ji/(1 − L_ii) + κ·popularity_i)
                   · (1 + α·profile_u·tags_i)

where w_uj is X_uj, times 0.1 + ½^(k/h) if j is the user's k-th latest rating, counted from 0.
tags_i is a unit vector of the item's categories, and profile_u the mean of those in R(u), by w_uj.
A list is ordered by choice(u, i) · P(liked | u, i)^γ. Models in format 2 have this ranker, with the
settings that were chosen for them.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.recency import recency_of
from ordrec_cli.data.scale import Scale
from ordrec_cli.models.liking import default_liked
from ordrec_cli.rankers import attributes, svd
from ordrec_cli.rankers.base import Change, Exclusions, Ranker, RankerData, Scored, Users, as_matrix
from ordrec_cli.rankers.choice import statistics
from ordrec_cli.rankers.choice.settings import ChoiceSettings
from ordrec_cli.rankers.choice.shortlist import best_items
from ordrec_cli.system.blas import inner_products
from ordrec_cli.system.late import sparse

OLD_WEIGHT = 0.1  # what is left of a rating's weight, however old it is
FLOOR = 1e-6  # times its popularity, an item's least choice, so that unlikely items keep an order


class ChoiceModel(Ranker):
    """Its parameters:

    eigenvectors  V: [item, rank], in float16, which halves the file and moves no list
    eigenvalues   s
    popularity    the share of users who like each item
    trends        each item's share of the newest ratings, over its share of all
    tags          [item, category] in float16; it has no columns if items have no categories
    """

    title = "Choice model"
    settings_class = ChoiceSettings
    # Not stored: [user + 1, category] and [category, rank], for users with only attributes
    cold_users: tuple["sparse.csr_array", Array] | None = None

    @classmethod
    def fit(cls, data: RankerData, settings: Any = None) -> Self:
        return super().fit(data, settings or ChoiceSettings(liked=default_liked(data.scale)))

    @classmethod
    def learn(cls, settings: ChoiceSettings, data: RankerData) -> dict[str, Array]:
        assert settings.liked is not None
        factors = svd.eigenpairs(data, settings.liked)
        return statistics.of_items(data, settings.liked) | factors

    def updated(self, data: RankerData, change: Change) -> Self:
        liked, count = self.settings.liked, len(data.items)
        found = statistics.of_items(data, liked)
        found |= svd.eigenpairs(data, liked, self.parameters, change.items)
        if not data.histories.whole and data.ratings.columns.times is not None:
            old = change.before.joined(data.splits)
            trends = self.parameters["trends"]
            found["trends"] = statistics.continued_trends(trends, old, change.new, count, liked)
        return type(self)(self.settings, found, count)

    def extended(self, data: RankerData) -> Self:
        parameters = statistics.with_cold_items(self.parameters, data)
        twin = type(self)(self.settings, parameters, len(data.items))
        twin.cold_users = attributes.cold_users(twin.user_vectors, data)
        return twin

    def with_settings(self, settings: ChoiceSettings) -> Self:
        liked = {"liked": self.settings.liked}
        twin = type(self)(settings.model_copy(update=liked), self.parameters, self.item_count)
        vars(twin)["_basis"] = self._basis  # which does not depend on them
        return twin

    def fits(self, item_count: int, level_count: int) -> bool:
        own, rank = self.parameters, len(self.parameters["eigenvalues"])
        shapes = {"eigenvalues": (rank,), "popularity": (item_count,), "trends": (item_count,)}
        return bool(
            self.settings.liked in range(level_count)
            and own["eigenvectors"].shape == (item_count, rank)
            and all(own[name].shape == shapes[name] and (own[name] > 0).all() for name in shapes)
            and own["tags"].shape[:-1] == (item_count,)
            and (own["tags"] >= 0).all()
        )

    def facts(self, scale: Scale) -> dict[str, Any]:
        settings = self.settings.model_dump()
        liked = (scale.values or scale.labels)[settings.pop("liked")]
        return {"factors": len(self._shrinkage), "liked": liked, **settings}

    def scores(self, users: Users) -> Array:
        choices = self.all_choices(self.user_vectors(users))
        liking = users.liking(*(axis.ravel() for axis in np.indices(choices.shape)))
        return np.asarray(choices * liking.reshape(choices.shape) ** self.settings.liking)

    def best(self, users: Users, exclusions: Exclusions, top: int) -> Scored:
        vectors = self.user_vectors(users)
        choices = self.all_choices(vectors)
        exclusions.apply(choices)
        return best_items(
            choices,
            lambda rows, items: self.pair_choices(vectors[rows], items),
            users.liking,
            self.settings.liking,
            top,
        )

    def weights(self, history: Ratings) -> "sparse.csr_array":
        """[user, item] of w_uj."""
        weights = svd.pair_weights(history.levels, self.settings.liked)
        if half_life := self.settings.half_life:
            weights *= OLD_WEIGHT + np.exp2(recency_of(history) / np.float32(-half_life))
        return as_matrix(history, self.item_count, weights)

    def user_vectors(self, users: Users) -> Array:
        """Each row has the user's coordinates along the eigenvectors, and then their profile."""
        history = self.weights(users.history)
        profiles = history @ self._tags / np.maximum(history.sum(axis=1), 1e-6)[:, None]
        vectors = np.hstack([history @ self._basis * self._shrinkage, profiles], dtype=np.float32)
        if self.cold_users and len(users):
            vectors += self.cold_users[0][users.described] @ self.cold_users[1]
        return np.asarray(vectors)

    def all_choices(self, vectors: Array) -> Array:
        """[user, item] of choice(u, i), for items outside R(u). It may be off by rounding."""
        factors, profiles = np.split(vectors, [len(self._shrinkage)], axis=1)
        scores = self._finished(inner_products(factors, self._basis), slice(None))
        if profiles.size:
            scores *= 1 + inner_products(self.settings.affinity * profiles, self._tags)
        return scores

    def pair_choices(self, vectors: Array, items: Array) -> Array:
        """The same for pairs. Not by BLAS, whose rounding depends on the batch and the threads."""
        factors, profiles = np.split(vectors, [len(self._shrinkage)], axis=1)
        scores = self._finished(einsum("nk,nk->n", factors, self._basis[items]), items)
        matches = einsum("nk,nk->n", profiles, self._tags[items])
        return np.asarray(scores * (1 + self.settings.affinity * matches))

    def contributions(self, user: Users, items: Array) -> tuple[Array, Array]:
        history = self.weights(user.history)
        own = self._basis[history.indices] * self._shrinkage * history.data[:, None]
        terms = einsum("ik,jk->ij", self._basis[items], own)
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
        return self.parameters["eigenvectors"].astype(np.float32)

    @cached_property
    def _tags(self) -> Array:
        return self.parameters["tags"].astype(np.float32)

    @cached_property
    def _shrinkage(self) -> Array:
        values = self.parameters["eigenvalues"]
        return np.asarray(values / (values + self.settings.penalty), np.float32)

    @cached_property
    def _item_scales(self) -> Array:
        """Rows: what multiplies Σ w·L, what is added to that, and the least choice."""
        diagonal = einsum("ik,ik,k->i", self._basis, self._basis, self._shrinkage)
        popularity = self.parameters["popularity"]
        trends = self.parameters["trends"] ** self.settings.trend
        scales = trends / np.maximum(1 - diagonal, 1e-3)
        prior = self.settings.popularity * popularity * trends
        return np.array([scales, prior, FLOOR * popularity], np.float32)
