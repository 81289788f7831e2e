"""What lists are made with: a scorer scores items for histories, and a ranker is a fitted one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
from scipy.sparse import csr_array

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.histories import Histories
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.models.liking import Predictor, default_liked
from ordrec_cli.system.progress import Progress
from ordrec_cli.system.settings import Checked

BLOCK_FLOATS = 1 << 22  # scores that are held at a time
Exclude = Callable[[Array], None]  # sets the entries of [user, item] that may not be listed to −∞
Scored = tuple[Array, Array, Array]  # rows of a block of users, items, and the pairs' scores


@dataclass(frozen=True, eq=False)
class Users:
    """A block of users who ask for lists."""

    numbers: Array  # UNKNOWN for a stranger
    history: Ratings  # a row for each, with the times if there are any
    described: Array  # the numbers of those who have attributes, and UNKNOWN for the others
    item_count: int
    predictor: Predictor  # the rating model
    liked: int  # the lowest level that counts as liked

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def matrix(self) -> "csr_array":
        """[user, item], with a 1 for each item of the history."""
        return as_matrix(self.history, self.item_count)

    def liking(self, rows: Array, items: Array) -> Array:
        """P(liked) for pairs of a row of this block and an item."""
        return self.predictor.liking(self.predictor.predict(self.numbers[rows], items), self.liked)


class Scorer(ABC):
    @abstractmethod
    def scores(self, users: Users) -> Array:
        """[user, item] of finite scores. The highest is listed first."""

    def best(self, users: Users, exclude: Exclude, top: int) -> Scored:
        """Some pairs, among which are each user's `top` best. A scorer may know a quicker way."""
        return _best_of(np.array(self.scores(users), float), exclude, top)

    def pairs_predicted(self, top: int, item_count: int) -> int:
        """About how many of a user's items the rating model is asked about. It sizes the blocks."""
        return top


@dataclass(frozen=True, eq=False)
class RankerData:
    """All that a ranker may learn from."""

    histories: Histories
    splits: tuple[str, ...]  # those of the histories that it may read
    users: IdMap
    items: IdMap
    item_support: Array  # the ratings of each item in those splits
    scale: Scale
    user_table: SideTable | None
    item_table: SideTable | None
    described_users: Array  # whether the side table has each one, then False for UNKNOWN
    described_items: Array
    predictor: Predictor
    progress: Progress

    @cached_property
    def ratings(self) -> Ratings:
        return self.histories.joined(self.splits)

    @property
    def matrix(self) -> "csr_array":
        """[user, item], with a 1 for each rating."""
        return as_matrix(self.ratings, len(self.items))

    @property
    def threads(self) -> int:
        return self.predictor.threads

    def random(self, purpose: int) -> np.random.Generator:
        return self.predictor.model.random(purpose)

    def block(self, users: Array, liked: int | None = None) -> Users:
        """The users with these numbers, as they ask for lists."""
        history = self.histories.joined(self.splits, users)
        described = np.where(self.described_users[users], users, UNKNOWN)
        liked = default_liked(self.scale) if liked is None else liked
        return Users(users, history, described, len(self.items), self.predictor, liked)


@dataclass(frozen=True, eq=False)
class Change:
    """What an update took in."""

    before: Histories
    new: Ratings
    items: Array | None  # a mask of the items whose ratings changed much, or None to refit all


class Ranker(Scorer):
    """A scorer that is fitted beside the rating model, and stored as its settings and arrays."""

    title: ClassVar[str]
    settings_class: ClassVar[type[Checked]] = Checked

    def __init__(self, settings: Any, parameters: dict[str, Array], item_count: int) -> None:
        self.settings, self.parameters, self.item_count = settings, parameters, item_count

    def __repr__(self) -> str:
        return f"<{self.title}>"

    @classmethod
    @abstractmethod
    def learn(cls, settings: Any, data: RankerData) -> dict[str, Array]:
        """The parameters."""

    @classmethod
    def fit(cls, data: RankerData, settings: Checked | None = None) -> Self:
        settings = settings or cls.settings_class()
        return cls(settings, cls.learn(settings, data), len(data.items))

    def best(self, users: Users, exclude: Exclude, top: int) -> Scored:
        """Items that came after the fit are hidden from `scores`, and are listed last."""
        history = users.history.where(users.history.items < self.item_count)
        known = replace(users, history=history, item_count=self.item_count)
        scores = np.asarray(self.scores(known), float)
        last = scores.min(axis=1, keepdims=True).repeat(users.item_count - self.item_count, axis=1)
        return _best_of(np.hstack([scores, last]), exclude, top)

    def updated(self, data: RankerData, change: Change) -> Self:
        """The ranker of `data`, which has grown by the change, with the same settings."""
        return self.fit(data, self.settings)

    def extended(self, data: RankerData) -> Self:
        """The same ranker for more users and items, which are known only by their attributes."""
        return self

    def fits(self, item_count: int, level_count: int) -> bool:
        """Whether what a file held is sound, for a catalogue and a scale of these sizes."""
        return True

    def facts(self, scale: Scale) -> dict[str, Any]:
        """What `train` and `info` show."""
        return dict(self.settings.model_dump())


@runtime_checkable
class Tunable(Protocol):
    def tuned(self, data: RankerData, validation: Ratings) -> Self:
        """With settings chosen on ratings that neither it nor the rating model has seen."""


@runtime_checkable
class Explains(Protocol):
    def contributions(self, user: Users, items: Array) -> tuple[Array, Array]:
        """One user's own items j, and [i, j] of their terms in the score of each item i."""


@runtime_checkable
class HasItemVectors(Protocol):
    def item_vectors(self) -> Array:
        """[item, factor], whose cosines say how alike items are."""


def _best_of(scores: Array, exclude: Exclude, top: int) -> Scored:
    exclude(scores)
    cut = np.partition(scores, -top)[:, [-top]].clip(np.finfo(float).min)
    ties = scores == cut
    rows, items = np.nonzero((scores > cut) | ties & (ties.cumsum(axis=1) <= top))
    return rows, items, scores[rows, items]


def as_matrix(ratings: Ratings, item_count: int, weights: Array | None = None) -> "csr_array":
    """[user, item], with a 1 or a weight for each rating."""
    weights = np.ones(len(ratings), np.float32) if weights is None else weights
    shape = ratings.user_count, item_count
    return csr_array((weights, ratings.items, ratings.offsets), shape=shape)


def in_list_order(rows: Array, items: Array, scores: Array) -> tuple[Array, Array]:
    """The pairs by user and falling score, and their ranks from 1. Ties go to the earlier item."""
    order = np.lexsort((items, -scores, rows))
    return order, 1 + np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
