"""Ratings in memory: the scale, the id maps, and each split's ratings grouped by user."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ordrec_cli.errors import OrdrecError

Array = NDArray[Any]

MAX_LEVELS = 101  # room for scores from 0 to 100
MAX_RATING = 1e18  # in size, so that sums of squared errors stay finite
MAX_IDS = 2**28  # a user, an item and a level share one 64-bit sort key
SIMULATED_MARKER = "SIMULATED.json"  # the file that marks a folder of made-up ratings
SPLITS = ("train", "validation", "test")
UNKNOWN = -1  # the number of an id that a map does not hold
CHUNK = 1 << 22  # ratings per NumPy call, where a whole-array temporary would be too large


@dataclass(frozen=True)
class Scale:
    """The ordered rating levels, worst first. `values` is None when they are only names."""

    labels: tuple[str, ...]
    values: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if len(self.labels) < 2:
            raise OrdrecError(
                "A scale needs at least two levels, but there is only "
                f"{', '.join(self.labels) or 'none'}. Check --columns, or list them with --levels."
            )
        if len(self.labels) > MAX_LEVELS:
            raise OrdrecError(
                f"A scale has at most {MAX_LEVELS} levels, not {len(self.labels)}. "
                "Round the ratings with --step."
            )
        if len(set(self.labels)) < len(self.labels):
            raise OrdrecError(f"The levels {', '.join(self.labels)} name one level twice.")
        if self.values is not None and not (
            len(self.values) == len(self.labels)
            and np.isfinite(self.values).all()
            and all(low < high for low, high in pairwise(self.values))
        ):
            raise OrdrecError(f"The levels {', '.join(self.labels)} must be rising numbers.")
        if np.abs(self.points).max() > MAX_RATING:
            raise OrdrecError(f"A rating must lie within ±{MAX_RATING:g}. Check --columns.")

    @classmethod
    def of_numbers(cls, values: Iterable[float]) -> Self:
        numbers = tuple(float(value) + 0.0 for value in values)  # adding zero turns -0 into 0
        return cls(tuple(repr(number).removesuffix(".0") for number in numbers), numbers)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def numeric(self) -> bool:
        return self.values is not None

    @property
    def points(self) -> Array:
        """What each level counts for in an expected rating: its value, else its position from 1."""
        return np.array(self.values or range(1, len(self) + 1), dtype=np.float64)

    def positions(self, ratings: Iterable[Any]) -> Array:
        """Each rating's level. Numbers match by value; names in any case that is unambiguous."""
        places = {label.lower(): level for level, label in enumerate(self.labels)}
        places |= {label: level for level, label in enumerate(self.labels)}
        found = []
        for rating in ratings:
            text = str(rating).strip()
            level = places.get(text, places.get(text.lower().removesuffix(".0")))
            if level is None:
                raise OrdrecError(f"The rating {text} is not one of {', '.join(self.labels)}.")
            found.append(level)
        return np.array(found, np.uint8)


class IdMap:
    """Text ids, numbered from 0 in the order given."""

    def __init__(self, ids: Sequence[str]) -> None:
        if len(ids) > MAX_IDS:
            raise OrdrecError(f"{len(ids):,} distinct ids is past the limit of {MAX_IDS:,}.")
        self.ids = list(ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IdMap) and self.ids == other.ids

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {text: number for number, text in enumerate(self.ids)}

    @cached_property
    def array(self) -> Array:
        return np.array(self.ids, dtype=object)

    def numbers(self, ids: Iterable[object]) -> Array:
        """Each id's number, or UNKNOWN. Ids are compared as text, so 196 finds "196"."""
        find = self._numbers.get
        return np.fromiter((find(str(one), UNKNOWN) for one in ids), dtype=np.int32)


@dataclass(frozen=True, eq=False)
class Ratings:
    """User u's ratings are at offsets[u]:offsets[u + 1], in rising order of item number."""

    offsets: Array  # int64, one more than the users
    items: Array  # int32
    levels: Array  # uint8, positions in the scale from 0

    @classmethod
    def group(cls, users: Array, items: Array, levels: Array, user_count: int) -> Self:
        """Group parallel arrays of user numbers, item numbers and levels, given in any order."""
        keys = np.empty(len(users), dtype=np.uint64)
        for start in range(0, len(keys), CHUNK):
            part = slice(start, start + CHUNK)
            keys[part] = (
                users[part].astype(np.uint64) << 36
                | items[part].astype(np.uint64) << 8
                | levels[part].astype(np.uint64)
            )
        keys.sort()
        starts = np.searchsorted(keys, np.arange(user_count, dtype=np.uint64) << 36)
        sorted_levels = keys.astype(np.uint8)
        keys >>= 8
        keys &= MAX_IDS - 1
        offsets = np.append(starts, len(keys)).astype(np.int64)
        return cls(offsets, keys.astype(np.int32), sorted_levels)

    @classmethod
    def empty(cls, user_count: int) -> Self:
        return cls(np.zeros(user_count + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.uint8))

    def __len__(self) -> int:
        return len(self.items)

    @property
    def user_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> Array:
        """How many ratings each user has."""
        return np.diff(self.offsets)

    @property
    def users(self) -> Array:
        """The user number of each rating."""
        return np.repeat(np.arange(self.user_count, dtype=np.int32), self.counts)

    def level_counts(self, level_count: int) -> Array:
        return count_values(self.levels, level_count)

    def item_counts(self, item_count: int) -> Array:
        return count_values(self.items, item_count)

    def without_levels(self) -> Self:
        """The same pairs, with every level 0."""
        return type(self)(self.offsets, self.items, np.zeros(len(self), np.uint8))

    def of_users(self, users: Array) -> Self:
        """The ratings of the given users, who are renumbered from 0 in that order."""
        counts = self.offsets[users + 1] - self.offsets[users]
        offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
        rows = np.repeat(self.offsets[users] - offsets[:-1], counts) + np.arange(offsets[-1])
        return type(self)(offsets, self.items[rows], self.levels[rows])

    def spans(self, size: int) -> list[slice]:
        """Ranges that cover the users, each with about `size` ratings or with one larger user."""
        edges = np.searchsorted(self.offsets, np.arange(0, len(self), size), side="right") - 1
        return [slice(*ends) for ends in pairwise(sorted({0, *edges.tolist(), self.user_count}))]

    def joined(self, other: Self) -> Self:
        """These ratings and another split's, which covers the same users."""
        if not len(other):
            return self
        offsets = self.offsets + other.offsets
        items, levels = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.uint8)
        joined = type(self)(offsets, items, levels)
        for users in joined.spans(CHUNK):  # so that the sort keys stay small beside the result
            parts = [split.of_users(np.arange(users.start, users.stop)) for split in (self, other)]
            merged = Ratings.group(
                np.concatenate([part.users for part in parts]),
                np.concatenate([part.items for part in parts]),
                np.concatenate([part.levels for part in parts]),
                users.stop - users.start,
            )
            rows = slice(offsets[users.start], offsets[users.stop])
            items[rows], levels[rows] = merged.items, merged.levels
        return joined


def count_values(values: Array, size: int) -> Array:
    """`np.bincount` in chunks: on a whole array it first copies every value to 64 bits."""
    counts = np.zeros(size, dtype=np.int64)
    for start in range(0, len(values), CHUNK):
        counts += np.bincount(values[start : start + CHUNK], minlength=size)
    return counts


@dataclass(frozen=True)
class Origin:
    """Where a data set came from, and what a reader of its figures must be told."""

    name: str = "ratings"
    simulated: bool = False
    caveats: tuple[str, ...] = ()  # sentences printed above every table from this data
    summary: tuple[str, ...] = ()  # what the conversion found, dropped and merged

    def labelled(self, title: str | None = None) -> str:
        """The data's name for a title, which must never pass off simulated data as real."""
        return ("SIMULATED " if self.simulated else "") + (title or self.name)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three splits over one set of users, items and levels. No pair is in two splits."""

    users: IdMap
    items: IdMap
    scale: Scale
    train: Ratings
    validation: Ratings
    test: Ratings
    origin: Origin = field(default_factory=Origin)

    @property
    def splits(self) -> dict[str, Ratings]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    def sample(self, user_count: int, seed: int) -> Self:
        """A random choice of the users, with all of their ratings."""
        if user_count >= len(self.users):
            return self
        chosen = np.sort(np.random.default_rng(seed).permutation(len(self.users))[:user_count])
        users = IdMap([self.users.ids[user] for user in chosen])
        train, validation, test = (split.of_users(chosen) for split in self.splits.values())
        return type(self)(users, self.items, self.scale, train, validation, test, self.origin)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the ids, the scale and every rating with its split."""
        header = [self.users.ids, self.items.ids, self.scale.labels, self.scale.values]
        digest = hashlib.sha256(json.dumps(header).encode())
        for split in self.splits.values():
            for array in (split.offsets, split.items, split.levels):
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
