"""Each user's candidates, and the signals that describe them.

A view weighs the events of a history, and its weights add up to 1. An event's age counts the events
after it. The views are (age + 1)^(−½) of all events and of each kind of action and, where there is
an order, the last basket and 0.7^age. A candidate's signals are

- each view's sum of each link to it, and the view's cosine with it in the embedding and the tags
- its score by a low-rank EASE (Steck, 2019), with two penalties, of all and of the newest events
- the user's own events of it: all, with three decays by basket, and of each kind
- its statistics, the length of the history, P(liked) by the rating model, and its starting score

The candidates are the items with the highest plain score: the strength of their links to the whole
and the newest history, their own events, and a little for their popularity. With the
newest events' score by EASE and the cosine of the tags, the starting score is

    log((plain + max(0, EASE)) · (1 + 3·cosine) · P(liked))
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli._kernels.limits import LANES
from ordrec_cli.data.arrays import Array, chunks, einsum
from ordrec_cli.data.events import Events
from ordrec_cli.rankers.base import Exclusions, Users
from ordrec_cli.rankers.blend.neighbours import LINKS, MIX, as_floats
from ordrec_cli.rankers.blend.settings import BlendSettings
from ordrec_cli.rankers.blend.statistics import statistic_count
from ordrec_cli.system.late import sparse

HISTORY = 10_000  # a user's newest events that count
# Of an event's strongest neighbours: its share of the budget by its weight, or at least this many
LINK_BUDGET, LEAST_REACH = 8000, 128
OWN_DECAYS, EASE_PENALTIES = 4, (30, 300)
POPULARITY_WEIGHT = 0.01  # in the plain score
LIKED_FLOOR, LEAST_START = 0.001, math.log(2e-6)  # so that no signal is far from the others
LINKED, REACH, EASE = 0, 1, 4  # columns of `weigh_events`


@dataclass(frozen=True, eq=False)
class Candidates:
    items: Array  # [user, candidate], padded with −1
    signals: Array  # [user, signal, candidate]
    start: Array  # [user, candidate]: the score before anything is learned; −∞ for padding


def signal_count(settings: BlendSettings) -> int:
    kinds = settings.kind_count
    views = 1 + 2 * settings.ordered + kinds
    own = (OWN_DECAYS + kinds + 2) * settings.repeats
    ease = len(EASE_PENALTIES) * (1 + settings.ordered)
    return views * (len(LINKS) + 2) + own + ease + statistic_count(settings) + 3


def padded_count(count: int) -> int:
    """The kernels take whole vectors, of candidates and of factors."""
    return -(-count // LANES) * LANES


class Signals:
    """The blend's parameters, laid out for the kernels."""

    def __init__(self, settings: BlendSettings, parameters: Mapping[str, Array]) -> None:
        self.settings, self.count, self.mix = settings, signal_count(settings), MIX
        self.neighbours, self.links = parameters["neighbours"], parameters["links"]
        self.statistics = parameters["statistics"]
        self.embedding, self.tags, self.basis = (  # as bits, since Cython has no float16
            _padded(parameters[name]).view(np.uint16)
            for name in ("embedding", "tags", "eigenvectors")
        )
        values = _padded(parameters["eigenvalues"][None]).astype(np.float32)
        # EASE's weights are L_ji / (1 − L_ii), with L = V·diag(s / (s + λ))·Vᵀ.
        self.shrinkage = values / (values + np.array(EASE_PENALTIES, np.float32)[:, None])
        diagonals = np.empty((len(self.basis), len(EASE_PENALTIES)), np.float32)
        for rows in chunks(len(diagonals), 4096):
            diagonals[rows] = einsum("ik,pk->ip", self.eigenvectors(rows) ** 2, self.shrinkage)
        self.ease_scales = 1 / np.maximum(1 - diagonals, 1e-3)
        self.prior = POPULARITY_WEIGHT * parameters["popularity"]
        self.by_prior = np.argsort(-self.prior, kind="stable").astype(np.int32)
        # [user + 1, category] and [category, factor], for users who have only attributes
        self.cold_users: tuple[sparse.csr_array, Array] | None = None

    def eigenvectors(self, items: Array | slice) -> Array:
        return np.asarray(self.basis[items].view(np.float16), np.float32)

    def ease_vectors(self, users: Users) -> Array:
        """[user, factor], of the whole history."""
        events, weights = self._history(users)
        shape = len(users), len(self.basis)
        matrix = sparse.csr_array((weights[:, EASE], events.items, events.offsets), shape=shape)
        return np.asarray(matrix @ self.eigenvectors(slice(None)))

    def candidates(self, users: Users, exclusions: Exclusions, count: int) -> Candidates:
        cold, threads = None, users.data.threads
        if self.cold_users and len(users):
            cold = np.asarray(self.cold_users[0][users.described] @ self.cold_users[1], "f4", "C")
        items, signals, start = kernels.find_candidates(
            self, *self._history(users), exclusions, cold, count, self.count, threads
        )
        rows = np.arange(len(users)).repeat(items.shape[1])
        liking = users.liking(rows, items.ravel()).astype(np.float32).reshape(items.shape)
        start += np.log(liking + LIKED_FLOOR, out=signals[:, -2])
        np.maximum(start, LEAST_START, out=signals[:, -1])
        return Candidates(items, signals, start)

    def terms(self, user: Users, items: Array) -> tuple[Array, Array]:
        """One user's items j, and [i, j] of their terms in the starting score of each item i."""
        events, weights = self._history(user)
        own, places = np.unique(events.items, return_inverse=True)
        whole = np.bincount(places, weights[:, EASE + self.settings.ordered])
        vectors = self.eigenvectors(own) * self.shrinkage[-1] * whole[:, None]
        terms = einsum("ik,jk->ij", self.eigenvectors(items), vectors)
        terms *= self.ease_scales[items, -1:]
        linked = np.flatnonzero(weights[:, REACH])
        neighbours = self.neighbours[events.items[linked]]
        reached = np.arange(neighbours.shape[1]) < weights[linked, REACH, None]
        found, slots = np.nonzero(np.isin(neighbours, items) & reached)
        order, event = np.argsort(items), linked[found]
        rows = order[np.searchsorted(items, neighbours[found, slots], sorter=order)]
        strengths = as_floats(self.links[events.items[event], slots]) @ MIX
        np.add.at(terms, (rows, places[event]), weights[event, LINKED] * strengths)
        return own, terms

    def _history(self, users: Users) -> tuple[Events, Array]:
        """The events that count, and [event, column] of their weights."""
        events, settings = users.events.newest(HISTORY), self.settings
        weights = kernels.weigh_events(
            events, settings.weights(events), settings, len(self.prior), LINK_BUDGET, LEAST_REACH
        )
        return events, weights


def _padded(table: Array) -> Array:
    more = padded_count(table.shape[1]) - table.shape[1]
    return np.ascontiguousarray(np.pad(table, ((0, 0), (0, more))) if more else table)
