"""What a trained model knows of each user's past."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, Self

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import Dataset
from ordrec_cli.data.events import SPLITS, Events
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.seen import NOTHING_SEEN, Seen

LeaveOut = Literal["rated", "liked", "none"]  # which of a user's own items a list never holds


@dataclass(frozen=True, eq=False)
class Histories:
    """Each user's ratings by split, and what they saw without rating it.

    A model file may hold less than its data did: only the pairs if it has no ranker, and in
    format 2 the order of the fitted ratings without their times and context.
    """

    splits: dict[str, Ratings]
    seen: Seen = NOTHING_SEEN
    rated: tuple[str, ...] = SPLITS  # the splits whose levels are known
    whole: bool = True  # whether those have their context, and times that are more than an order
    events: Events | None = None  # of a log, whose splits then hold each pair where it first came

    @classmethod
    def of(cls, data: Dataset, context: Collection[str]) -> Self:
        """It shares the data's arrays. `context` names the columns to keep."""
        splits = {
            name: replace(split, columns=split.columns.only(context))
            for name, split in data.splits.items()
        }
        return cls(splits, data.seen, events=data.events)

    def joined(self, splits: Iterable[str], users: Array | None = None) -> Ratings:
        """Those splits' ratings with their times: everyone's, or some users', numbered from 0."""
        parts = [replace(self.splits[n], columns=self.splits[n].columns.only()) for n in splits]
        return reduce(Ratings.joined, (p if users is None else p.of_users(users) for p in parts))

    def in_order(self, splits: Iterable[str], users: Array) -> Events:
        """What some users did in those splits, whether the data is a log or ratings."""
        if self.events is None:
            return Events.of_splits([self.splits[name] for name in splits], users)
        return self.events.of_users(users).in_splits(splits)

    def left_out(self, splits: Iterable[str], users: Array, rule: LeaveOut, liked: int) -> Events:
        """What the rule keeps off some users' lists, in no order."""
        if rule == "liked" and self.events is not None:
            own = self.in_order(splits, users)
        else:
            askers = np.full(len(users), UNKNOWN) if rule == "none" else users
            own = Events.of_splits([self.splits[name] for name in splits], askers, in_order=False)
        return own.where(own.levels >= liked) if rule == "liked" else own

    def counts(self, splits: Iterable[str]) -> Array:
        """Each user's number of ratings in those splits, then a 0 for UNKNOWN."""
        return np.append(np.sum([self.splits[name].counts for name in splits], axis=0), 0)

    def of_users(self, users: Array) -> Self:
        splits = {name: one.of_users(users) for name, one in self.splits.items()}
        events = None if self.events is None else self.events.of_users(users)
        return type(self)(splits, self.seen, self.rated, self.whole, events)

    def padded(self, user_count: int) -> Self:
        splits = {name: one.padded(user_count) for name, one in self.splits.items()}
        events = None if self.events is None else self.events.padded(user_count)
        return replace(self, splits=splits, events=events)

    def only(self, splits: Collection[str]) -> Self:
        """With the other splits empty."""
        empty = Ratings.empty(self.splits["train"].user_count)
        kept = {name: self.splits[name] if name in splits else empty for name in SPLITS}
        events = None if self.events is None else self.events.in_splits(splits)
        return replace(self, splits=kept, events=events)
