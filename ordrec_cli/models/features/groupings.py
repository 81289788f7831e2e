"""Ways to group ratings by their time and context. Each group can get an effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ordrec_cli.data.arrays import Array
from ordrec_cli.data.columns import MISSING
from ordrec_cli.data.ids import UNKNOWN
from ordrec_cli.data.query import Query
from ordrec_cli.data.ratings import Ratings
from ordrec_cli.models.features.attributes import Attribute

Entity = Literal["user", "item"] | None
NO_GROUP = -1  # the key of a pair whose time, context or entity is not known

_DAY = 86_400
PERIODS = {
    "minute": 60,
    "ten minutes": 600,
    "day": _DAY,
    "month": 30 * _DAY,
    "quarter": 91 * _DAY,
    "year": 365 * _DAY,
}
TIME_GROUPINGS: dict[Entity, tuple[str, ...]] = {  # finest first
    "user": ("minute", "ten minutes", "day", "month", "year"),
    None: ("day", "quarter"),
    "item": ("quarter",),
}
LEAST_SPLIT = 1.01  # a grouping with under this many times the groups of another repeats it
SAMPLED_RATINGS = 1 << 20  # about as many are enough to count groups on


@dataclass(frozen=True)
class Grouping:
    """A way to group ratings: by a period of time or a context column, perhaps with an entity."""

    entity: Entity
    by: str | Attribute  # a key of PERIODS, or a context column

    @property
    def title(self) -> str:
        by = self.by if isinstance(self.by, str) else self.by.title
        return f"{self.entity} and {by}" if self.entity else by

    @property
    def source(self) -> str | None:
        """The context column that it needs, or None if it needs the time."""
        return None if isinstance(self.by, str) else self.by.name

    def keys(self, query: Query) -> Array:
        """Each pair's group, as the entity's number · 2³² + the period or category."""
        times, context = query.columns.times, query.columns.context
        if isinstance(self.by, Attribute) and self.by.name in context:
            groups = self.by.codes(context[self.by.name]).astype(np.int64)
        elif isinstance(self.by, str) and times is not None:
            periods = (np.floor(times / PERIODS[self.by]) + 2**31).clip(0, 2**32 - 1)
            groups = np.where(np.isnan(periods), MISSING, periods).astype(np.int64)
        else:
            return np.full(len(query), NO_GROUP)
        entities = {"user": query.users, "item": query.items, None: np.zeros(1)}[self.entity]
        keys = entities.astype(np.int64) << 32 | groups
        return np.where((groups == MISSING) | (entities == UNKNOWN), NO_GROUP, keys)


def distinct_groupings(
    entity: Entity, splits: Sequence[str | Attribute], ratings: Ratings
) -> list[Grouping]:
    """An entity's groupings, finest first, less those that nothing could be learned about.

    One that repeats a coarser one only costs time, as minutes do when times are whole days. One
    that repeats the entity is its bias, and one with a group for each rating is the noise.
    """
    pairs, step = Query.of(ratings), 1 + len(ratings) // SAMPLED_RATINGS
    if step > 1:  # an entity's ratings stay together
        entities = {"user": pairs.users, "item": pairs.items, None: None}[entity]
        rows = slice(None, None, step) if entities is None else np.flatnonzero(entities % step == 0)
        pairs = pairs.take(rows)
    kept: list[Grouping] = []
    coarser = 0
    for by in reversed(splits):
        keys = np.sort(Grouping(entity, by).keys(pairs))
        keys = keys[keys != NO_GROUP]
        groups, owned = (1 + int(np.count_nonzero(np.diff(one))) for one in (keys, keys >> 32))
        if LEAST_SPLIT * max(coarser, owned) < groups < len(keys) / LEAST_SPLIT:
            kept, coarser = [Grouping(entity, by), *kept], groups
    return kept
