"""Each user's candidates, and the signals that describe them.

A view weighs the events of a history, and its weights add up to 1. An event's age counts the events
after it. The views are (age + 1)^(−½) of all events and of each kind of action and, where there is
an order, the last basket and 0.7^age. A candidate's signals are

- each view's sum of each link to it, and the view's cosine with it in the embedding and the tags
- its score by a low-rank EASE (Steck, 2019), with two penalties, of all and of the newest events
- the user's own events of it: all, with three decays by basket, and of each kind
- its statistics, the length of the history, and P(liked) by the rating model

The candidates are the items with the highest plain score: the strength of their links to the whole
and the newest history, their own events, and a little for their popularity.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import Array, einsum
from ordrec_cli.data.events import Events
from ordrec_cli.rankers.base import Exclusions, Users
from ordrec_cli.rankers.blend.neighbours import LINKS, MIX, as_floats
from ordrec_cli.rankers.blend.settings import BlendSettings
from ordrec_cli.rankers.blend.statistics import statistic_count

HISTORY, LINKED_HISTORY = 10_000, 500  # a user's newest events that count, and whose links do
OWN_DECAYS = (1, 0.97, 0.8, 0.3)
EASE_PENALTIES = (30, 300)
# In the plain score and the starting score
POPULARITY_WEIGHT, OWN_WEIGHT, OWN_BONUS, TAG_WEIGHT = 0.01, 30, 0.05, 3
LINK_FLOOR, OWN_FLOOR, EASE_FLOOR, LIKED_FLOOR = 0.002, 0.05, 0.01, 0.001  # under the logarithms


@dataclass(frozen=True, eq=False)
class Candidates:
    items: Array  # [user, candidate], padded with −1
    signals: Array  # [user, signal, candidate]
    start: Array  # [user, candidate]: the score before anything is learned; −∞ for padding


def signal_count(settings: BlendSettings) -> int:
    kinds = settings.kind_count
    views = 1 + 2 * settings.ordered + kinds
    own = (len(OWN_DECAYS) + kinds + 2) * settings.repeats
    ease = len(EASE_PENALTIES) * (1 + settings.ordered)
    return views * (len(LINKS) + 2) + own + ease + statistic_count(settings) + 3


@dataclass(frozen=True, eq=False)
class History:
    """The weights of some users' events."""

    events: Events
    settings: BlendSettings

    @cached_property
    def weights(self) -> Array:
        return self.settings.weights(self.events)

    @cached_property
    def ages(self) -> Array:
        return np.asarray(self.events.ages * self.settings.ordered, np.float32)

    @cached_property
    def views(self) -> Array:
        """[event, view]"""
        slow = (self.ages + 1) ** -0.5
        views = [self.weights * slow]
        if self.settings.ordered:
            views += [self.weights * 0.7**self.ages, self.weights * (self.events.basket_ages == 0)]
        views += [mask * slow for mask in self.settings.masks_by_kind(self.events)]
        users, count = self.events.users, self.events.user_count
        views = [view / np.bincount(users, view, count).clip(1e-9)[users] for view in views]
        return np.column_stack(views).astype(np.float32)

    @cached_property
    def plain(self) -> Array:
        """[event, 2]: what its links, and what its own item, add to the plain score."""
        linked = self.views[:, : 1 + self.settings.ordered].sum(axis=1)
        own = (OWN_WEIGHT * self.views[:, 0] + OWN_BONUS) * self.settings.repeats
        return np.column_stack([linked * (self.events.ages < LINKED_HISTORY), own]).astype("f4")

    @property
    def own(self) -> Array:
        """[event, sum] of the terms in an item's own signals."""
        if not self.settings.repeats:
            return np.zeros((len(self.events), 0), np.float32)
        ages = self.events.basket_ages
        decayed = [self.weights * decay**ages for decay in OWN_DECAYS]
        return np.column_stack(decayed + self.settings.masks_by_kind(self.events)).astype("f4")

    @cached_property
    def shares(self) -> Array:
        return np.asarray(1 / self.events.repeats)

    @property
    def ease(self) -> Array:
        """[event, view]. Each pair counts once: at any age, and then mostly if it is new."""
        whole = self.weights * self.shares
        views = [whole, whole * (0.1 + np.exp2(-self.ages / 3))][: 1 + self.settings.ordered]
        return np.column_stack(views).astype(np.float32)

    def sums(self, weights: Array, table: Array, threads: int) -> Array:
        """[user, view, column]: the rows of each user's items, summed by [event, view]."""
        return kernels.history_sums(self.events, np.ascontiguousarray(weights), table, threads)


class Signals:
    """The blend's parameters, laid out for the kernels."""

    def __init__(self, settings: BlendSettings, parameters: Mapping[str, Array]) -> None:
        self.settings, self.parameters = settings, parameters
        self.embedding, self.tags, self.basis = (
            _aligned(parameters[name]) for name in ("embedding", "tags", "eigenvectors")
        )
        values = _aligned(parameters["eigenvalues"][None])
        # EASE's weights are L_ji / (1 − L_ii), with L = V·diag(s / (s + λ))·Vᵀ.
        self.shrinkage = values / (values + np.array(EASE_PENALTIES, np.float32)[:, None])
        diagonals = einsum("ik,ik,pk->pi", self.basis, self.basis, self.shrinkage)
        self.ease_scales = 1 / np.maximum(1 - diagonals, 1e-3)
        self.prior = POPULARITY_WEIGHT * parameters["popularity"]
        self.by_prior = np.argsort(-self.prior, kind="stable").astype(np.int32)
        # [user + 1, category] and [category, factor], for users who have only attributes
        self.cold_users: tuple[csr_array, Array] | None = None

    def history(self, users: Users) -> History:
        return History(users.events.newest(HISTORY), self.settings)

    def ease_vectors(self, users: Users) -> Array:
        """[user, factor], of the whole history."""
        history = self.history(users)
        return history.sums(history.ease[:, :1], self.basis, users.data.threads)[:, 0]

    def candidates(self, users: Users, exclusions: Exclusions, count: int) -> Candidates:
        history, threads = self.history(users), users.data.threads
        items, sums = kernels.find_candidates(
            history.events,
            history.plain,
            history.views,
            history.own,
            self.parameters["neighbours"],
            self.parameters["links"],
            MIX,
            self.prior,
            self.by_prior,
            exclusions,
            count,
            threads,
        )
        plain, links, own = np.split(sums, [1, 1 + len(LINKS) * history.views.shape[1]], axis=1)
        cosines, matches = (
            kernels.candidate_products(
                items,
                table,
                history.sums(history.views, table, threads),
                threads,
            )
            for table in (self.embedding, self.tags)
        )
        ease, liking = (
            self._ease(users, history, items),
            np.log(_liking(users, items) + LIKED_FLOOR),
        )
        start = np.log(plain[:, 0] + ease[:, -1].clip(0) + 1e-12)
        start += np.log1p(TAG_WEIGHT * matches[:, 0]) + liking
        lengths = history.events.counts + 1
        parts = [np.log(links + LINK_FLOOR), cosines, matches, np.arcsinh(ease / EASE_FLOOR)]
        parts += [self.parameters["statistics"][items].transpose(0, 2, 1), liking[:, None]]
        parts += [
            start[:, None].clip(np.log(LINK_FLOOR * LIKED_FLOOR)),
            np.log(lengths)[:, None, None],
        ]
        if self.settings.repeats:
            distinct = np.bincount(history.events.users, history.shares, len(users)) + 1
            parts += [np.log(own + OWN_FLOOR), own[:, :1] == 0]
            parts += [np.log(lengths / distinct)[:, None, None]]
        parts = [np.broadcast_to(part, (len(users), part.shape[1], count)) for part in parts]
        signals = np.concatenate(parts, axis=1, dtype=np.float32)
        return Candidates(items, signals, np.where(items < 0, -np.inf, start).astype(np.float32))

    def terms(self, user: Users, items: Array) -> tuple[Array, Array]:
        """One user's items j, and [i, j] of their terms in the starting score of each item i."""
        history = self.history(user)
        own, places = np.unique(history.events.items, return_inverse=True)
        linked, whole = (np.bincount(places, w) for w in (history.plain[:, 0], history.ease[:, -1]))
        vectors = self.basis[own] * self.shrinkage[-1] * whole[:, None]
        terms = einsum("ik,jk->ij", self.basis[items], vectors)
        terms *= self.ease_scales[-1, items, None]
        neighbours = self.parameters["neighbours"][own]
        columns, slots = np.nonzero(np.isin(neighbours, items))
        order = np.argsort(items)
        rows = order[np.searchsorted(items, neighbours[columns, slots], sorter=order)]
        strengths = as_floats(self.parameters["links"][own[columns], slots]) @ MIX
        terms[rows, columns] += linked[columns] * strengths
        return own, terms

    def _ease(self, users: Users, history: History, items: Array) -> Array:
        """[user, view × penalty, candidate]"""
        vectors = history.sums(history.ease, self.basis, users.data.threads)
        if self.cold_users and len(users):
            vectors += (self.cold_users[0][users.described] @ self.cold_users[1])[:, None]
        shrunk = np.concatenate([v[:, None] * self.shrinkage for v in vectors.swapaxes(0, 1)], 1)
        products = kernels.candidate_products(items, self.basis, shrunk, users.data.threads)
        scales = self.ease_scales[:, items].swapaxes(0, 1)
        return np.asarray(products * np.tile(scales, (1, vectors.shape[1], 1)))


def _liking(users: Users, items: Array) -> Array:
    liking = np.ones(items.shape, np.float32)
    rows, columns = np.nonzero(items >= 0)
    liking[rows, columns] = users.liking(rows, items[rows, columns])
    return liking


def _aligned(table: Array) -> Array:
    rows = kernels.aligned_zeros(*table.shape)
    rows[:, : table.shape[1]] = table
    return rows
