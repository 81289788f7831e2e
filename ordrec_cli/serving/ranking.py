"""Each user's best items, a block of users at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, get_args

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import NO_COLUMNS
from ordrec_cli.data.dataset import SPLITS
from ordrec_cli.data.prediction import Prediction, weighted
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.errors import OrdrecError, option
from ordrec_cli.models.trained import TrainedModel
from ordrec_cli.serving.best import best_items, in_list_order
from ordrec_cli.serving.liking import default_liked, liked_probability

Rank = Literal["best", "expected", "learned", "safe", "daring"]
Exclude = Callable[[Array], None]  # sets the entries of [user, item] that may not be listed to −∞
BLOCK_FLOATS = 1 << 22
ROUNDING = 1e-4  # items this near the cut are judged by the exact prediction


def fewest_rows(trained: TrainedModel, users: list[str] | None, top: int, min_support: int) -> int:
    """How long these users' lists are together, at the least, found without ranking anything."""
    names = trained.users.ids if users is None else users
    rated, seen = trained.histories.counts(SPLITS), trained.histories.seen
    rated = rated[trained.users.numbers(names)]
    rated += np.append(seen.pairs.counts, 0)[seen.users.numbers(names)]
    allowed = int(np.count_nonzero(trained.item_support[:-1] >= min_support))
    return int(np.clip(allowed - rated, 0, min(top, allowed)).sum())


def default_rank(trained: TrainedModel) -> Rank:
    if trained.choice:
        return "best"
    return "expected" if trained.scale.numeric or not trained.model.has_distribution else "learned"


@dataclass(frozen=True)
class Ranked:
    """Parallel arrays: a block of users' lists, one after another."""

    places: Array  # of each user among those asked for
    ranks: Array  # from 1
    items: Array
    scores: Array  # what was ranked by
    prediction: Prediction
    liked: Array  # the probability of that


@dataclass(frozen=True)
class Ranker:
    """It never lists an item that is in the user's history."""

    trained: TrainedModel
    rank: Rank
    top: int
    allowed: Array  # by item
    threads: int
    liked: int | None = None  # the lowest level that counts as liked; None for the usual one

    def __post_init__(self) -> None:
        model = self.trained.model
        if self.rank not in get_args(Rank):
            raise OrdrecError(f"rank is one of {', '.join(get_args(Rank))}, not {self.rank}.")
        if self.top < 1:
            raise OrdrecError(f"top must be at least 1, not {self.top}.")
        if self.rank == "best" and not self.trained.choice:
            raise OrdrecError(
                f"{option('rank', 'best')} needs a choice model, and this model has none. "
                "Train it again, which adds one by default."
            )
        if self.rank not in ("best", "expected") and not model.has_distribution:
            raise OrdrecError(
                f"{model.title} predicts no distribution, so it can only rank by `expected` "
                "or `best`."
            )

    @cached_property
    def follows_score(self) -> bool:
        """Whether the model's one score per item gives this order, as it does the others."""
        model = self.trained.model
        rising = self.rank != "learned" or bool((np.diff(model.level_weights) > 0).all())
        return self.rank != "best" and rising and model.ranking_scores(np.zeros(0, int)) is not None

    @cached_property
    def _groups(self) -> list[Array | slice]:
        """The model's own items, in groups within which the keys of `_candidates` compare."""
        model = self.trained.model
        if not self.follows_score:
            return [slice(len(self.allowed))]
        labels = model.ranking_groups()
        groups: list[Array | slice] = [np.flatnonzero(labels == one) for one in np.unique(labels)]
        return groups if len(groups) > 1 else [slice(len(labels))]

    def blocks(
        self, names: Array, only: Ratings | None = None, never: Ratings | None = None
    ) -> Iterator[Ranked]:
        """The lists of the users with these ids: always at least one block, which may be empty.

        `only` and `never` hold the items that may and may not be listed, by place in `names`.
        """
        count, users = len(self.allowed), self.trained.users.numbers(names)
        predicted = min(self.top * len(self._groups), count) if self.follows_score else count
        if self.rank == "best":
            predicted = min(self.top, count)
        size = max(1, BLOCK_FLOATS // max(count, predicted * (4 + len(self.trained.scale))))
        for first in range(0, max(len(users), 1), size):
            block = users[first : first + size]
            find = self._best_candidates if self.rank == "best" else self._candidates
            exclude = partial(self._exclude, block, names[first : first + size], first, only, never)
            places, items, scores = find(block, exclude)
            order, ranks = in_list_order(places, items, scores)
            kept, ranks = order[ranks <= self.top], ranks[ranks <= self.top]
            prediction = self._predict(block[places[kept]], items[kept])
            liked = self._liking(prediction)
            yield Ranked(first + places[kept], ranks, items[kept], scores[kept], prediction, liked)

    def _best_candidates(self, users: Array, exclude: Exclude) -> tuple[Array, Array, Array]:
        def liking(places: Array, items: Array) -> Array:
            return self._liking(self._predict(users[places], items))

        choice = self.trained.choice
        assert choice
        vectors = choice.user_vectors(self.trained.histories, users)
        return best_items(choice, vectors, liking, exclude, min(self.top, len(self.allowed)))

    def _candidates(self, users: Array, exclude: Exclude) -> tuple[Array, Array, Array]:
        """The places, items and scores of the pairs that reach, or nearly reach, a user's top."""
        count, trained = len(self.allowed), self.trained
        rows = trained.query(users, users[:0]).users
        keys = trained.model.ranking_scores(rows) if self.follows_score else None
        if keys is None:
            pairs = np.repeat(users, count), np.tile(np.arange(count), len(users))
            keys = self._scores(*pairs).reshape(len(users), count)
        own = keys.shape[1]
        if own < count:
            keys = np.pad(keys, ((0, 0), (0, count - own)), constant_values=np.inf)
        exclude(keys)
        # Items that the model has no row for are all alike to it, so only the first can be listed.
        keys[:, own:][np.cumsum(keys[:, own:] > 0, axis=1) > self.top] = -np.inf
        places, columns = np.nonzero(keys[:, own:] > 0)
        found, numbers = [(places, own + columns)], np.arange(count)
        for group in self._groups:
            part = keys[:, group] if isinstance(group, slice) else keys.take(group, axis=1)
            last = max(part.shape[1] - self.top, 0)
            cut = np.partition(part, last)[:, last]
            cut = np.maximum(cut - ROUNDING * (1 + np.abs(cut)), np.finfo(keys.dtype).min)
            places, columns = np.divmod(np.flatnonzero(part >= cut[:, None]), part.shape[1])
            found.append((places, numbers[group][columns]))
        places, items = map(np.concatenate, zip(*found, strict=True))
        return places, items, self._scores(users[places], items)

    def _exclude(
        self,
        users: Array,
        names: Array,
        first: int,
        only: Ratings | None,
        never: Ratings | None,
        keys: Array,
    ) -> None:
        places = first + np.arange(len(users))
        if only is not None:
            own = only.of_users(places)
            kept = keys[own.users, own.items]
            keys.fill(-np.inf)
            keys[own.users, own.items] = kept
        if never is not None:
            own = never.of_users(places)
            keys[own.users, own.items] = -np.inf
        keys[:, np.flatnonzero(~self.allowed)] = -np.inf
        histories = self.trained.histories
        for split in histories.splits.values():
            rated = replace(split, columns=NO_COLUMNS).of_users(users)
            keys[rated.users, rated.items] = -np.inf
        if histories.seen:
            keys[histories.seen.among(names, self.trained.items)] = -np.inf

    def _predict(self, users: Array, items: Array) -> Prediction:
        return self.trained.predict_now(users, items, self.threads)

    def _liking(self, prediction: Prediction) -> Array:
        scale = self.trained.scale
        liked = default_liked(scale) if self.liked is None else self.liked
        return liked_probability(prediction, scale, liked, self.trained.history)

    def _scores(self, users: Array, items: Array) -> Array:
        prediction = self._predict(users, items)
        if prediction.probabilities is None:
            return prediction.score
        places = np.arange(len(self.trained.scale))
        weights = {
            "expected": self.trained.scale.points,
            "learned": self.trained.model.level_weights,
            "safe": places > 0,  # the chance of not getting the lowest level
            "daring": places == places[-1],
        }[self.rank]
        return weighted(prediction.probabilities, weights.astype(float))
