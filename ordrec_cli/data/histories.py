"""What a trained model knows of each user's past."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.dataset import SPLITS, Dataset
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.data.seen import NOTHING_SEEN, Seen


@dataclass(frozen=True, eq=False)
class Histories:
    """Each user's ratings by split, and what they saw without rating it.

    A model file may hold less than its data did: only the pairs if it has no choice model, and in
    format 2 the order of the fitted ratings without their times and context.
    """

    splits: dict[str, Ratings]
    seen: Seen = NOTHING_SEEN
    rated: tuple[str, ...] = SPLITS  # the splits whose levels are known
    whole: bool = True  # whether those have their context, and times that are more than an order

    @classmethod
    def of(cls, data: Dataset, context: Collection[str]) -> Self:
        """It shares the data's arrays. `context` names the columns to keep."""
        splits = {
            name: replace(split, columns=split.columns.only(context))
            for name, split in data.splits.items()
        }
        return cls(splits, data.seen)

    def joined(self, splits: Iterable[str], users: Array | None = None) -> Ratings:
        """Those splits' ratings with their times: everyone's, or some users', numbered from 0."""
        parts = [replace(self.splits[n], columns=self.splits[n].columns.only()) for n in splits]
        return reduce(Ratings.joined, (p if users is None else p.of_users(users) for p in parts))

    def counts(self, splits: Iterable[str]) -> Array:
        """Each user's number of ratings in those splits, then a 0 for UNKNOWN."""
        return np.append(np.sum([self.splits[name].counts for name in splits], axis=0), 0)

    def of_users(self, users: Array) -> Self:
        return replace(self, splits={n: one.of_users(users) for n, one in self.splits.items()})

    def padded(self, user_count: int) -> Self:
        return replace(self, splits={n: one.padded(user_count) for n, one in self.splits.items()})

    def only(self, splits: Collection[str]) -> Self:
        """With the other splits empty."""
        empty = Ratings.empty(self.splits["train"].user_count)
        return replace(self, splits={n: self.splits[n] if n in splits else empty for n in SPLITS})
