"""One split's ratings, grouped by user."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from ordrec_cli.data.arrays import (
    CHUNK,
    Array,
    computed,
    count_values,
    find_keys,
    offsets_of,
    pair_keys,
    row_numbers,
    sort_in_place,
)
from ordrec_cli.data.by_user import ByUser
from ordrec_cli.data.columns import NO_COLUMNS, RatingColumns


def sort_pairs(
    users: Array, items: Array, user_count: int, values: Array | None = None
) -> tuple[Array, Array, Array]:
    """Sort pairs by user and item. Gives the offsets, the items and their unsigned `values`.

    Those are by default the rows that the pairs had. All three are packed into 64-bit keys, which
    NumPy sorts with vector instructions, several times as fast as it finds an order.
    """
    largest = max(len(users) - 1, 0) if values is None else int(values.max(initial=0))
    item_bits, value_bits = int(items.max(initial=0)).bit_length(), largest.bit_length()
    if int(user_count).bit_length() + item_bits + value_bits > 64:
        carried = row_numbers(len(users)) if values is None else values
        return _sort_as_matrix(users, items, user_count, carried)

    def packed(part: slice) -> Array:
        keys = users[part].astype(np.uint64)
        keys <<= item_bits
        keys |= items[part].astype(np.uint64)
        keys <<= value_bits
        keys |= (
            np.arange(part.start, part.stop, dtype=np.uint64) if values is None else values[part]
        )
        return keys

    keys = computed(packed, len(users), np.uint64)
    sort_in_place(keys)
    firsts = np.arange(user_count + 1, dtype=np.uint64) << item_bits + value_bits
    kind = (
        np.promote_types(np.uint32, np.min_scalar_type(len(keys)))
        if values is None
        else values.dtype
    )
    carried = computed(lambda part: keys[part] & 2**value_bits - 1, len(keys), kind)
    items = computed(lambda part: keys[part] >> value_bits & 2**item_bits - 1, len(keys), np.int32)
    offsets = np.searchsorted(keys, firsts).astype(np.int64)
    if values is None:  # an item may follow itself only where a new user starts
        repeats = np.flatnonzero(items[1:] == items[:-1]) + 1
        assert find_keys(offsets, repeats)[1].all(), "a pair is there twice"
    return offsets, items, carried


def _sort_as_matrix(
    users: Array, items: Array, user_count: int, values: Array
) -> tuple[Array, Array, Array]:
    """Making a sparse matrix is a counting sort, which needs a third of an argsort's memory."""
    from scipy.sparse import csr_array  # slow to import, and seldom needed

    matrix = csr_array((values, (users, items)), shape=(user_count, int(items.max()) + 1))
    matrix.sort_indices()
    assert matrix.nnz == len(users), "a pair is there twice"
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data


@dataclass(frozen=True, eq=False)
class Ratings(ByUser):
    """User u's ratings are at offsets[u]:offsets[u + 1], in rising order of item number."""

    offsets: Array  # int64, one more than the users
    items: Array  # int32
    levels: Array  # uint8, positions in the scale from 0
    columns: RatingColumns = NO_COLUMNS  # in the same order

    @classmethod
    def group(
        cls,
        users: Array,
        items: Array,
        levels: Array,
        user_count: int,
        columns: RatingColumns = NO_COLUMNS,
    ) -> Self:
        """Group parallel arrays of user numbers, item numbers and levels, given in any order."""
        if columns.arrays:
            offsets, items, order = sort_pairs(users, items, user_count)
            return cls(offsets, items, levels[order].astype(np.uint8), columns.take(order))
        return cls(*sort_pairs(users, items, user_count, levels.astype(np.uint8, copy=False)))

    @classmethod
    def of_keys(cls, keys: Array, user_count: int) -> Self:
        """The distinct pairs among some `pair_keys`, with every level 0."""
        users, items = np.divmod(np.unique(keys), 1 << 32)
        offsets = offsets_of(count_values(users, user_count))
        return cls(offsets, items.astype(np.int32), np.zeros(len(items), np.uint8))

    @classmethod
    def empty(cls, user_count: int) -> Self:
        return cls(np.zeros(user_count + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.uint8))

    def __repr__(self) -> str:
        return f"<Ratings: {len(self):,} ratings by {np.count_nonzero(self.counts):,} users>"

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
        return type(self)(self.offsets, self.items, np.zeros(len(self), np.uint8), self.columns)

    def padded(self, user_count: int) -> Self:
        """The same ratings, with further users who have none."""
        more = user_count - self.user_count
        return replace(self, offsets=np.pad(self.offsets, (0, more), mode="edge"))

    def of_users(self, users: Array) -> Self:
        """The ratings of the given users, who are renumbered from 0 in that order.

        An UNKNOWN user has none.
        """
        rows, offsets = self._rows_of(users)
        return type(self)(offsets, self.items[rows], self.levels[rows], self.columns.take(rows))

    def where(self, kept: Array) -> Self:
        """The ratings that a mask keeps, of the same users."""
        if kept.all():
            return self
        offsets = offsets_of(count_values(self.users[kept], self.user_count))
        return type(self)(offsets, self.items[kept], self.levels[kept], self.columns.take(kept))

    def pair_keys(self) -> Array:
        """One number for each rating's pair, which sorts by user and then by item."""
        return pair_keys(self.users, self.items)

    def spans(self, size: int) -> list[slice]:
        """Ranges that cover the users, each with about `size` ratings or with one larger user."""
        edges = np.searchsorted(self.offsets, np.arange(0, len(self), size), side="right") - 1
        return [slice(*ends) for ends in pairwise(sorted({0, *edges.tolist(), self.user_count}))]

    def joined(self, other: Self) -> Self:
        """These ratings and another split's, which covers the same users."""
        if not len(other):
            return self
        if not len(self):
            return other
        offsets = self.offsets + other.offsets
        items, levels = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.uint8)
        columns = RatingColumns.concatenate([self.columns, other.columns])  # reordered below
        joined = type(self)(offsets, items, levels, columns)
        for users in joined.spans(CHUNK):  # so that the sort keys stay small beside the result
            parts = [split.of_users(np.arange(users.start, users.stop)) for split in (self, other)]
            merged = Ratings.group(
                np.concatenate([part.users for part in parts]),
                np.concatenate([part.items for part in parts]),
                np.concatenate([part.levels for part in parts]),
                users.stop - users.start,
                RatingColumns.concatenate([part.columns for part in parts]),
            )
            rows = slice(offsets[users.start], offsets[users.stop])
            items[rows], levels[rows] = merged.items, merged.levels
            for whole, piece in zip(columns.arrays, merged.columns.arrays, strict=True):
                whole[rows] = piece
        return joined
