"""Pairs that have no rating to learn from, but must never be recommended."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ordrec_cli.data.arrays import Array, occurring, pair_keys
from ordrec_cli.data.ids import UNKNOWN, IdMap
from ordrec_cli.data.ratings import Ratings


@dataclass(frozen=True, eq=False)
class Seen:
    """Rows that said "not rated", or that the k-core dropped.

    It numbers its own ids, since a user or an item here may have no rating at all.
    """

    users: IdMap = field(default_factory=lambda: IdMap([]))
    items: IdMap = field(default_factory=lambda: IdMap([]))
    pairs: Ratings = field(default_factory=lambda: Ratings.empty(0))
    # By the k-core. A side table does not bring these back as new.
    dropped_users: frozenset[str] = frozenset()
    dropped_items: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.pairs)

    def plus(self, user_ids: IdMap, item_ids: IdMap, users: Array, items: Array) -> Self:
        """With more pairs, which are given as numbers in these two maps and may repeat."""
        if not len(users):
            return self
        all_users, users = _renumbered(self.users, user_ids, users)
        all_items, items = _renumbered(self.items, item_ids, items)
        keys = np.concatenate([self.pairs.pair_keys(), pair_keys(users, items)])
        pairs = Ratings.of_keys(keys, len(all_users))
        return replace(self, users=all_users, items=all_items, pairs=pairs)

    def joined(self, other: "Seen") -> Self:
        if not len(other):
            return self
        if not (self.users or self.items):
            return replace(self, users=other.users, items=other.items, pairs=other.pairs)
        return self.plus(other.users, other.items, other.pairs.users, other.pairs.items)

    def without(self, user_ids: IdMap, item_ids: IdMap, users: Array, items: Array) -> Self:
        """Less some pairs, given as for `plus`."""
        if not len(self):
            return self
        keys = pair_keys(
            self.users.numbers(user_ids.ids)[users], self.items.numbers(item_ids.ids)[items]
        )
        return replace(self, pairs=self.pairs.where(~np.isin(self.pairs.pair_keys(), keys)))

    def only(self, users: IdMap) -> Self:
        """What these users saw, and nothing of the others."""
        if not (self.users or self.items or self.dropped_users):
            return self
        own = self.pairs.of_users(self.users.numbers(users.ids))
        nobody = type(self)(dropped_items=self.dropped_items)
        return nobody.plus(users, self.items, own.users, own.items)

    def among(self, users: Array, catalogue: IdMap) -> tuple[Array, Array]:
        """What the users with these ids saw: positions in `users`, and numbers in `catalogue`."""
        if not len(self):
            return self.pairs.items, self.pairs.items
        own = self.pairs.of_users(self.users.numbers(users))
        distinct, positions = np.unique(own.items, return_inverse=True)
        items = catalogue.numbers(self.items.array[distinct])[positions]
        return own.users[items != UNKNOWN], items[items != UNKNOWN]


def _renumbered(own: IdMap, ids: IdMap, numbers: Array) -> tuple[IdMap, Array]:
    if len(numbers) < len(ids):  # so that a few pairs take no time in proportion to the catalogue
        names = [ids.ids[n] for n in numbers.tolist()]
        both = own.extended(ids.ids[n] for n in sorted(set(numbers.tolist())))
        return both, both.numbers(names)
    both = own.extended(ids.array[occurring(numbers, len(ids))])
    return both, both.numbers(ids.ids)[numbers]


NOTHING_SEEN = Seen()
