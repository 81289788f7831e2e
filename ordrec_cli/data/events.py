"""A log: what each user did, in order, with repeats."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ordrec_cli._kernels import active as kernels
from ordrec_cli.data.arrays import Array, count_values, offsets_of, pair_keys
from ordrec_cli.data.by_user import ByUser
from ordrec_cli.data.columns import RatingColumns
from ordrec_cli.data.ratings import Ratings

SPLITS = ("train", "validation", "test")
MOMENT = 1e-3  # puts an event with no time after the others, and yet before any real later time


@dataclass(frozen=True, eq=False)
class Events(ByUser):
    """User u's events are at offsets[u]:offsets[u + 1], oldest first.

    Events with equal times are one basket, and keep the source's order. Without times, each event
    is a basket of its own.
    """

    offsets: Array  # int64, one more than the users
    items: Array  # int32
    levels: Array  # uint8, positions in the scale from 0
    parts: Array  # uint8, positions in SPLITS
    times: Array | None = None  # float64
    amounts: Array | None = None  # float32, from a column of counts

    @classmethod
    def group(
        cls,
        users: Array,
        user_count: int,
        items: Array,
        levels: Array,
        parts: Array,
        times: Array | None = None,
        amounts: Array | None = None,
    ) -> Self:
        """From parallel arrays in the source's order."""
        order = np.argsort(users, kind="stable")
        offsets = offsets_of(count_values(users, user_count))
        if times is not None:
            times = times.astype(np.float64, copy=False)
            falls = np.flatnonzero(np.diff(times[order]) < 0) + 1
            if not np.isin(falls, offsets).all():
                order = np.lexsort((times, users))
        return cls(offsets, items, levels, parts, times, amounts)._rows(order, offsets)

    @classmethod
    def of_ratings(cls, ratings: Ratings) -> Self:
        return cls.of_splits([ratings], np.arange(ratings.user_count))

    @classmethod
    def of_splits(cls, splits: Sequence[Ratings], users: Array, in_order: bool = True) -> Self:
        """Some users' ratings, which are one basket if they have no times or are not `in_order`.

        Ties are scattered by a hash, so that ids never pass for order.
        """
        offsets, items, levels, times = kernels.histories_of(splits, users, in_order)
        return cls(offsets, items, levels, np.zeros(len(items), np.uint8), times)

    def __repr__(self) -> str:
        return f"<Events: {len(self):,} events of {np.count_nonzero(self.counts):,} users>"

    @cached_property
    def users(self) -> Array:
        return np.repeat(np.arange(self.user_count, dtype=np.int32), self.counts)

    @property
    def ages(self) -> Array:
        """How many of its user's events follow each event."""
        return np.asarray(np.repeat(self.offsets[1:] - 1, self.counts) - np.arange(len(self)))

    @property
    def basket_ages(self) -> Array:
        """How many of its user's baskets follow each event's."""
        if self.times is None or not len(self):
            return self.ages
        baskets = np.append(0, np.cumsum(self.times[1:] != self.times[:-1]))
        return np.asarray(np.repeat(baskets[self.offsets[1:] - 1], self.counts) - baskets)

    @property
    def repeats(self) -> Array:
        """How many events each event's pair has."""
        _, pairs, counts = np.unique(self.pair_keys(), return_inverse=True, return_counts=True)
        return np.asarray(counts.astype(np.float32)[pairs])

    @property
    def usual_level(self) -> int:
        """The commonest in an even sample, which in a shop is a view."""
        return int(np.bincount(self.levels[:: 1 + len(self) // 10_000], minlength=1).argmax())

    @property
    def arrays(self) -> dict[str, Array]:
        """Those that it has, by name."""
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: array for name, array in found.items() if array is not None}

    def pair_keys(self) -> Array:
        return pair_keys(self.users, self.items)

    def pairs(self, highest: bool = True) -> Ratings:
        """Each pair once, with the level and time of its highest or else its latest event."""
        return self._as_ratings(self._winners(highest, np.zeros_like(self.parts)))

    def split_pairs(self, highest: bool) -> list[Ratings]:
        """`pairs` for each of SPLITS. A pair is only in the first that has it."""
        rows = self._winners(highest, self.parts)
        return [self._as_ratings(rows[self.parts[rows] == part]) for part in range(len(SPLITS))]

    def _winners(self, highest: bool, parts: Array) -> Array:
        """The row that stands for each pair, in the order of the pairs."""
        order = np.argsort(keys := self.pair_keys(), kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        merits = (len(SPLITS) - parts).astype(np.int64) << 8 | self.levels * highest
        merits = merits[order] << 40 | order
        return np.asarray(np.maximum.reduceat(merits, firsts) & 2**40 - 1) if len(self) else order

    def _as_ratings(self, rows: Array) -> Ratings:
        offsets = offsets_of(count_values(self.users[rows], self.user_count))
        times = None if self.times is None else self.times[rows]
        return Ratings(offsets, self.items[rows], self.levels[rows], RatingColumns(times))

    def of_users(self, users: Array) -> Self:
        """Those of the given users, who are renumbered from 0. An UNKNOWN user has none."""
        return self._rows(*self._rows_of(users))

    def where(self, kept: Array) -> Self:
        if kept.all():
            return self
        return self._rows(kept, offsets_of(count_values(self.users[kept], self.user_count)))

    def in_splits(self, splits: Iterable[str]) -> Self:
        names = set(splits)
        if names.issuperset(SPLITS):
            return self
        return self.where(np.array([name in names for name in SPLITS])[self.parts])

    def newest(self, count: int) -> Self:
        """At most this many of each user."""
        return self if len(self) <= count else self.where(self.ages < count)

    def padded(self, user_count: int) -> Self:
        more = user_count - self.user_count
        return replace(self, offsets=np.pad(self.offsets, (0, more), mode="edge"))

    def followed_by(self, later: "Events") -> Self:
        """With more events of the same users, as if their rows had ended the source.

        Where only these have times, the later ones follow them all, one by one.
        """
        times, amounts, both = None, None, (self, later)
        if self.times is not None:
            steps = later.counts[later.users] - later.ages
            following = self.times.max(initial=0) + MOMENT * steps
            times = np.append(self.times, following if later.times is None else later.times)
        if self.amounts is not None or later.amounts is not None:
            ones = [np.ones(len(one), "f4") if one.amounts is None else one.amounts for one in both]
            amounts = np.concatenate(ones)
        users, items, levels, parts = (
            np.concatenate([getattr(one, name) for one in both])
            for name in ("users", "items", "levels", "parts")
        )
        return self.group(users, self.user_count, items, levels, parts, times, amounts)

    def _rows(self, rows: Array, offsets: Array) -> Self:
        times, amounts = (None if one is None else one[rows] for one in (self.times, self.amounts))
        return type(self)(
            offsets, self.items[rows], self.levels[rows], self.parts[rows], times, amounts
        )
