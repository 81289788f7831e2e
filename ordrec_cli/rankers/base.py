"""What lists are made with: a scorer scores items for histories, and a ranker is a fitted one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import SideTable
from ordrec_cli.data.events import Events
from ordrec_cli.data.histories import Histories, LeaveOut
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.scale import Scale
from ordrec_cli.models.liking import Predictor, default_liked
from ordrec_cli.system.late import sparse
from ordrec_cli.system.progress import Progress
from ordrec_cli.system.settings import Checked

BLOCK_FLOATS = 1 << 22  # scores that are held at a time
Scored = tuple[Array, Array, Array]  # rows of a block of users, items, and the pairs' scores


@dataclass(frozen=True, eq=False)
class Exclusions:
    """What may not be listed for a block of users."""

    allowed: Array  # by item, for everyone
    never: Sequence[Ratings | Events]  # each with a row for each user
    only: Ratings | None = None

    def apply(self, scores: Array) -> None:
        """Set those entries of [user, item] to −∞."""
        if (only := self.only) is not None:
            kept = scores[only.users, only.items]
            scores.fill(-np.inf)
            scores[only.users, only.items] = kept
        for part in self.never:
            scores[part.users, part.items] = -np.inf
        scores[:, np.flatnonzero(~self.allowed)] = -np.inf


@dataclass(frozen=True, eq=False)
class Users:
    """A block of users who ask for lists."""

    data: "RankerData"
    numbers: Array  # UNKNOWN for a stranger
    item_count: int  # later items are hidden from their histories
    liked: int  # the lowest level that counts as liked

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def history(self) -> Ratings:
        """Each user's items, once each, with the times if there are any."""
        ratings = self.data.histories.joined(self.data.splits, self.numbers)
        return ratings.where(ratings.items < self.item_count)

    @cached_property
    def events(self) -> Events:
        """What each user did, in order and with any repeats."""
        events = self.data.histories.in_order(self.data.splits, self.numbers)
        if self.item_count >= len(self.data.items):
            return events
        return events.where(events.items < self.item_count)

    @property
    def described(self) -> Array:
        """The numbers of those who have attributes, and UNKNOWN for the others."""
        return np.where(self.data.described_users[self.numbers], self.numbers, UNKNOWN)

    @property
    def matrix(self) -> "sparse.csr_array":
        """[user, item], with a 1 for each item of the history."""
        return as_matrix(self.history, self.item_count)

    def liking(self, rows: Array, items: Array) -> Array:
        """P(liked) for pairs of a row of this block and an item."""
        predictor = self.data.predictor
        if not predictor.has_levels:
            return np.ones(len(items))
        return predictor.liking(predictor.predict(self.numbers[rows], items), self.liked)


class Scorer(ABC):
    @abstractmethod
    def scores(self, users: Users) -> Array:
        """[user, item] of finite scores. The highest is listed first."""

    def best(self, users: Users, exclusions: Exclusions, top: int) -> Scored:
        """Some pairs, among which are each user's `top` best. A scorer may know a quicker way."""
        return _best_of(np.array(self.scores(users), float), exclusions, top)

    def floats_per_user(self, top: int, item_count: int, level_count: int) -> int:
        """The room that `best` needs, which sizes the blocks of users."""
        return max(item_count, top * (4 + level_count))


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
    leave_out: LeaveOut  # which of a user's own items a list leaves out by default
    predictor: Predictor
    progress: Progress

    @cached_property
    def ratings(self) -> Ratings:
        return self.histories.joined(self.splits)

    @property
    def matrix(self) -> "sparse.csr_array":
        """[user, item], with a 1 for each rating."""
        return as_matrix(self.ratings, len(self.items))

    @property
    def threads(self) -> int:
        return self.predictor.threads

    def random(self, purpose: int) -> np.random.Generator:
        return self.predictor.model.random(purpose)

    def block(self, users: Array, liked: int | None = None) -> Users:
        """The users with these numbers, as they ask for lists."""
        liked = default_liked(self.scale) if liked is None else liked
        return Users(self, users, len(self.items), liked)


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
    libraries: ClassVar[tuple[str, ...]] = ()  # optional ones, whose versions decide its fit
    other_reason: ClassVar[str] = ""  # for an item that only other users' ratings speak for

    def __init__(self, settings: Any, parameters: dict[str, Array], item_count: int) -> None:
        self.settings, self.parameters, self.item_count = settings, parameters, item_count

    def __repr__(self) -> str:
        return f"<{self.title}>"

    @classmethod
    def check(cls, item_count: int) -> None:
        """Refuse, before anything is trained, what it could not fit."""
        return

    @classmethod
    def memory(cls, item_count: int) -> int:
        """The bytes of any table that is large beside the data."""
        return 0

    @classmethod
    @abstractmethod
    def learn(cls, settings: Any, data: RankerData) -> dict[str, Array]:
        """The parameters."""

    @classmethod
    def fit(cls, data: RankerData, settings: Checked | None = None) -> Self:
        cls.check(len(data.items))
        settings = settings or cls.settings_class()
        return cls(settings, cls.learn(settings, data), len(data.items))

    def best(self, users: Users, exclusions: Exclusions, top: int) -> Scored:
        """Items that came after the fit are hidden from `scores`, and are listed last."""
        scores = np.asarray(self.scores(replace(users, item_count=self.item_count)), float)
        last = scores.min(axis=1, keepdims=True).repeat(users.item_count - self.item_count, axis=1)
        return _best_of(np.hstack([scores, last]), exclusions, top)

    def refitted(self, data: RankerData) -> Self:
        """The ranker of other data, with all that validation chose for this one."""
        return self.fit(data, self.settings)

    def updated(self, data: RankerData, change: Change) -> Self:
        """`refitted`, for data that has grown by the change. A ranker may know a quicker way."""
        return self.refitted(data)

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
        """Having learned from held-out pairs, which neither it nor the rating model has seen."""


@runtime_checkable
class Explains(Protocol):
    def contributions(self, user: Users, items: Array) -> tuple[Array, Array]:
        """One user's own items j, and [i, j] of their terms in the score of each item i."""


@runtime_checkable
class HasItemVectors(Protocol):
    def item_vectors(self) -> Array:
        """[item, factor], whose cosines say how alike items are."""


def _best_of(scores: Array, exclusions: Exclusions, top: int) -> Scored:
    exclusions.apply(scores)
    cut = np.partition(scores, -top)[:, [-top]].clip(np.finfo(float).min)
    ties = scores == cut
    rows, items = np.nonzero((scores > cut) | ties & (ties.cumsum(axis=1) <= top))
    return rows, items, scores[rows, items]


def with_rows(table: Array, count: int, fill: float = 0) -> Array:
    """A copy with more rows at the end, for later items."""
    widths = [(0, count - len(table)), *[(0, 0)] * (table.ndim - 1)]
    return np.asarray(np.pad(table, widths, constant_values=fill))


def as_matrix(
    ratings: Ratings, item_count: int, weights: Array | None = None
) -> "sparse.csr_array":
    """[user, item], with a 1 or a weight for each rating."""
    weights = np.ones(len(ratings), np.float32) if weights is None else weights
    shape = ratings.user_count, item_count
    return sparse.csr_array((weights, ratings.items, ratings.offsets), shape=shape)


def in_list_order(rows: Array, items: Array, scores: Array) -> tuple[Array, Array]:
    """The pairs by user and falling score, and their ranks from 1. Ties go to the earlier item."""
    order = np.lexsort((items, -scores, rows))
    rows = rows[order]
    return order, np.arange(1, len(rows) + 1) - rows.searchsorted(rows)
