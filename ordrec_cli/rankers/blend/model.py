"""The blend: it takes some hundred candidates for each user, and scores them by their signals."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import Array, pair_keys
from ordrec_cli.data.events import Events
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.rankers import attributes, svd
from ordrec_cli.rankers.base import (
    BLOCK_FLOATS,
    Change,
    Exclusions,
    Ranker,
    RankerData,
    Scored,
    Users,
    with_rows,
)
from ordrec_cli.rankers.blend import neighbours, network
from ordrec_cli.rankers.blend.settings import MOST_KINDS, BlendSettings
from ordrec_cli.rankers.blend.signals import HISTORY, Signals, padded_count, signal_count
from ordrec_cli.rankers.blend.statistics import item_statistics, statistic_count
from ordrec_cli.system.blas import one_blas_thread

CANDIDATES = 250
MOST_EVENTS = 25_000_000  # past it, the links and statistics come from an even sample of the users
MOST_USERS, MOST_LISTS = (
    20_000,
    4000,
)  # of validation: that are tried, and that the weights learn from
BY_ITEM = ("embedding", "eigenvectors", "statistics", "popularity", "tags", "links", "neighbours")


class Blend(Ranker):
    """Its parameters are the tables BY_ITEM, EASE's eigenvalues and, once tuned, the network's."""

    title = "Blend"
    settings_class = BlendSettings
    other_reason = "popular now"

    @classmethod
    def fit(cls, data: RankerData, settings: Any = None) -> Self:
        events = _sample(data)
        settings = settings or BlendSettings.of(events, data.scale, data.leave_out != "rated")
        parameters = _tables(settings, events, data) | svd.eigenpairs(data, settings.liked)
        return cls(settings, parameters, len(data.items))

    @classmethod
    def learn(cls, settings: BlendSettings, data: RankerData) -> dict[str, Array]:
        return cls.fit(data, settings).parameters

    def refitted(self, data: RankerData, changed: Array | None = None) -> Self:
        parameters = self.parameters | _tables(self.settings, _sample(data), data)
        parameters |= svd.eigenpairs(data, self.settings.liked, self.parameters, changed)
        return type(self)(self.settings, parameters, len(data.items))

    def updated(self, data: RankerData, change: Change) -> Self:
        return self.refitted(data, change.items)

    def tuned(self, data: RankerData, validation: Ratings) -> Self:
        if not (examples := self._examples(data, validation)):
            return self
        data.progress("Weighing the signals", 0, 1)
        with one_blas_thread():
            weights = network.train(examples, data.random(7), data.threads)
        weights["lists"] = np.array([len(examples.hits)])
        twin = type(self)(self.settings, self.parameters | weights, self.item_count)
        vars(twin)["_signals"] = self._signals
        return twin

    def extended(self, data: RankerData) -> Self:
        own, count = dict(self.parameters), len(data.items)
        tables = [own[name].reshape(self.item_count, -1) for name in BY_ITEM[:5]]
        cold, has_category, rows = attributes.for_cold_items(tables, data)
        if len(cold) or count > self.item_count:
            own |= _with_items({name: own[name] for name in BY_ITEM}, count)
            # An item with no attribute at all is like no other, and has the mean of the rest.
            own["embedding"][cold], own["eigenvectors"][cold] = (
                one * has_category[:, None] for one in rows[:2]
            )
            own["statistics"][cold], own["tags"][cold] = rows[2], rows[4].clip(0, 1)
            own["popularity"][cold] = rows[3][:, 0].clip(0, 1)
        twin = type(self)(self.settings, own, count)
        twin._signals.cold_users = attributes.cold_users(twin._signals.ease_vectors, data)
        return twin

    @property
    def cold_users(self) -> object:
        return self._signals.cold_users

    def scores(self, users: Users) -> Array:
        count = self.item_count
        nothing = Exclusions(np.ones(count, bool), ())
        rows, items, found = self.best(users, nothing, count)
        scores = np.zeros((len(users), count))
        scores[rows, items] = found
        return scores

    def best(self, users: Users, exclusions: Exclusions, top: int) -> Scored:
        assert users.item_count == self.item_count, "the kernels trust the items' numbers"
        found = self._signals.candidates(users, exclusions, self._candidate_count(top))
        # Validation has no strangers, so nothing was learned about them.
        weighed = users.events.counts > (0 if "linear" in self.parameters else np.inf)
        rows, items, scores = kernels.best_candidates(
            found, self.parameters, weighed, network.MOST_DEVIATIONS, top, users.data.threads
        )
        return rows, items, np.exp(np.minimum(np.maximum(scores, -300.0), 300.0))

    def floats_per_user(self, top: int, item_count: int, level_count: int) -> int:
        return self._candidate_count(top) * (self._signals.count + level_count)

    def contributions(self, user: Users, items: Array) -> tuple[Array, Array]:
        """No item is a reason where popularity outweighs them all."""
        own, terms = self._signals.terms(user, items)
        return own, terms * (terms.sum(axis=1) > self._signals.prior[items])[:, None]

    def item_vectors(self) -> Array:
        """With an order, half of a cosine is the embedding's and half EASE's."""
        vectors = self._signals.eigenvectors(slice(None)) * np.sqrt(self._signals.shrinkage[-1])
        if not self.settings.ordered:
            return np.asarray(vectors)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
        return np.hstack([vectors, self.parameters["embedding"]])

    def fits(self, item_count: int, level_count: int) -> bool:
        own, settings = self.parameters, self.settings
        count, rank = own["neighbours"].shape[-1], own["eigenvalues"].size
        shapes = {
            "neighbours": (item_count, count),
            "links": (item_count, count, len(neighbours.LINKS)),
            "statistics": (item_count, statistic_count(settings)),
            "popularity": (item_count,),
            "eigenvalues": (rank,),
            "eigenvectors": (item_count, rank),
            **{name: (item_count, own[name].shape[-1]) for name in ("embedding", "tags")},
            **(network.shapes(signal_count(settings)) | {"lists": (1,)} if "linear" in own else {}),
        }
        types: dict[str, type] = {"neighbours": np.int32, "links": np.uint16, "lists": np.int64}
        types |= dict.fromkeys(("embedding", "eigenvectors", "tags"), np.float16)
        types["eigenvalues"] = np.float64
        return bool(
            self.item_count == item_count
            and settings.liked < len(settings.kinds) == level_count
            and set(settings.kinds) == set(range(len(set(settings.kinds))))
            and {name: one.shape for name, one in own.items()} == shapes
            and all(one.dtype == types.get(name, np.float32) for name, one in own.items())
            and -1 <= own["neighbours"].min() <= own["neighbours"].max() < item_count
            and (np.diff((own["neighbours"] < 0).view(np.int8)) >= 0).all()  # padded at the end
            and count <= neighbours.NEIGHBOURS[1]
            and settings.kind_count <= MOST_KINDS
            and own["links"].max() < 0x7000  # positive, and far from overflow
            and all(own[n].min(initial=0) >= 0 for n in ("popularity", "tags", "eigenvalues"))
        )

    def facts(self, scale: Scale) -> dict[str, Any]:
        settings, own = self.settings, self.parameters
        learned = {
            "order": settings.ordered,
            "repeats": settings.repeats,
            "levels": len(scale) > 1,
            "attributes": own["tags"].size,
        }
        return {
            "factors": len(own["eigenvalues"]),
            **({"liked": (scale.values or scale.labels)[settings.liked]} if len(scale) > 1 else {}),
            "uses": ["popularity", "neighbours", *(name for name in learned if learned[name])],
            "validation_users": int(own["lists"][0]) if "lists" in own else 0,
        }

    @cached_property
    def _signals(self) -> Signals:
        return Signals(self.settings, self.parameters)

    def _candidate_count(self, top: int) -> int:
        return min(max(CANDIDATES, top), self.item_count)

    def _examples(self, data: RankerData, validation: Ratings) -> network.Examples | None:
        """The candidates of the users who have a history, and like one of them in validation."""
        liked = validation.where(validation.levels >= self.settings.liked)
        known = (liked.counts > 0) & (data.histories.counts(data.splits)[:-1] > 0)
        numbers = data.random(5).permutation(np.flatnonzero(known))[:MOST_USERS]
        # Items that only the test split has must not be told apart from none at all.
        allowed, count = data.item_support > 0, self._candidate_count(1)
        count = min(count, int(allowed.sum()))
        shape = min(MOST_LISTS, len(numbers)), signal_count(self.settings), padded_count(count)
        signals, start = np.empty(shape, np.float32), np.empty(shape[::2], np.float32)
        hits, size, done = np.empty(shape[::2], bool), BLOCK_FLOATS // (shape[1] * shape[2]), 0
        for first in range(0, len(numbers), size):
            data.progress("Finding candidates to learn from", first, len(numbers))
            users = data.block(numbers[first : first + size], self.settings.liked)
            own = data.histories.left_out(data.splits, users.numbers, data.leave_out, users.liked)
            exclusions = Exclusions(allowed, [own])
            found = self._signals.candidates(users, exclusions, count)
            keys = pair_keys(np.arange(len(users))[:, None], found.items.clip(0))
            hit = np.isin(keys, liked.of_users(users.numbers).pair_keys())
            hit &= found.items >= 0
            kept = np.flatnonzero(hit.any(axis=1))[: len(hits) - done]
            rows, done = slice(done, done + len(kept)), done + len(kept)
            signals[rows], start[rows], hits[rows] = (
                found.signals[kept],
                found.start[kept],
                hit[kept],
            )
            if done == len(hits):
                break
        return network.Examples(signals[:done], start[:done], hits[:done]) if done else None


def _sample(data: RankerData) -> Events:
    histories = data.histories
    size = data.item_support.sum() if histories.events is None else len(histories.events)
    users = np.arange(0, len(data.users), 1 + size // MOST_EVENTS)
    return histories.in_order(data.splits, users).newest(HISTORY)


def _tables(settings: BlendSettings, events: Events, data: RankerData) -> dict[str, Array]:
    count = 1 + int(events.items.max())  # later items change nothing
    shares = (
        np.ones(len(events), np.float32) if data.histories.events is None else 1 / events.repeats
    )
    tables = item_statistics(events, shares, count, settings)
    data.progress("Finding each item's neighbours", 0, 1)
    tables["neighbours"], tables["links"] = neighbours.find_neighbours(
        events, settings.weights(events), shares, count, settings.ordered, data.threads
    )
    with one_blas_thread():
        tables["embedding"] = neighbours.embedding(
            tables["neighbours"], tables["links"], data.random(8), data.threads
        )
    return _with_items(tables, len(data.items)) | {"tags": attributes.tags_of(data)}


def _with_items(tables: dict[str, Array], count: int) -> dict[str, Array]:
    return {name: with_rows(one, count, -(name == "neighbours")) for name, one in tables.items()}
