"""Time and context as crossed random effects: each group of ratings shifts their scores alike.

    shift = Σ_g e_g[the pair's group in grouping g]        e_g ~ N(0, variance_g)

A group that training never saw adds its variance in place of a value. A pair without its time, or
without a context column, takes the user's mean shift from that source, with the spread about it:
a user with one sitting has part of their bias in that sitting's effects. The same holds for an
item that is mostly rated in one context, so a model may give the items mean shifts too.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Self

import numpy as np

from ordrec_cli.data.arrays import Array, chunks
from ordrec_cli.data.query import Query
from ordrec_cli.models.features.groupings import NO_GROUP, Grouping


def effects_of_users(
    parameters: Mapping[str, Array], groupings: Sequence[Grouping], kept: Array
) -> dict[str, Array]:
    """The keys and values of users' own groups, for the `kept` users, who are numbered anew."""
    found = {}
    for n, grouping in enumerate(groupings):
        keys, values = f"effect_keys_{n}", f"effect_values_{n}"
        if grouping.entity == "user" and keys in parameters:
            users, groups = np.divmod(parameters[keys], 1 << 32)
            stays = np.isin(users, kept)
            found[keys] = (np.searchsorted(kept, users).astype(np.int64) << 32 | groups)[stays]
            found[values] = parameters[values][stays]
    return found


class Effects:
    def __init__(self, groupings: Sequence[Grouping], users: int, sizes: Sequence[int]) -> None:
        self.groupings = groupings
        self.keys = [np.zeros(size, np.int64) for size in sizes]  # rising
        self.values = [np.zeros(size, np.float32) for size in sizes]
        self.variances = np.zeros(len(groupings))
        self.sources = list(dict.fromkeys(grouping.source for grouping in groupings))
        self.user_means = np.zeros((len(self.sources), users + 1), np.float32)
        self.item_means = np.zeros((len(self.sources), 1), np.float32)  # the last is for all others
        self.spreads = np.zeros(len(self.sources))  # the variance about those means
        self.between_users = np.zeros(len(self.sources))  # the variance of the users' means

    @classmethod
    def sized_as(
        cls, groupings: Sequence[Grouping], users: int, shapes: Mapping[str, tuple[int, ...]]
    ) -> Self:
        """Zeros, with as many groups as the stored parameters of these shapes have."""
        sizes = [shapes[f"effect_keys_{n}"][0] for n in range(len(groupings))]
        effects, items = cls(groupings, users, sizes), shapes.get("effect_item_means", (1,))[-1]
        effects.item_means = np.zeros((len(effects.sources), max(items, 1)), np.float32)
        return effects

    @classmethod
    def empty(cls, groupings: Sequence[Grouping], users: int) -> Self:
        return cls(groupings, users, [0] * len(groupings))

    def with_more_users(self, count: int) -> Self:
        """New users after the present ones, who are like an unknown one."""
        twin = copy(self)
        twin.user_means = np.pad(self.user_means, ((0, 0), (0, count)), mode="edge")
        return twin

    def for_new_users(self, count: int) -> Self:
        """Other users in place of the present ones, with only the effects that all users share."""
        twin = self.empty(self.groupings, count)
        for number, grouping in enumerate(self.groupings):
            if grouping.entity != "user":
                twin.keys[number], twin.values[number] = self.keys[number], self.values[number]
        twin.variances[:], twin.spreads[:] = self.variances, self.spreads
        twin.between_users = self.between_users
        twin.user_means[:], twin.item_means = self.user_means[:, -1:], self.item_means
        return twin

    @property
    def parameters(self) -> dict[str, Array]:
        if not self.groupings:
            return {}
        optional: dict[str, Array] = {
            "effect_item_means": self.item_means,
            "effect_between_users": self.between_users,
        }
        return {
            **{f"effect_keys_{n}": keys for n, keys in enumerate(self.keys)},
            **{f"effect_values_{n}": values for n, values in enumerate(self.values)},
            "effect_variances": self.variances,
            "effect_user_means": self.user_means,
            **(optional if self.item_means.shape[1] > 1 else {}),
            "effect_spreads": self.spreads,
        }

    def shifts(self, query: Query) -> tuple[Array, Array]:
        """The mean and the variance of what each pair's time and context add to its score."""
        means, variances = np.zeros((2, len(query)), np.float32)
        for number, source in enumerate(self.sources):
            mean, variance, given = self._from_source(source, query)
            user_means = self.user_means[number, query.users]
            like_unknown = user_means == self.user_means[number, -1]  # has no mean of their own
            spread = self.spreads[number] + self.between_users[number] * like_unknown
            means += np.where(given, mean, user_means + self._item_means(number, query))
            variances += np.where(given, variance, spread)
        return means, variances

    def has(self, source: str | None, query: Query) -> bool:
        """Whether any pair comes with its time, or with this context."""
        own = (one for one in self.groupings if one.source == source)
        return any((one.keys(query) != NO_GROUP).any() for one in own)

    def summarise(self, training: Query) -> None:
        """Set what stands in for a missing time or context, once the values are final."""
        counts = np.maximum(np.bincount(training.users, minlength=self.user_means.shape[1]), 1)
        for number, source in enumerate(self.sources):
            totals, squares = np.zeros(len(counts)), 0.0
            for rows in chunks(len(training)):
                shift, variance, given = self._from_source(source, pairs := training.take(rows))
                shift -= self._item_means(number, pairs) * given
                totals += np.bincount(training.users[rows], shift, len(counts))
                squares += float(np.sum(shift**2 + variance, dtype=float))
            self.user_means[number] = totals / counts
            self.spreads[number] = max(squares - np.sum(totals**2 / counts), 0) / len(training)

    def _item_means(self, number: int, query: Query) -> Array:
        means = self.item_means[number]
        return np.asarray(means[np.minimum(query.items, len(means) - 1)])

    def _from_source(self, source: str | None, query: Query) -> tuple[Array, Array, Array]:
        """Each pair's mean and variance, and whether it has that time or context at all."""
        mean, variance = np.zeros((2, len(query)), np.float32)
        given = np.zeros(len(query), bool)
        for number, grouping in enumerate(self.groupings):
            if grouping.source != source:
                continue
            keys, known = grouping.keys(query), self.keys[number]
            given |= keys != NO_GROUP
            seen = np.zeros(len(query), bool)
            if len(known):
                positions = np.searchsorted(known, keys).clip(max=len(known) - 1)
                seen = known[positions] == keys
                mean += self.values[number][positions] * seen
            variance += self.variances[number] * ~seen
        return mean, variance, given
